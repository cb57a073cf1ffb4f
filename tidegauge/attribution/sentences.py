"""Changes in plain words."""

import math
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tidegauge.attribution.effects import Effect
from tidegauge.detectors.design import Floats
from tidegauge.detectors.scan.pairs import GROUPS
from tidegauge.encoding.epochs import SECONDS_A_YEAR
from tidegauge.results import Finding, Kind, Severity, severity_of

Described = tuple[Kind, str]

_LONGEST_LEVEL = 60
_CLEAR_CHANGE = 0.1
"""In nats of mutual information: that of two normal columns with a correlation of 0.43."""


def headline(
    severity: Severity | None, pvalue: float, effect: Effect, findings: list[Finding]
) -> str:
    """The verdict in a sentence. ``severity`` is None when there is no drift."""
    if severity is None:
        return f"No drift (p = {pvalue:.2g})."
    opening = f"{severity.title()} drift"
    if severity == "negligible":  # Few rows may leave room for much more.
        most = severity_of(effect.interval[1])
        opening = "Drift, but negligible" if most == severity else f"Drift, negligible to {most}"
    more = f", and {len(findings) - 1} more" if len(findings) > 1 else ""
    if severity_of(findings[0].effect) != severity:
        largest = max(findings, key=lambda finding: finding.effect)
        more += f", the largest in `{largest.columns[0]}`"
    return f"{opening} (p = {pvalue:.2g}, effect {effect.size:.2g}). {findings[0].sentence}{more}."


def quoted(level: str) -> str:
    """A level cut to a length that fits a sentence, in quotes if it would be hard to see."""
    short = level if len(level) <= _LONGEST_LEVEL else level[:_LONGEST_LEVEL] + "..."
    return short if short and short == short.strip() and short.isprintable() else repr(short)


def describe_whole(columns: tuple[str, ...]) -> Described:
    """A change that no one column or pair accounts for."""
    listed = ", ".join(f"`{name}`" for name in columns[:3])
    if len(columns) == 1:
        return "joint", f"{listed}: its content changed"
    return "joint", f"Several columns changed together, most of all {listed}"


def describe_nulls(before: pl.Series, after: pl.Series) -> Described:
    """Given whether each row has a value."""
    return "nulls", f"nulls {_percents(*(1 - int(w.sum()) / len(w) for w in (before, after)))}"


def describe_levels(before: pl.Series, after: pl.Series) -> Described:
    """Name the level that moved most for its size."""
    old, new = (
        window.drop_nulls().alias("level").value_counts(normalize=True, name=name)
        for window, name in ((before, "was"), (after, "now"))
    )
    shares = old.join(new, on="level", how="full", coalesce=True).fill_null(0).sort("level")
    level, was, now = _most_moved(*(column.to_numpy() for column in shares))
    distinct = before.n_unique(), after.n_unique()
    if max(was, now) < 0.01 and max(distinct) > 200:
        return (
            "levels",
            f"its many rare levels changed ({distinct[0]:,} distinct to {distinct[1]:,})",
        )
    if was == 0:
        return "new_level", f"new level {quoted(level)}, {_percents(now)}"
    return "levels", f"level {quoted(level)} from {_percents(was, now)}"


def describe_numbers(before: pl.Series, after: pl.Series, *, dated: bool = False) -> Described:
    """Tell one value's share, a shift, a spread or a tail, whichever fits the change."""
    spell = _dates if dated else _figures
    old, new = (np.sort(window.drop_nulls().to_numpy()) for window in (before, after))
    grid = np.union1d(*(_quantiles(window, np.arange(1000) / 1000) for window in (old, new)))
    below = [np.searchsorted(window, grid, side="right") / len(window) for window in (old, new)]
    gaps = below[1] - below[0]
    largest = np.abs(gaps).max()
    # On the arcsine scale, a change in a share is as far from chance at any share.
    moves = np.abs(np.arcsin(below[1] ** 0.5) - np.arcsin(below[0] ** 0.5))
    repeated = np.union1d(*(_repeated(window) for window in (old, new)))
    if len(repeated):
        value, was, now = _most_moved(repeated, _shares(old, repeated), _shares(new, repeated))
        if abs(math.asin(now**0.5) - math.asin(was**0.5)) > 0.9 * moves.max():
            return "levels", f"value {spell(value)[0]} from {_percents(was, now)}"
    lows, medians, highs = np.transpose(
        [_quantiles(w, [0.1, 0.5, 0.9]) for w in (old, new)]
    ).tolist()
    if min(gaps.max(), -gaps.min()) > 0.5 * largest and (lows[0], highs[0]) != (lows[1], highs[1]):
        a, b, c, d = spell(lows[0], highs[0], lows[1], highs[1])
        return "scale", f"middle 80% was {a} to {b}, now {c} to {d}"
    between_medians = gaps[(grid >= min(medians)) & (grid < max(medians))]
    if np.abs(between_medians).max(initial=0) > 0.6 * largest:
        return "shift", "median {} to {}".format(*spell(*medians))
    cut = moves.argmax()
    side, shares = "up to", (below[0][cut], below[1][cut])
    if sum(shares) > 1:
        side, shares = "above", (1 - shares[0], 1 - shares[1])
    return "shape", f"values {side} {spell(grid[cut])[0]} from {_percents(*shares)}"


def describe_pair(columns: tuple[str, ...], before: pl.Series, after: pl.Series) -> Described:
    """Whether two columns are less tied than they were, more, or tied in another way."""
    first, second = columns
    rows = min(len(before), len(after))  # Equal sizes make the estimates equally biased.
    was, now = _information(before[:rows]), _information(after[:rows])
    clear = abs(now - was) > _CLEAR_CHANGE
    if clear and now < 0.3 * was:
        return "relationship", f"`{first}` no longer follows `{second}`"
    if clear and now < 0.9 * was:
        return "relationship", f"`{first}` follows `{second}` less closely"
    if clear and was < 0.3 * now:
        return "relationship", f"`{first}` now follows `{second}`"
    return "relationship", f"`{first}` relates to `{second}` differently"


def _information(cells: pl.Series) -> float:
    """Mutual information in a table of joint cells, less its expected value by chance."""
    joint = np.bincount(cells.to_numpy(), minlength=GROUPS**2).reshape(GROUPS, GROUPS) / len(cells)
    rows, columns = joint.sum(1), joint.sum(0)
    seen = joint > 0
    information = joint[seen] @ np.log(joint[seen] / np.outer(rows, columns)[seen])
    chance = (seen.sum() - np.count_nonzero(rows) - np.count_nonzero(columns) + 1) / 2 / len(cells)
    return max(float(information - max(chance, 0)), 1e-3)


def _most_moved(values: np.ndarray, was: Floats, now: Floats) -> tuple[Any, float, float]:
    """The value whose share moved most on the arcsine scale, and its two shares."""
    moved = np.arcsin(now**0.5) - np.arcsin(was**0.5)
    # Of two levels that traded places, name the one that rose.
    most = (np.abs(moved) + moved / 100).round(9).argmax()
    return values[most], was[most], now[most]


def _repeated(ordered: Floats) -> Floats:
    """The values that five or more rows share."""
    return np.unique(ordered[4:][ordered[4:] == ordered[:-4]])


def _shares(ordered: Floats, values: Floats) -> Floats:
    first, past = np.searchsorted(ordered, values), np.searchsorted(ordered, values, side="right")
    return (past - first) / len(ordered)


def _quantiles(ordered: Floats, levels: ArrayLike) -> Floats:
    return ordered[np.multiply(levels, len(ordered)).astype(int)]


def _percents(*shares: float) -> str:
    """Shares with as few decimals as tell them apart, and apart from zero."""
    for decimals in range(5):
        texts = [f"{share:.{decimals}%}" if share else "0%" for share in shares]
        rounded = [round(share, decimals + 2) for share in shares]
        if len(set(rounded)) == len(shares) and np.count_nonzero(rounded) == np.count_nonzero(
            shares
        ):
            break
    return " to ".join(texts)


def _dates(*years: float) -> list[str]:
    """Years with their fractions as days in UTC, with the time if that tells them apart."""
    moments = (np.subtract(years, 1970) * SECONDS_A_YEAR).round().astype("datetime64[s]")
    days = moments.astype("datetime64[D]")
    return list(map(str, days if len(set(days)) == len(set(moments)) else moments))


def _figures(*numbers: float) -> list[str]:
    """Numbers with three significant digits, or as many more as tell them apart."""
    for digits in range(3, 16):
        texts = [_figure(number, digits) for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts


def _figure(number: float, digits: int) -> str:
    if not math.isfinite(number) or not 1e-4 <= abs(number) < 1e15:
        return f"{number:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(number))), 0)
    text = f"{number:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
