"""How large a change is: the share of rows that would have to change to undo it.

That is the total variation distance. Its plain estimate counts sampling noise as change, so the
cells that grew are picked on one half of the rows and measured on the other, both ways round.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from tidegauge.check_state import Prepared
from tidegauge.detectors.design import Floats, Integers, Mask
from tidegauge.detectors.jit import jit
from tidegauge.detectors.scan.pairs import GROUPS
from tidegauge.detectors.variables import NULL, Codes, Scale
from tidegauge.explain.coded_rows import CodedRows

_SMOOTHING = np.exp(-(np.subtract.outer(np.arange(GROUPS), np.arange(GROUPS)) ** 2) / 4)


@dataclass(frozen=True, order=True)
class Effect:
    size: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class EffectEstimator:
    """Estimates effects in prepared windows, allowing for their design."""

    prepared: Prepared

    def estimate(self, coded: CodedRows) -> Effect:
        design, size = self.prepared.design, int(coded.codes.max()) + 1
        counts = _count(coded.codes, coded.within, self._half_bins, 2 * design.bins + 1, size)
        first, second = counts[:-1].reshape(2, design.bins, size)
        halves = [
            (half[~design.current].sum(0), half[design.current].sum(0)) for half in (first, second)
        ]
        gaps = [_shares(after) - _shares(before) for before, after in halves]
        guesses = zip(*(_grown(*half, coded.scale) for half in halves), strict=True)
        a, b = max(guesses, key=lambda masks: gaps[1] @ masks[0] + gaps[0] @ masks[1])
        rise = max((gaps[1] @ a + gaps[0] @ b) / 2, 0)
        margin = self._margin(second @ a + first @ b, (first + second).sum(axis=1))
        low, middle, high = np.clip([rise - margin, rise, rise + margin], 0, 1).tolist()
        return Effect(middle, (low, high))

    @cached_property
    def _half_bins(self) -> Integers:
        """Each pooled row's bin, counted on through the second half, then one for unused rows."""
        design = self.prepared.design
        # Where there are folds, halves made of them keep an entity's rows together.
        parts = design.fold[design.row_bins] if design.folds > 1 else np.arange(len(design.rows))
        bins = np.full(len(self.prepared.order), 2 * design.bins)
        bins[design.rows] = parts % 2 * design.bins + design.row_bins
        return bins

    def _margin(self, hits: Integers, rows: Integers) -> float:
        """Half the width of a 95% interval for the change in a share, with overdispersion."""
        design, variance, scatter = self.prepared.design, 0.0, 0.0
        for window in (design.current & (rows > 0), ~design.current & (rows > 0)):
            total = max(rows[window].sum(), 1)
            share = (hits[window].sum() + 1) / (total + 2)
            variance += share * (1 - share) / total
            expected = share * rows[window]
            scatter += np.sum((hits[window] - expected) ** 2 / expected) / (1 - share)
        if not design.grouped:
            return 1.96 * variance**0.5
        dof = max(int(np.count_nonzero(rows)) - 2, 1)
        return stdtrit(dof, 0.975) * (max(scatter / dof, 1) * variance) ** 0.5


@jit
def _count(codes: Codes, within: Mask, row_bins: Integers, bins: int, size: int) -> Integers:
    """Bins x codes: how many of the rows ``within`` have each."""
    counts = np.zeros((bins, size), np.int64)
    for row in range(len(codes)):
        counts[np.uint64(row_bins[row]), codes[row]] += within[row]
    return counts


def _shares(counts: Integers) -> Floats:
    return counts / max(counts.sum(), 1)


def _grown(before: Integers, after: Integers, scale: Scale | Literal["joint"]) -> list[Mask]:
    """Candidate sets of the cells whose share rose, from each window's counts."""
    gaps, cells = _shares(after) - _shares(before), np.arange(len(before))
    noise = np.sqrt(_shares(before + after) * (1 / max(before.sum(), 1) + 1 / max(after.sum(), 1)))
    nulls = (cells == NULL) & (gaps > 0)
    guesses = [nulls, gaps > 2 * noise]
    if scale != "continuous":
        guesses.append(gaps > 0)
    if scale == "joint":
        grid = np.pad(gaps, (0, GROUPS**2 - len(gaps))).reshape(GROUPS, GROUPS)
        guesses.append((_SMOOTHING @ grid @ _SMOOTHING).ravel()[: len(gaps)] > 0)
    elif scale != "nominal":  # One range, or all but one.
        running = np.cumsum(gaps * (cells != NULL))
        low, high = running.argmin(), running.argmax()
        between = (cells > min(low, high)) & (cells <= max(low, high))
        guesses.append(nulls | (between if low < high else ~between & (cells != NULL)))
    return guesses
