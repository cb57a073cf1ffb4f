"""A watched column in both windows, cut into the bins that its charts share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats
from tidegauge.encoding.levels import factorise
from tidegauge.encoding.rare import COMMON_ROWS, blur
from tidegauge.report.formatting import many, number, percent
from tidegauge.report.plots import Scale, Tick

_LEVELS = 7
_FEWEST_BINS = 10
_FEWEST_ROWS = 2 * COMMON_ROWS
_QUANTILES = np.array([0.005, 0.1, 0.9, 0.995])
_GOLDEN = 0.6180339887
_WIDEST = 1e150  # Anything larger overflows when squared.
_SMALLEST_NAMED_SHARE = 0.01


@dataclass(frozen=True)
class BinnedColumn:
    """Either numbers on a ``scale``, or levels with ``labels``.

    Attributes
    ----------
    values
        Each row's number or level index, with the reference's rows first. NaN means missing.
    split
        How many of the rows are the reference's.
    whole
        Whether the numbers are integers.
    part
        The label of the part that is shown, if the column has several.
    """

    name: str
    values: Floats
    split: int
    bins: int
    scale: Scale | None = None
    whole: bool = False
    labels: Sequence[str] = ()
    part: str = ""

    @cached_property
    def codes(self) -> NDArray[np.int64]:
        """Each row's bin, or ``bins`` if it is missing. The end bins take in the far tails."""
        places = self.values
        if self.whole:  # Jitter integers, or bins that hold more of them would stand out.
            places = places + np.arange(len(places)) * _GOLDEN % 1 - 0.5
        places = self.scale(places) * (self.bins / 100) if self.scale else places
        return np.nan_to_num(np.minimum(places, self.bins - 1), nan=self.bins).astype(np.int64)

    @cached_property
    def shares(self) -> Floats:
        """Windows x bins, with the share of missing values last."""
        sides = np.split(self.codes, [self.split])
        return np.array([np.bincount(s, minlength=self.bins + 1) / max(len(s), 1) for s in sides])

    @property
    def missing(self) -> Floats:
        return self.shares[:, -1]

    def most_grown(self) -> tuple[int, str]:
        """The position and the name of the level whose share grew most."""
        level = int(np.diff(self.shares[:, :-1], axis=0).argmax())
        return level, f"rows with {self.part} " * bool(self.part) + self.labels[level]

    @property
    def ticks(self) -> list[Tick]:
        if self.scale:
            return self.scale.ticks()
        return [Tick((i + 0.5) * 100 / self.bins, label) for i, label in enumerate(self.labels)]

    def summary(self) -> tuple[str, ...]:
        """One figure that describes the column, and its value in each window."""
        moves = np.ptp(self.shares, axis=0)
        if moves[-1] > 0.9 * moves.max():
            return "missing:", percent(self.missing[0]), percent(self.missing[1])
        if not self.scale:
            level, label = self.most_grown()
            return f"share of {label}:", *map(percent, self.shares[:, level])
        sides = (np.sort(side[~np.isnan(side)]) for side in np.split(self.values, [self.split]))
        medians = [
            blur(s, s[len(s) // 2]).item() if len(s) >= _FEWEST_ROWS else None for s in sides
        ]
        larger = max(abs(median or 0) for median in medians) or 100
        step = min(larger, self.scale.high - self.scale.low, 100) / 100
        before, after = ("too few" if m is None else number(m, step=step) for m in medians)
        return f"median {self.part}".strip() + ":", before, after


def bin_column(name: str, values: pl.Series, split: int, *, bins: int) -> BinnedColumn:
    """Cut a column of floats or strings into about ``bins`` bins, or into its main levels."""
    values = values.alias("")  # Polars would read a name such as ^a$ as a pattern.
    if values.dtype == pl.String:
        return _levels(name, values, split)
    values = values.fill_nan(None)
    if values.head(1000).n_unique() <= _LEVELS and values.n_unique() <= _LEVELS:
        return _levels(name, values, split)
    numbers = values.clip(-_WIDEST, _WIDEST).to_numpy()
    sides = [np.sort(side[np.abs(side) < _WIDEST]) for side in np.split(numbers, [split])]
    if not (sides := [side for side in sides if len(side) >= _FEWEST_ROWS]):
        return _levels(name, values, split)
    bins = min(bins, max(round(1.5 * min(map(len, sides)) ** 0.5), _FEWEST_BINS))
    marks = np.array([blur(side, side[(_QUANTILES * len(side)).astype(int)]) for side in sides])
    (low, bulk_low), (bulk_high, high) = marks.min(axis=0)[:2], marks.max(axis=0)[2:]
    pooled = np.concatenate(sides)
    whole = np.array_equal(pooled, pooled.round())
    if high - low <= 1e-13 * abs(high) + 1 / _WIDEST:
        pad = abs(high) / 10 + 1
        scale = Scale(low - pad, high + pad)
    elif high - low > 4 * (bulk_high - bulk_low) and (knee := _knee(pooled)) < (high - low) / 20:
        scale = Scale(low, high, knee)
    elif whole and high - low < bins:
        scale, bins = Scale(low - 0.5, high + 0.5), int(high - low) + 1
    else:
        scale = Scale(low, high)
    return BinnedColumn(name, numbers, split, bins, scale=scale, whole=whole)


def _knee(sample: Floats) -> float:
    """Return where a long-tailed column's scale turns logarithmic: its median absolute value."""
    return max(float(np.median(np.abs(sample[sample != 0]))), 1 / _WIDEST)


def _levels(name: str, values: pl.Series, split: int) -> BinnedColumn:
    """Bin by level. Keep those that changed most or are most common, and merge the rest."""
    levels, index = factorise(values)
    counts = np.array([np.bincount(s, minlength=len(levels) + 1) for s in np.split(index, [split])])
    shares = counts[:, 1:] / counts.sum(axis=1, keepdims=True).clip(1)
    named = (counts[:, 1:].sum(axis=0) >= COMMON_ROWS) & (
        shares.max(axis=0) >= _SMALLEST_NAMED_SHARE
    )
    common = sorted(np.flatnonzero(named).tolist(), key=lambda k: -shares[:, k].max())
    moved = sorted(common, key=lambda k: -np.ptp(shares[:, k]))[: _LEVELS - 3]
    chosen = list(dict.fromkeys(moved + common))[:_LEVELS]
    if values.dtype == pl.String:
        shown = sorted(chosen, key=common.index)
        labels = [levels[k] if levels[k].strip() else repr(levels[k]) for k in shown]
    else:
        shown = sorted(chosen)
        labels = [f"{levels[k]:.10g}" for k in shown]
    if (others := len(levels) - len(shown)) or not labels:
        labels.append(many(others, "other value" if labels else "rare value"))
    positions = np.full(len(levels), len(shown))
    positions[shown] = range(len(shown))
    places = np.append(np.nan, positions)[index]
    return BinnedColumn(name, places, split, len(labels), labels=labels)
