"""The tests of how two variables move together."""

import math

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Float32Array, Floats, Integers
from tidegauge.detectors.jit import jit
from tidegauge.detectors.scan.deviance import SubsetDesign, neg_log_p, varying_terms
from tidegauge.detectors.variables import NULL, Codes, coarsen, normal_scores, standardised

GROUPS = 16
_BASIS = 3
_SCREENED_ROWS, _SCREENED_PAIRS = 2000, 2**19
_BOTH_PRESENT = np.outer(np.arange(GROUPS) != NULL, np.arange(GROUPS) != NULL).ravel()


class CoarseCodes:
    """Variables in 16 groups each, with three functions of the group.

    The groups overwrite the codes that are given, since a wide table has many.
    """

    def __init__(self, codes: Codes, counts: Integers, scales: NDArray[np.str_]) -> None:
        self.groups, mapping = codes, coarsen(counts, scales, GROUPS).astype(np.uint8)
        _replace(codes, mapping)
        cells = np.arange(len(codes))[:, None] * GROUPS + mapping
        sizes = np.bincount(cells.ravel(), counts.ravel(), len(codes) * GROUPS)
        self.bases = _bases(sizes.reshape(-1, GROUPS), scales).astype(np.float32)


def choose_pairs(coarse: CoarseCodes, eligible: Integers, max_pairs: int) -> Integers:
    """Every pair of the eligible variables, or those most correlated in the pooled rows."""
    if math.comb(count := len(eligible), 2) <= max_pairs:
        return eligible[np.column_stack(np.triu_indices(count, 1))]
    some = coarse.groups[eligible, :: max(coarse.groups.shape[1] // _SCREENED_ROWS, 1)]
    scores = np.take_along_axis(coarse.bases[eligible, :, 0], some, axis=1)
    pairs, correlations = np.empty((0, 2), np.int64), np.empty(0, np.float32)
    for start in range(0, count, step := max(_SCREENED_PAIRS // count, 1)):
        block = np.abs(scores[start : start + step] @ scores.T)
        first, second = np.triu_indices(len(block), start + 1, count)
        pairs = np.vstack([pairs, np.column_stack([start + first, second])])
        correlations = np.append(correlations, block[first, second])
        if len(pairs) > max_pairs:
            strongest = np.argpartition(correlations, -max_pairs)[-max_pairs:]
            pairs, correlations = pairs[strongest], correlations[strongest]
    return eligible[pairs]


def scan_pairs(coarse: CoarseCodes, pairs: Integers, subset: SubsetDesign) -> Float32Array:
    """Pairs x permutations: the -log p of each pair's strongest test.

    The tests are of their correlation, of all products of their functions together, and of how
    much likelier a row's cell would be if the two were unrelated. The last is the best test that
    some rows have come apart from a tight relationship, whatever its form. But an entity's rows
    share cells, which then look likelier, so it is left out if one window has more rows an entity.
    """
    counts = _count(coarse.groups, pairs, subset.offsets)
    first, second = pairs.T
    products = coarse.bases[first, :, None, :, None] * coarse.bases[second, None, :, None, :]
    joint = (counts.sum(axis=1) * _BOTH_PRESENT).reshape(-1, GROUPS, GROUPS)
    unrelated = joint.sum(2, keepdims=True) * joint.sum(1, keepdims=True)
    unrelated /= np.maximum(joint.sum((1, 2), keepdims=True), 1)
    independence_ratio = ((unrelated + 0.5) / (joint + 1)).reshape(len(pairs), -1, 1)
    independence_ratio *= not subset.unbalanced
    tables = np.dstack([products.reshape(len(pairs), GROUPS**2, -1), independence_ratio])

    used = np.asarray(tables.any(axis=(0, 1)))
    used[[0, -1]] = True
    deviances = subset.deviances(counts, tables[:, :, used], _BOTH_PRESENT)
    products = deviances[:, :-1]
    tests = (
        (neg_log_p(deviances[:, 0]), 0.2),
        (subset.neg_log_p_of_sum(products.sum(axis=1), varying_terms(products)), 0.45),
        (neg_log_p(deviances[:, -1]), 0.35),
    )
    return np.max([scores + math.log(share) for scores, share in tests], axis=0)


def _bases(counts: np.ndarray, scales: NDArray[np.str_]) -> Floats:
    """Normal scores and their size; or each of the commonest levels against those rarer."""
    group, level = np.arange(GROUPS)[:, None], np.arange(1, _BASIS + 1)
    rarer = group > level
    of_levels = (group == level) * (counts @ rarer)[:, None] - rarer * counts[:, None, level]
    scores = normal_scores(counts)
    size = np.abs(scores) ** 1.25 * (np.count_nonzero(counts[:, 1:], axis=1, keepdims=True) > 2)
    of_ranks = np.dstack([scores, size, np.zeros_like(scores)])
    return standardised(np.where(scales[:, None, None] == "nominal", of_levels, of_ranks), counts)


@jit
def _replace(codes: Codes, mapping: Codes) -> None:
    for v in range(len(codes)):
        own, table = codes[v], mapping[v]
        for row in range(len(own)):
            own[row] = table[own[row]]


@jit
def _count(groups: Codes, pairs: Integers, offsets: Integers) -> Float32Array:
    """Pairs x bins x cells."""
    counts = np.empty((len(pairs), len(offsets) - 1, GROUPS**2), dtype=np.float32)
    cell_counts = np.empty(GROUPS**2, dtype=np.int32)
    for pair in range(len(pairs)):
        for b in range(len(offsets) - 1):
            first = groups[pairs[pair, 0], offsets[b] : offsets[b + 1]]
            second = groups[pairs[pair, 1], offsets[b] : offsets[b + 1]]
            cell_counts[:] = 0
            for row in range(len(first)):
                cell_counts[np.uint8(first[row] * GROUPS + second[row])] += 1
            for cell in range(GROUPS**2):
                counts[pair, b, cell] = cell_counts[cell]
    return counts
