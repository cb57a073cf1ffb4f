"""The tests of how two variables move together."""

from dataclasses import dataclass
from typing import Self

import numba
import numpy as np

from tidegauge.detectors.design import Floats, Integers
from tidegauge.detectors.scan.deviance import Arrangements, Singles, surprise
from tidegauge.detectors.variables import (
    NULL,
    Codes,
    Scale,
    coarsen,
    normal_scores,
    standardised,
)

GROUPS = 16
_BASIS = 3
_SCREENED_ROWS = 2000
_BOTH_PRESENT = np.outer(np.arange(GROUPS) != NULL, np.arange(GROUPS) != NULL).ravel()


@dataclass(frozen=True)
class Coarse:
    """Variables in 16 groups each, with three functions of the group and their importance."""

    groups: Codes
    bases: Singles
    weights: Singles

    @classmethod
    def of(cls, codes: Codes, counts: list[Singles], scales: list[Scale]) -> Self:
        groups, bases, weights = np.empty_like(codes), [], []
        for row, (pooled, scale) in enumerate(zip(counts, scales, strict=True)):
            mapping = coarsen(pooled, scale, GROUPS)
            np.take(mapping.astype(np.uint8), codes[row], out=groups[row], mode="clip")
            basis = _basis(np.bincount(mapping, pooled, GROUPS), scale)
            bases.append(basis)
            weights.append(
                basis.any(axis=0) * ([0.5, 0.3, 0.2] if scale == "nominal" else [1, 1, 0])
            )
        return cls(groups, np.array(bases, np.float32), np.array(weights, np.float32))


def choose_pairs(coarse: Coarse, eligible: Integers, most: int) -> Integers:
    """Every pair of the eligible variables, or those most correlated in the pooled rows."""
    first, second = np.triu_indices(len(eligible), 1)
    if len(first) > most:
        some = coarse.groups[eligible, :: max(coarse.groups.shape[1] // _SCREENED_ROWS, 1)]
        scores = np.take_along_axis(coarse.bases[eligible, :, 0], some, axis=1)
        strongest = np.argpartition(np.abs(scores @ scores.T)[first, second], -most)[-most:]
        first, second = first[strongest], second[strongest]
    return np.column_stack([eligible[first], eligible[second]])


def scan_pairs(coarse: Coarse, pairs: Integers, arrangements: Arrangements) -> Singles:
    """Pairs x arrangements: the surprise of each pair's strongest feature.

    The features are the products of the two variables' functions, and how much likelier a row's
    cell would be if the two were unrelated. The last is the best test that some rows have come
    apart from a tight relationship, whatever its form.
    """
    counts = _count(coarse.groups, pairs, arrangements.offsets)
    first, second = pairs.T
    products = coarse.bases[first, :, None, :, None] * coarse.bases[second, None, :, None, :]
    joint = (counts.sum(axis=1) * _BOTH_PRESENT).reshape(-1, GROUPS, GROUPS)
    unrelated = joint.sum(2, keepdims=True) * joint.sum(1, keepdims=True)
    unrelated /= np.maximum(joint.sum((1, 2), keepdims=True), 1)
    oddness = ((unrelated + 0.5) / (joint + 1)).reshape(len(pairs), -1, 1)
    tables = np.concatenate([products.reshape(len(pairs), GROUPS**2, -1), oddness], axis=2)

    shares = coarse.weights[first, :, None] * coarse.weights[second, None, :]
    shares *= np.where(np.eye(_BASIS), 1, 0.2)
    shares = shares.reshape(len(pairs), -1)
    shares *= 0.7 / np.maximum(shares.sum(axis=1, keepdims=True), 1e-9)
    shares = np.column_stack([shares, np.full(len(pairs), 0.3)])
    used = shares.any(axis=0)
    deviances = arrangements.deviances(counts, tables[:, :, used], _BOTH_PRESENT)
    charges = np.log(np.maximum(shares[:, used, None], 1e-9), dtype=np.float32)
    return (surprise(deviances) + charges).max(axis=1)


def _basis(counts: Floats, scale: Scale) -> Floats:
    """Normal scores and their size; or each of the commonest levels against those rarer."""
    if scale == "nominal":
        group, level = np.arange(GROUPS)[:, None], np.arange(1, _BASIS + 1)
        rarer = group > level
        return standardised((group == level) * (counts @ rarer) - rarer * counts[level], counts)
    scores = normal_scores(counts)
    size = np.abs(scores) ** 1.25 * (np.count_nonzero(counts[1:]) > 2)
    return standardised(np.column_stack([scores, size, np.zeros(GROUPS)]), counts)


@numba.njit(cache=True, nogil=True)
def _count(groups: Codes, pairs: Integers, offsets: Integers) -> Singles:
    """Pairs x bins x cells."""
    counts = np.empty((len(pairs), len(offsets) - 1, GROUPS**2), dtype=np.float32)
    tally = np.empty(GROUPS**2, dtype=np.int32)
    for pair in range(len(pairs)):
        for b in range(len(offsets) - 1):
            first = groups[pairs[pair, 0], offsets[b] : offsets[b + 1]]
            second = groups[pairs[pair, 1], offsets[b] : offsets[b + 1]]
            tally[:] = 0
            for row in range(len(first)):
                tally[np.uint8(first[row] * GROUPS + second[row])] += 1
            for cell in range(GROUPS**2):
                counts[pair, b, cell] = tally[cell]
    return counts
