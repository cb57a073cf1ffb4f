"""How large a change is: the share of rows that would have to change to undo it.

That is the total variation distance. Its plain estimate counts sampling noise as change, so the
cells that grew are picked on one half of the rows and measured on the other, both ways round.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from tidegauge.detectors.design import Design, Floats, Integers
from tidegauge.detectors.variables import NULL, Codes, Scale

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Cells:
    """A small number for each pooled row that a change shows in, 0 standing for null."""

    codes: Codes
    scale: Scale
    within: Mask | None = None
    """The rows of the segment, if there is one."""


@dataclass(frozen=True)
class Effect:
    size: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Ruler:
    """Measures effects among the rows of one design."""

    design: Design

    def measure(self, cells: Cells) -> Effect:
        design, size = self.design, int(cells.codes.max()) + 1
        index = self._half_bins * size + cells.codes[design.rows]
        if cells.within is not None:
            index = index[cells.within[design.rows]]
        counts = np.bincount(index, minlength=2 * design.bins * size).reshape(2, design.bins, size)
        gaps = [
            _shares(half[design.current].sum(0)) - _shares(half[~design.current].sum(0))
            for half in counts
        ]
        rows = counts.sum(axis=(0, 2))
        candidates = zip(_grown(gaps[0], cells.scale), _grown(gaps[1], cells.scale), strict=True)
        effects = [
            self._gap(counts[1] @ a + counts[0] @ b, counts, a, b, rows) for a, b in candidates
        ]
        return max(effects, key=lambda effect: effect.size)

    @cached_property
    def _half_bins(self) -> Integers:
        """Each row's bin, plus the number of bins in the second half. Units stay whole if they can."""
        design = self.design
        parts = design.fold[design.row_bins] if design.folds > 1 else np.arange(len(design.rows))
        return parts % 2 * design.bins + design.row_bins

    def _gap(self, hits: Integers, counts: Integers, a: Mask, b: Mask, rows: Integers) -> Effect:
        """The rise in the share of hits, with an interval from how much the bins vary."""
        current = self.design.current
        size, variance, freedom, scatter = 0.0, 0.0, 0, 0.0
        for half, grown in ((counts[1], a), (counts[0], b)):
            size += (
                float((_shares(half[current].sum(0)) - _shares(half[~current].sum(0))) @ grown) / 2
            )
        for window in (current & (rows > 0), ~current & (rows > 0)):
            total = max(rows[window].sum(), 1)
            share = (hits[window].sum() + 1) / (total + 2)
            variance += share * (1 - share) / total
            scatter += np.sum((hits[window] - share * rows[window]) ** 2 / rows[window]) / (
                share * (1 - share)
            )
            freedom += window.sum() - 1
        freedom = max(freedom, 1)
        dispersion = max(scatter / freedom, 1) if self.design.grouped else 1
        margin = stdtrit(freedom if self.design.grouped else 1e6, 0.975) * np.sqrt(
            dispersion * variance
        )
        low, middle, high = np.clip([size - margin, size, size + margin], 0, 1).tolist()
        return Effect(middle, (low, max(high, min(float(margin), 1))))


def _shares(counts: Integers) -> Floats:
    return counts / max(counts.sum(), 1)


def _grown(gaps: Floats, scale: Scale) -> list[Mask]:
    """Guesses at the cells whose share rose: nulls, any cells, one range or all but one range."""
    cells = np.arange(len(gaps))
    nulls = (cells == NULL) & (gaps > 0)
    guesses = [nulls] if scale == "continuous" else [nulls, gaps > 0]
    if scale != "nominal":
        running = np.cumsum(gaps * (cells != NULL))
        low, high = running.argmin(), running.argmax()
        between = (cells > min(low, high)) & (cells <= max(low, high))
        guesses.append(nulls | (between if low < high else ~between & (cells != NULL)))
    return guesses
