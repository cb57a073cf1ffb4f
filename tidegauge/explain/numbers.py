"""How a column of numbers changed, in plain words."""

import math

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tidegauge.detectors.design import Floats
from tidegauge.encoding.rare import COMMON_ROWS, blur
from tidegauge.explain.formatting import dates, figures, percents
from tidegauge.results import FindingKind

_LEVELS = np.arange(1000) / 1000
_STEPS = 10.0 ** np.arange(-4, 4)


def describe_numbers(
    before: pl.Series, after: pl.Series, *, dated: bool = False
) -> tuple[FindingKind, str]:
    """Describe one value's share, a shift, a spread or a tail. No rare value is quoted."""
    formatted = dates if dated else figures
    old, new = (np.sort(window.drop_nulls().to_numpy()) for window in (before, after))
    if not dated and (rounding := _describe_rounding(old, new)):
        return "rounding", rounding
    pooled = np.sort(np.append(old, new))
    grid = np.unique(blur(pooled, [_quantiles(window, _LEVELS) for window in (old, new)]))
    below = [_below(window, grid) for window in (old, new)]
    gaps = below[1] - below[0]
    largest = np.abs(gaps).max()
    # On the arcsine scale, a change in a share is as far from chance at any share.
    moves = np.abs(np.arcsin(below[1] ** 0.5) - np.arcsin(below[0] ** 0.5))
    later = pooled[COMMON_ROWS - 1 :]
    if len(common := np.unique(later[later == pooled[: len(later)]])):
        shares = np.array([_shares(old, common), _shares(new, common)])
        was, now = shares[:, most := most_moved(*shares)]
        if abs(math.asin(now**0.5) - math.asin(was**0.5)) > 0.9 * moves.max():
            return "levels", f"value {formatted(common[most])[0]} from {percents(was, now)}"
    deciles = [_quantiles(window, [0.1, 0.5, 0.9]) for window in (old, new)]
    lows, medians, highs = blur(pooled, deciles).T.tolist()
    # With a few outliers, the largest gap may be noise in the middle.
    middle = moves[np.abs(below[0] - 0.5) <= 0.35].max(initial=0)
    in_bulk = middle > min(moves.max() / 2, 1.5 * _critical_distance(old, new))
    crossing = min(gaps.max(), -gaps.min()) > 0.5 * largest
    if in_bulk and crossing and (lows[0], highs[0]) != (lows[1], highs[1]):
        a, b, c, d = formatted(lows[0], highs[0], lows[1], highs[1])
        return "scale", f"middle 80% was {a} to {b}, now {c} to {d}"
    between_medians = gaps[(grid >= min(medians)) & (grid < max(medians))]
    if in_bulk and np.abs(between_medians).max(initial=0) > 0.6 * largest:
        return "shift", "median {} to {}".format(*formatted(*medians))
    cut = moves.argmax()
    side, was, now = "up to", below[0][cut], below[1][cut]
    if was + now > 1:
        side, was, now = "above", 1 - was, 1 - now
    return "shape", f"values {side} {formatted(grid[cut])[0]} from {percents(was, now)}"


def most_moved(was: Floats, now: Floats) -> int:
    """The position of the share that moved most on the arcsine scale."""
    moved = np.arcsin(now**0.5) - np.arcsin(was**0.5)
    # Of two levels that traded places, name the one that rose.
    return int((np.abs(moved) + moved / 100).round(9).argmax())


def _describe_rounding(old: Floats, new: Floats) -> str | None:
    """Say so if one window has fewer digits, and rounding the other makes the two alike."""
    for coarse, fine, words in ((new, old, "now"), (old, new, "no longer")):
        marks, others = (_quantiles(w, _LEVELS).astype(np.float64) for w in (coarse, fine))
        step = _STEPS[(_multiples(marks) == 1) & (_multiples(others) < 0.5)].max(initial=0)
        if step and len(np.unique(marks)) > 2:
            target = _below(coarse, marks + step / 2)
            gap = min(np.abs(_below(fine, marks + step * cut) - target).max() for cut in (0.5, 1))
            if gap < _critical_distance(old, new):
                return f"{words} rounded to {figures(step)[0]}"
    return None


def _critical_distance(old: Floats, new: Floats) -> float:
    """The critical value of the Kolmogorov-Smirnov distance at a level of 0.001."""
    return 1.95 * math.sqrt(1 / len(old) + 1 / len(new))


def _multiples(values: Floats) -> Floats:
    """The share of the values that each step divides, up to the error of 32-bit floats."""
    scaled = np.nan_to_num(values, posinf=0, neginf=0).clip(-1e15, 1e15) / _STEPS[:, None]
    return np.mean(np.abs(scaled - scaled.round()) <= np.minimum(np.abs(scaled) * 1e-7, 0.01), 1)


def _below(ordered: Floats, values: Floats) -> Floats:
    return np.searchsorted(ordered, values, side="right") / len(ordered)


def _shares(ordered: Floats, values: Floats) -> Floats:
    return _below(ordered, values) - np.searchsorted(ordered, values) / len(ordered)


def _quantiles(ordered: Floats, levels: ArrayLike) -> Floats:
    return ordered[np.multiply(levels, len(ordered)).astype(int)]
