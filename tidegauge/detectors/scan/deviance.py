"""From per-bin histograms to the approximate -log p of each feature under each permutation.

The approximations here only decide how the budget is shared between features. The p-value comes
from the permutations, and is exact whatever they give.
"""

import math

import numpy as np

from tidegauge.detectors.design import Design, Float32Array, Integers, Mask
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.simd import (
    WIDTH,
    compiled,
    if_positive,
    load,
    log1p,
    splat,
    store,
    sum_lanes,
)

_MAX_SIZE_RATIO = 1.05
_MOST_FLAGGED = 1e7
"""With more rows than this, a flag's likelihood ratio is z squared but for rounding errors."""

TILE = 4 * WIDTH
Terms = tuple[Float32Array, int, int, int]


class SubsetDesign:
    """A design's permutations, applied to some of its rows.

    Attributes
    ----------
    offsets
        Where each bin starts among those rows. Bins with none of them are left out.
    size
        How many permutations there are. ``contrasts`` and ``shares`` are padded to whole tiles.
    shares
        Under each permutation: the current window's share s of the rows, the root of (1 - s) / s,
        and s / (1 - s).
    dof
        Degrees of freedom for the variation between units; 0 when rows are independent.
    unbalanced
        Whether there are many units, and those of one window have more rows each.
    """

    def __init__(self, design: Design, counts: Integers) -> None:
        filled = np.flatnonzero(counts)
        self.offsets = np.append(0, np.cumsum(counts[filled]))
        shares = np.where(design.paired, 0.5, design.permutations @ counts / counts.sum())
        self.size, spare = len(shares), -len(shares) % TILE
        self.contrasts = np.zeros((len(filled), self.size + spare), np.float32)
        self.contrasts[:, : self.size] = design.contrasts(counts).T[filled]
        shares = np.pad(shares.clip(1e-6, 1 - 1e-6), (0, spare), "edge")
        self.shares = np.array([shares, np.sqrt(1 / shares - 1), shares / (1 - shares)], np.float32)
        units = len(filled) // (2 if design.paired else 1)
        self.dof = max(units - 2, 1) if design.grouped else 0
        sizes = [design.counts[window].mean() for window in (design.current, ~design.current)]
        self.unbalanced = design.folds > 1 and max(sizes) > _MAX_SIZE_RATIO * min(sizes)

    @property
    def terms(self) -> Terms:
        """What ``to_deviances`` needs to know."""
        return self.shares, self.size, int(self.offsets[-1]), self.dof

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
        _all_deviances(scores, skews.ravel(), self.terms, np.zeros_like(scores[0]))
        return self.tempered(scores).reshape(*sums.shape[:-1], -1)[..., : self.size]

    def tempered(self, deviances: Float32Array) -> Float32Array:
        """What ``to_deviances`` gave, with a chi-squared tail in place of an F ratio's."""
        return _log1p(deviances, 1, self.dof) if self.dof else deviances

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
    return (deviances + _log1p(deviances, np.pi / 2, 1)) / 2


def _log1p(values: Float32Array, inner: float, outer: float) -> Float32Array:
    """``outer * log1p(inner * values)``, which NumPy vectorises only on some processors."""
    padded = np.zeros(values.size + WIDTH, np.float32)
    result = padded[: values.size].reshape(values.shape)
    result[...] = values
    _log1p_in_place(padded, float(inner), float(outer))
    return result


def _product(left: Float32Array, right: Float32Array) -> Float32Array:
    """Through torch, whose threads can be held back, where NumPy's would fight the others."""
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()


@compiled
def _log1p_in_place(values: Float32Array, inner: float, outer: float) -> None:
    for k in range(0, len(values) - WIDTH, WIDTH):
        store(values, (k,), splat(outer) * log1p(splat(inner) * load(values, (k,))))


@compiled
def _all_deviances(
    scores: Float32Array, skews: Float32Array, terms: Terms, largest: Float32Array
) -> None:
    for feature in range(len(skews)):
        to_deviances(scores[feature], np.float64(skews[feature]), terms, largest)


@compiled
def to_deviances(z: Float32Array, skew: float, terms: Terms, largest: Float32Array) -> None:
    """Turn one feature's z-scores into deviances in place, and raise ``largest`` to them.

    A skewed feature behaves like a flag on ``rows / skew**2`` rows, whose likelihood ratio has
    truer tails than z squared. Between periods or entities, it is then divided by the deviance
    that the permutation leaves unexplained, as in an analysis of deviance.
    """
    shares, size, rows, dof = terms
    flagged, squares = min(rows / max(skew * skew, 1e-4), _MOST_FLAGGED), splat(0)
    for k in range(0, len(z), WIDTH):
        squares = squares + load(z, (k,)) * load(z, (k,))
    total = splat((dof + 1) * sum_lanes(squares) / size if dof else 0)
    # Units may vary less than independent rows would, but rare flags cannot show it.
    least = splat(dof * (0.05 + 1 / (1 + min(flagged, rows) / (5 * (dof + 2)))) if dof else 1)
    one, nearly, step = splat(1), splat(1e-6 - 1), splat((1 if skew > 0 else -1) / flagged**0.5)
    for k in range(0, len(z), WIDTH):
        share, root, odds = load(shares, (0, k)), load(shares, (1, k)), load(shares, (2, k))
        square = load(z, (k,)) * load(z, (k,))
        # By what part of its expected count the flag rose inside the window, and outside it.
        inside = min(max(load(z, (k,)) * step * root, nearly), splat(1 - 1e-6) * root * root)
        outside = max(splat(0) - inside * odds, nearly)
        ratio = share * (one + inside) * log1p(inside)
        ratio = ratio + (one - share) * (one + outside) * log1p(outside)
        tail = square + splat(flagged) * (ratio + ratio + inside * outside)
        deviance = if_positive(square - splat(3), tail, square) / max(total - square, least)
        store(z, (k,), deviance)
        store(largest, (k,), max(load(largest, (k,)), deviance))
