"""The tests of each variable alone."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Float32Array, Floats, Integers
from tidegauge.detectors.scan.deviance import SubsetDesign, neg_log_p, to_deviances
from tidegauge.detectors.simd import WIDTH, allocating, compiled, load, splat, store
from tidegauge.detectors.threads import in_threads
from tidegauge.detectors.variables import MOST_CODES, NULL, Codes, coarsen, normal_scores

_THRESHOLD_GROUPS = 32
_VARIABLES_A_JOB = 8
_TILE = 4 * WIDTH

# The deviances that are kept of each variable.
_NULLS, _SHIFT, _SCALE, _THRESHOLD, _LEVEL, _ALL_LEVELS = range(6)


@dataclass(frozen=True)
class ColumnScores:
    """Variables x permutations.

    Attributes
    ----------
    nulls
        The -log p of the share of nulls.
    values
        The -log p of the values. It is the largest among several tests, after adding to each the
        log of its share of the variable's budget.
    shifts
        The deviance of a plain shift in the values.
    """

    nulls: Float32Array
    values: Float32Array
    shifts: Float32Array


def count_codes(codes: Codes) -> Integers:
    """Variables x codes: how many rows have each."""
    return np.concatenate(in_threads(_count, _jobs(codes)))


def scan_columns(
    codes: Codes, counts: Integers, scales: NDArray[np.str_], subset: SubsetDesign
) -> ColumnScores:
    """Test the nulls, and the values for a shift, a change of scale, a threshold and a level."""
    seen = (counts > 0) & (np.arange(MOST_CODES) != NULL)
    many = seen.sum(axis=1) > 2
    ordered = many & (scales != "nominal")
    groups = coarsen(counts, scales, _THRESHOLD_GROUPS) * ordered[:, None]
    # A level is a code, but a group of codes in a continuous variable. Of two, one is tested.
    by_group = (ordered & (scales == "continuous"))[:, None]
    levels = np.where(by_group, groups, np.arange(MOST_CODES)) * seen
    tested = np.sum(np.diff(np.maximum.accumulate(levels, axis=1)) > 0, axis=1)
    tested = np.where(many, tested, 1)
    scores = normal_scores(counts) * ordered[:, None]

    lanes = -(-len(subset.shares) // _TILE) * _TILE
    contrasts = np.pad(subset.contrasts, ((0, 0), (0, lanes - len(subset.shares))))
    design = subset.offsets, contrasts, subset.shares, subset.dof
    deviances = np.zeros((len(codes), 6, len(subset.shares)), np.float32)
    terms = np.zeros(len(codes), np.int64)
    arrays = codes, counts, scores, levels, groups, deviances, terms
    in_threads(lambda job: _deviances(*job, design), list(zip(*map(_jobs, arrays), strict=True)))
    nulls, shift, scale, threshold, level = subset.tempered(deviances[:, :_ALL_LEVELS]).swapaxes(
        0, 1
    )
    all_levels = deviances[:, _ALL_LEVELS]

    # Neighbouring thresholds mostly fire together, so their shares may add up to more than one.
    thresholds = np.maximum((groups * seen).max(axis=1) - 1, 1)
    values = np.full_like(shift, -np.inf)
    for neg_log_ps, shares in (
        (neg_log_p(shift), 0.4 * ordered),
        (neg_log_p(scale), 0.2 * ordered),
        (neg_log_p(threshold), 0.2 * ordered / np.sqrt(thresholds)),
        (neg_log_p(level), np.select([ordered, many], [0.15, 0.5], 1) / tested),
        (subset.neg_log_p_of_sum(all_levels, terms), np.select([ordered, many], [0.1, 0.6])),
    ):
        with np.errstate(divide="ignore"):
            np.maximum(values, neg_log_ps + np.log(shares, dtype=np.float32)[:, None], out=values)
    mean_level = np.where(many[:, None], all_levels / tested.astype(np.float32)[:, None], level)
    return ColumnScores(neg_log_p(nulls), values, np.where(ordered[:, None], shift, mean_level))


def _jobs(by_variable: np.ndarray) -> list[np.ndarray]:
    return np.split(by_variable, range(_VARIABLES_A_JOB, len(by_variable), _VARIABLES_A_JOB))


@allocating
def _count(codes: Codes) -> Integers:
    counts = np.zeros((len(codes), MOST_CODES), np.int64)
    for v in range(len(codes)):
        for code in codes[v]:
            counts[v, code] += 1
    return counts


@allocating
def _deviances(
    codes: Codes,
    counts: Integers,
    scores: Floats,
    levels: Integers,
    groups: Integers,
    out: Float32Array,
    terms: Integers,
    design: tuple[Integers, Float32Array, Float32Array, int],
) -> None:
    """Write each variable's deviances to ``out``, and how many of its levels vary to ``terms``.

    A threshold's contrast is the running sum of the levels', so it needs no product of its own.
    """
    offsets, contrasts, shares, dof = design
    bins, rows, size = len(offsets) - 1, offsets[-1], len(shares)
    histogram, by_bin = np.empty((MOST_CODES, bins), np.int32), np.empty(bins, np.float32)
    present, own = np.empty_like(contrasts[0]), np.empty_like(contrasts[0])
    below, z = np.empty_like(contrasts[0]), np.empty_like(shares)
    spare, product = np.empty(max(size, bins), np.uint32), np.empty(size)
    for v in range(len(codes)):
        seen = np.flatnonzero(counts[v])
        seen = seen[1:] if counts[v, NULL] else seen
        histogram[: seen[-1] + 1 if len(seen) else 1].fill(0)
        for b in range(bins):
            for code in codes[v, offsets[b] : offsets[b + 1]]:
                histogram[code, b] += 1
        filled = rows - counts[v, NULL]
        by_bin.fill(0)
        _add_counts(by_bin, histogram[NULL], -1.0)
        _contrast(by_bin, contrasts, spare, present)  # The contrast of all rows is zero.
        _test_flag(present, present, filled, rows, 0.0, design, z, spare, out[v, _NULLS])

        for power in range(1, 3 if scores[v].any() else 1):
            mean = variance = skew = 0.0
            for code in seen:
                mean += counts[v, code] * scores[v, code] ** power / filled
            by_bin.fill(0)
            for code in seen:
                centred = scores[v, code] ** power - mean
                variance += counts[v, code] * centred**2 / rows
                skew += counts[v, code] * centred**3 / rows
                _add_counts(by_bin, histogram[code], centred)
            if variance >= 1e-10:
                _contrast(by_bin, contrasts, spare, own)
                for k in range(size):
                    z[k] = own[k] * np.float32(variance**-0.5)
                to_deviances(z, skew / variance**1.5, shares, rows, dof, spare, out[v, power])

        below.fill(0)
        product.fill(1)
        by_bin.fill(0)
        count = counted = 0
        for place in range(len(seen) if len(seen) > 2 else len(seen) - 1):
            code, following = seen[place], seen[place + 1] if place + 1 < len(seen) else NULL
            _add_counts(by_bin, histogram[code], 1.0)
            count += counts[v, code]
            if levels[v, following] == levels[v, code]:
                continue
            _contrast(by_bin, contrasts, spare, own)
            deviances = out[v, _LEVEL]
            if _test_flag(own, present, count, filled, count / filled, design, z, spare, deviances):
                terms[v] += 1
                _add_deviances(z, dof, terms[v], product, out[v, _ALL_LEVELS])
            counted += count
            for k in range(size):
                below[k] += own[k]
            if groups[v, following] > groups[v, code]:
                share, deviances = counted / filled, out[v, _THRESHOLD]
                _test_flag(below, present, counted, filled, share, design, z, spare, deviances)
            by_bin.fill(0)
            count = 0
        z.fill(0)
        _add_deviances(z, dof, np.int64(0), product, out[v, _ALL_LEVELS])


@compiled
def _add_counts(by_bin: Float32Array, counts: NDArray[np.int32], weight: float) -> None:
    for b in range(len(by_bin)):
        by_bin[b] += np.float32(weight) * np.float32(counts[b])


@compiled
def _contrast(
    by_bin: Float32Array, contrasts: Float32Array, spare: NDArray[np.uint32], out: Float32Array
) -> None:
    """``out = by_bin @ contrasts``, skipping the bins that are zero."""
    used = 0
    for b in range(len(by_bin)):
        spare[used] = b
        used += by_bin[b] != 0
    for k in range(0, len(out), _TILE):
        t0 = t1 = t2 = t3 = splat(0)
        for place in range(used):
            weight, row = splat(by_bin[spare[place]]), contrasts[spare[place]]
            t0 = t0 + weight * load(row, (k,))
            t1 = t1 + weight * load(row, (k + WIDTH,))
            t2 = t2 + weight * load(row, (k + 2 * WIDTH,))
            t3 = t3 + weight * load(row, (k + 3 * WIDTH,))
        for part, total in enumerate((t0, t1, t2, t3)):
            store(out, (k + part * WIDTH,), total)


@compiled
def _test_flag(
    contrast: Float32Array,
    present: Float32Array,
    count: int,
    among: int,
    mean: float,
    design: tuple[Integers, Float32Array, Float32Array, int],
    z: Float32Array,
    spare: NDArray[np.uint32],
    largest: Float32Array,
) -> bool:
    """Test a flag that is set in ``count`` of ``among`` rows, if it varies.

    Its deviances are left in ``z``, and raise ``largest``. ``mean`` is what centres its
    ``contrast``, given that of the rows which are ``present``.
    """
    if not 0 < count < among:
        return False
    offsets, _, shares, dof = design
    share = count / among
    spread = math.sqrt(count * (1 - share) / offsets[-1])
    for k in range(len(z)):
        z[k] = (contrast[k] - np.float32(mean) * present[k]) * np.float32(1 / spread)
    to_deviances(z, (1 - 2 * share) / spread, shares, offsets[-1], dof, spare, largest)
    return True


@compiled
def _add_deviances(
    deviances: Float32Array, dof: int, term: int, product: Floats, total: Float32Array
) -> None:
    """Add a term as ``SubsetDesign.tempered`` gives it. Term 0 ends the sum.

    Its logarithms are costly, so they are taken of the product of many terms.
    """
    if not dof:
        for k in range(len(total)):
            total[k] += deviances[k]
        return
    for k in range(len(total)):
        product[k] *= 1 + np.float64(deviances[k])
    if term % 32 == 0:
        for k in range(len(total)):
            total[k] += dof * math.log(product[k])
            product[k] = 1
