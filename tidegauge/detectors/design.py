"""The permutation design: which rows form each bin, and how the bins are permuted.

Every detector reduces the pooled rows to one sum per bin and multiplies those sums by the
design's contrasts. Detectors that share a design therefore share their permutations, which is
what lets their statistics be combined into one p-value.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tidegauge.errors import InputError

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Float32Array = NDArray[np.float32]
Mask = NDArray[np.bool_]

FOLDS = 10
"""Folds to ask for when a detector learns from the window labels."""

_MAX_UNSPLIT_BINS = 64
_MAX_BINS_FACTOR = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Design:
    """Bins of pooled rows (the reference's, then the current window's) and their permutations.

    Attributes
    ----------
    rows
        Positions of the pooled rows in use, bin after bin, shuffled within each bin.
    offsets
        Bin ``b`` holds ``rows[offsets[b]:offsets[b + 1]]``. Bins are of one size unless
        ``grouped``.
    current
        Whether each bin comes from the current window.
    fold
        Each bin's fold, from 0. Permutations never mix folds and a unit never spans two, so a
        model trained on the labels of some folds may be tested on the others. There is a single
        fold when the units are too few to split.
    permutations
        One row for each permutation, the observed labels first. It marks the bins taken as current
        or, when ``paired``, the bins whose weight keeps its sign.
    grouped
        Whether a unit is a group of rows (a period or an entity), not a row.
    paired
        Whether some unit has rows in both windows.
    """

    rows: Integers
    offsets: Integers
    current: Mask
    fold: Integers
    permutations: Mask
    grouped: bool
    paired: bool

    @property
    def bins(self) -> int:
        return len(self.current)

    @property
    def folds(self) -> int:
        return int(self.fold.max()) + 1

    @cached_property
    def counts(self) -> Integers:
        """Rows in each bin."""
        return np.diff(self.offsets)

    @cached_property
    def row_bins(self) -> Integers:
        """The bin of each of ``rows``."""
        return np.repeat(np.arange(self.bins), self.counts)

    @property
    def smallest_pvalue(self) -> float:
        """The share of permutations that tie with the observed one whatever the data."""
        same = self.permutations == self.permutations[0]
        return float(np.mean(same.all(axis=1) | ~same.any(axis=1)))

    def subset(self, chosen: Mask) -> Self:
        """The same bins and permutations with only the chosen ``rows``, so bins may be empty."""
        places = np.flatnonzero(chosen)
        return replace(self, rows=self.rows[places], offsets=np.searchsorted(places, self.offsets))

    def contrasts(self, counts: NDArray[np.number] | None = None) -> Floats:
        """Weights, permutations x bins, that turn per-bin sums into a difference of means.

        ``contrasts @ sums`` is the current mean less the reference mean, times
        sqrt(nm / (n + m)), so it has unit variance for independent rows of unit variance. Pass
        ``counts`` when the sums cover only some of each bin's rows; a permutation that leaves a
        window without any gets zeros.
        """
        sizes = (self.counts if counts is None else counts).astype(np.float64)
        shares = sizes / max(sizes.sum(), 1)
        weights = self.permutations.astype(np.float64)
        if self.paired:
            weights = (2 * weights - 1) * (self.current - self.current @ shares)
        weights -= (weights @ shares)[:, None]
        norms = np.sqrt(weights**2 @ sizes)[:, None]
        return weights * (sizes > 0) / np.where(norms > 1e-6, norms, np.inf)


def make_design(
    reference: int,
    current: int,
    *,
    units: NDArray[np.generic] | None = None,
    bins: int,
    folds: int = 1,
    permutations: int,
    rng: np.random.Generator,
) -> Design:
    """Assign the units of two windows of the given lengths at random to about ``bins`` bins.

    ``units`` labels each pooled row with its unit; by default a row is its own. Bins hold
    equally many units, so that they are exchangeable and the p-value is exact. That leaves out
    less than a bin's worth of each window, and whatever the larger has beyond 8 x ``bins`` bins.

    A unit with rows in both windows cannot be moved to one of them. If there are any, the sign
    of each unit's contribution is flipped instead (a wild cluster bootstrap), which is exact only
    in the limit of many units.
    """
    if units is None:
        unit = np.arange(reference + current)
        in_reference, in_current = unit[:reference], unit[reference:]
    elif units.shape != (reference + current,):
        raise InputError(
            f"units has shape {units.shape} for {reference + current} rows; "
            "give one label a row, the reference's first"
        )
    else:
        unit = np.unique(units, return_inverse=True)[1]
        in_reference, in_current = np.unique(unit[:reference]), np.unique(unit[reference:])
        if len(in_reference) + len(in_current) > unit.max() + 1:
            return _paired_design(unit, reference, bins, folds, permutations, rng)

    members = _fill_bins(in_reference, in_current, bins, max(folds, 2), rng)
    sizes = [len(window) for window in members]
    few = units is not None and (sum(sizes) <= _MAX_UNSPLIT_BINS or min(sizes) < folds)
    folds = 1 if few else min(folds, *sizes)
    is_current = np.repeat([False, True], sizes)
    fold = np.concatenate([np.arange(size) % folds for size in sizes])
    binned = np.concatenate(members)
    if units is None:
        rows, offsets = binned.ravel(), np.arange(len(binned) + 1) * binned.shape[1]
    else:
        unit_bins = np.full(unit.max() + 1, -1)
        unit_bins[binned] = np.arange(len(binned))[:, None]
        rows, offsets = _group_rows(unit_bins[unit], rng)
    return Design(
        rows=rows,
        offsets=offsets,
        current=is_current,
        fold=fold,
        permutations=_permute(is_current, fold, permutations, rng),
        grouped=units is not None,
        paired=False,
    )


def _fill_bins(
    reference: Integers, current: Integers, bins: int, fewest: int, rng: np.random.Generator
) -> list[Integers]:
    """Each window's units as a bins x size table, sized to waste least of the smaller window."""
    smaller = min(len(reference), len(current))
    its_bins = max(round(bins * smaller / (len(reference) + len(current))), fewest)
    size = max(smaller // its_bins, 1)
    return [
        rng.permutation(window)[: min(len(window) // size, _MAX_BINS_FACTOR * bins) * size].reshape(
            -1, size
        )
        for window in (reference, current)
    ]


def _group_rows(row_bins: Integers, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """The ``rows`` and ``offsets`` of a design, leaving out rows whose bin is -1."""
    rows = rng.permutation(np.flatnonzero(row_bins >= 0))
    # NumPy's stable sort is a radix sort for narrow integers.
    keys = row_bins[rows].astype(np.min_scalar_type(row_bins.max()))
    return rows[np.argsort(keys, kind="stable")], np.append(0, np.cumsum(np.bincount(keys)))


def _permute(current: Mask, fold: Integers, permutations: int, rng: np.random.Generator) -> Mask:
    """The observed labels, then every other permutation within folds, or a sample of them."""
    strata = [np.flatnonzero(fold == k) for k in range(fold.max() + 1)]
    total = math.prod(math.comb(len(bins), int(current[bins].sum())) for bins in strata)
    if total > permutations + 1:
        labels = np.tile(current, (permutations + 1, 1))
        for bins in strata:
            labels[1:, bins] = rng.permuted(labels[1:, bins], axis=1)
        return labels
    # Current bins come last, so choosing from the end yields the observed permutation first.
    choices = [itertools.combinations(bins[::-1], current[bins].sum()) for bins in strata]
    labels = np.zeros((total, len(current)), dtype=np.bool_)
    for row, chosen in zip(labels, itertools.product(*choices), strict=True):
        row[np.concatenate(chosen)] = True
    return labels


def _paired_design(
    unit: Integers,
    reference: int,
    bins: int,
    folds: int,
    permutations: int,
    rng: np.random.Generator,
) -> Design:
    """Group units into clusters. A cluster has a bin in each window, and both flip together."""
    clusters = min(int(unit.max()) + 1, bins // 2)
    cluster = (rng.permutation(unit.max() + 1) % clusters)[unit]
    cluster[reference:] += clusters
    cells, row_bins = np.unique(cluster, return_inverse=True)
    rows, offsets = _group_rows(row_bins, rng)
    if 2**clusters <= permutations + 1:
        keeps = np.array(list(itertools.product([True, False], repeat=clusters)))
    else:
        keeps = rng.random((permutations + 1, clusters)) < 0.5
        keeps[0] = True
    return Design(
        rows=rows,
        offsets=offsets,
        current=cells >= clusters,
        fold=cells % clusters % folds,
        permutations=keeps[:, cells % clusters],
        grouped=True,
        paired=True,
    )
