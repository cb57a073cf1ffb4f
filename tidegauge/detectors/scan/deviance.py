"""From per-bin histograms to the approximate -log p of each feature under each permutation.

The approximations here only decide how the budget is shared between features. The p-value comes
from the permutations, and is exact whatever they give.
"""

from functools import partial

import numpy as np

from tidegauge.detectors.design import Design, Float32Array, Integers, Mask
from tidegauge.detectors.jit import jit
from tidegauge.detectors.lazy import torch

_MAX_SIZE_RATIO = 1.05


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
        _to_deviances(scores, skews.ravel(), self.shares, float(rows), self.dof)
        if self.dof:  # NumPy's logarithm is vectorised, and numba's is not.
            scores = self.dof * np.log1p(scores, out=scores)
        return scores.reshape(*sums.shape[:-1], -1)

    def neg_log_p_of_sum(self, deviances: Float32Array) -> Float32Array:
        """For the sum over features of correlated deviances, whose cube root is nearly normal."""
        roots = np.cbrt(deviances.sum(axis=-2))
        ordered, last = np.sort(roots), roots.shape[-1] - 1
        centre, high = ordered[..., [last // 2]], ordered[..., [last * 9 // 10]]
        # Independent terms vary least. The bound stops a discrete statistic from looking extreme.
        terms = np.maximum(np.count_nonzero(deviances.any(-1), axis=-1, keepdims=True), 1)
        spread = np.maximum((high - centre) / 1.28, 0.45 * np.maximum(centre, 0.5) / np.sqrt(terms))
        squares = (np.maximum(roots - centre, 0) / spread) ** 2
        if self.dof:
            squares = self.dof * np.log1p(squares / self.dof)
        return (neg_log_p(squares) + np.log(2)).astype(np.float32)


def neg_log_p(deviances: Float32Array) -> Float32Array:
    """Close to minus the log of a chi-squared tail with one degree of freedom."""
    return (deviances + np.log1p(np.float32(np.pi / 2) * deviances)) / 2


def _product(left: Float32Array, right: Float32Array) -> Float32Array:
    """Through torch, whose threads can be held back, where NumPy's would fight the others."""
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


@partial(jit, fastmath=True)
def _to_deviances(
    scores: Float32Array, skews: Float32Array, shares: Float32Array, rows: float, dof: int
) -> None:
    """Turn z-scores into deviances in place.

    A skewed feature behaves like a flag on ``rows / skew**2`` rows, whose likelihood ratio has
    truer tails than z squared. Between periods or entities, it is then divided by the deviance
    that the permutation leaves unexplained, as in an analysis of deviance.
    """
    for feature, skew in enumerate(skews):
        z = scores[feature]
        flagged = rows / max(skew * skew, 1e-4)
        total = (dof + 1) * np.sum(z * z) / len(z)
        # Units may vary less than independent rows would, but rare flags cannot show it.
        least = 0.05 + 1 / (1 + min(flagged, rows) / (5 * (dof + 2)))
        for k, share in enumerate(shares):
            deviance = square = float(z[k] * z[k])
            if square > 3:
                deviance = _likelihood_ratio(z[k] if skew > 0 else -z[k], flagged, share)
            if dof:
                deviance /= max(total - square, least * dof)
            z[k] = deviance


@partial(jit, fastmath=True, inline="always")
def _likelihood_ratio(z: float, flagged: float, share: float) -> float:
    expected = flagged * share
    spread = np.sqrt(expected * (1 - share))
    inside = min(max(expected + z * spread, 1e-9), flagged - 1e-9)
    outside = flagged - inside
    ratio = inside * np.log(inside / expected) + outside * np.log(outside / (flagged - expected))
    return 2 * ratio + z * z - ((inside - expected) / spread) ** 2
