"""From per-bin histograms to the approximate -log p of each feature under each permutation.

The approximations here only decide how the budget is shared between features. The p-value comes
from the permutations, and is exact whatever they give.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Design, Float32Array, Integers, Mask
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.simd import allocating, reordered

_MAX_SIZE_RATIO = 1.05
_MARK = np.float32(2)


class SubsetDesign:
    """A design's permutations, applied to some of its rows.

    Attributes
    ----------
    offsets
        Where each bin starts among those rows. Bins with none of them are left out.
    shares
        The current window's share of the rows under each permutation.
    dof
        Degrees of freedom for the variation between units; 0 when rows are independent.
    unbalanced
        Whether there are many units, and those of one window have more rows each.
    """

    def __init__(self, design: Design, counts: Integers) -> None:
        filled = np.flatnonzero(counts)
        self.offsets = np.append(0, np.cumsum(counts[filled]))
        self.contrasts = np.ascontiguousarray(design.contrasts(counts).T[filled], dtype=np.float32)
        shares = np.where(design.paired, 0.5, design.permutations @ counts / counts.sum())
        self.shares = shares.clip(1e-6, 1 - 1e-6).astype(np.float32)
        units = len(filled) // (2 if design.paired else 1)
        self.dof = max(units - 2, 1) if design.grouped else 0
        sizes = [design.counts[window].mean() for window in (design.current, ~design.current)]
        self.unbalanced = design.folds > 1 and max(sizes) > _MAX_SIZE_RATIO * min(sizes)

    def deviances(
        self, histograms: Float32Array, tables: Float32Array, present: Mask
    ) -> Float32Array:
        """Chi-squared statistics with one degree of freedom, as (..., features, permutations).

        ``histograms`` is (..., bins, cells) and ``tables`` (..., cells, features). Features are
        centred over the ``present`` cells and are zero in the others.
        """
        counts = histograms.sum(axis=-2)[..., None, :] * present
        rows = np.float32(self.offsets[-1])
        centred = tables - counts @ tables / np.maximum(counts.sum(-1, keepdims=True), 1)
        centred *= present[:, None]
        squares = centred * centred
        spread = np.sqrt(counts @ squares / rows)
        spread[spread < 1e-5] = np.inf
        skews = counts @ (squares * centred) / rows / spread**3
        centred /= spread
        sums = _product(np.swapaxes(centred, -1, -2), np.swapaxes(histograms, -1, -2))
        scores = _product(sums.reshape(-1, sums.shape[-1]), self.contrasts)
        deviances = _all_deviances(scores, skews.ravel(), self.shares, self.offsets[-1], self.dof)
        return self.tempered(deviances).reshape(*sums.shape[:-1], -1)

    def tempered(self, deviances: Float32Array) -> Float32Array:
        """What ``to_deviances`` gave, with a chi-squared tail in place of an F ratio's."""
        return np.float32(self.dof) * _log1p(deviances) if self.dof else deviances

    def neg_log_p_of_sum(self, sums: Float32Array, terms: Integers) -> Float32Array:
        """For sums of that many correlated deviances each, whose cube roots are nearly normal."""
        with np.errstate(divide="ignore"):
            roots = np.exp(np.log(sums) / 3)
        ordered, last = np.sort(roots), roots.shape[-1] - 1
        centre, high = ordered[..., [last // 2]], ordered[..., [last * 9 // 10]]
        # Independent terms vary least. The bound stops a discrete statistic from looking extreme.
        least = 0.45 * np.maximum(centre, 0.5) / np.sqrt(terms.clip(1), dtype=np.float32)[..., None]
        spread = np.maximum((high - centre) / 1.28, least)
        squares = (np.maximum(roots - centre, 0) / spread) ** 2
        return neg_log_p(self.tempered(squares / max(self.dof, 1))) + math.log(2)


def varying_terms(deviances: Float32Array) -> Integers:
    """How many of the features in (..., features, permutations) are not zero throughout."""
    return np.asarray(np.count_nonzero(deviances.any(axis=-1), axis=-1))


def neg_log_p(deviances: Float32Array) -> Float32Array:
    """Close to minus the log of a chi-squared tail with one degree of freedom."""
    return (deviances + _log1p(np.float32(np.pi / 2) * deviances)) / 2


def _log1p(values: Float32Array) -> Float32Array:
    """NumPy vectorises ``log`` on more processors than ``log1p``. Tiny values matter little."""
    return np.log(1 + values)


def _product(left: Float32Array, right: Float32Array) -> Float32Array:
    """Through torch, whose threads can be held back, where NumPy's would fight the others."""
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


@allocating
def _all_deviances(
    scores: Float32Array, skews: Float32Array, shares: Float32Array, rows: int, dof: int
) -> Float32Array:
    spare, largest = np.empty(len(shares), np.uint32), np.zeros_like(shares)
    for feature, skew in enumerate(skews):
        to_deviances(scores[feature], np.float64(skew), shares, rows, dof, spare, largest)
    return scores


@reordered
def to_deviances(
    z: Float32Array,
    skew: float,
    shares: Float32Array,
    rows: int,
    dof: int,
    spare: NDArray[np.uint32],
    largest: Float32Array,
) -> None:
    """Turn one feature's z-scores into deviances in place, and raise ``largest`` to them.

    A skewed feature behaves like a flag on ``rows / skew**2`` rows, whose likelihood ratio has
    truer tails than z squared. Between periods or entities, it is then divided by the deviance
    that the permutation leaves unexplained, as in an analysis of deviance.
    """
    flagged, squares, tails = rows / max(skew * skew, 1e-4), np.float32(0), np.uint64(0)
    for k in range(len(z)):
        squares += z[k] * z[k]
    for k in range(len(z)):  # The tails are listed without a branch, which would be mispredicted.
        spare[tails] = k
        tails += np.uint64(z[k] * z[k] > np.float32(3))
    total = np.float32((dof + 1) * squares / len(z) if dof else 0)
    # Units may vary less than independent rows would, but rare flags cannot show it.
    least = np.float32(dof * (0.05 + 1 / (1 + min(flagged, rows) / (5 * (dof + 2)))) if dof else 1)
    for k in spare[:tails]:  # A tail's deviance waits below -2, where the next loop knows it.
        ratio = _likelihood_ratio(np.float64(z[k] if skew > 0 else -z[k]), flagged, shares[k])
        z[k] = -_MARK - ratio / max(total - z[k] * z[k], least)
    for k in range(len(z)):
        square = z[k] * z[k]
        z[k] = -_MARK - z[k] if square > np.float32(3) else square / max(total - square, least)
        largest[k] = max(largest[k], z[k])


@reordered
def _likelihood_ratio(z: float, flagged: float, share: float) -> float:
    expected = flagged * share
    spread = np.sqrt(expected * (1 - share))
    inside = min(max(expected + z * spread, 1e-9), flagged - 1e-9)
    outside = flagged - inside
    ratio = inside * np.log(inside / expected) + outside * np.log(outside / (flagged - expected))
    return 2 * ratio + z * z - ((inside - expected) / spread) ** 2
