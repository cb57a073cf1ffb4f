"""The tests of each variable alone."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Float32Array, Floats, Integers
from tidegauge.detectors.scan.deviance import TILE, SubsetDesign, Terms, neg_log_p, to_deviances
from tidegauge.detectors.simd import WIDTH, allocating, compiled, load, log1p, splat, store
from tidegauge.detectors.threads import in_threads
from tidegauge.detectors.variables import MOST_CODES, NULL, Codes, coarsen, normal_scores

_THRESHOLD_GROUPS = 32
_VARIABLES_A_JOB = 8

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

    design = subset.offsets, subset.contrasts, subset.terms
    deviances = np.zeros((len(codes), 6, subset.shares.shape[1]), np.float32)
    varying = np.zeros(len(codes), np.int64)
    arrays: list[np.ndarray] = [codes, counts, scores, levels, groups, deviances, varying]
    in_threads(lambda job: _deviances(*job, design), list(zip(*map(_jobs, arrays), strict=True)))
    by_test = deviances[..., : subset.size].swapaxes(0, 1)
    nulls, shift, scale, threshold, level = subset.tempered(by_test[:_ALL_LEVELS])
    all_levels = by_test[_ALL_LEVELS]

    # Neighbouring thresholds mostly fire together, so their shares may add up to more than one.
    thresholds = np.maximum((groups * seen).max(axis=1) - 1, 1)
    values = np.full_like(shift, -np.inf)
    for neg_log_ps, shares in (
        (neg_log_p(shift), 0.4 * ordered),
        (neg_log_p(scale), 0.2 * ordered),
        (neg_log_p(threshold), 0.2 * ordered / np.sqrt(thresholds)),
        (neg_log_p(level), np.select([ordered, many], [0.15, 0.5], 1) / tested),
        (subset.neg_log_p_of_sum(all_levels, varying), np.select([ordered, many], [0.1, 0.6])),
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
    varying: Integers,
    design: tuple[Integers, Float32Array, Terms],
) -> None:
    """Write each variable's deviances to ``out``, and how many of its levels vary to ``varying``.

    A threshold's contrast is the running sum of the levels', so it needs no product of its own.
    """
    offsets, contrasts, terms = design
    bins, rows = len(offsets) - 1, offsets[-1]
    histogram, by_bin = np.empty((MOST_CODES, bins), np.float32), np.empty(bins, np.float32)
    buffers = np.empty((4, out.shape[2]), np.float32)
    present, own, below, z = buffers[0], buffers[1], buffers[2], buffers[3]
    spare, seen = np.empty(bins, np.uint32), np.empty(MOST_CODES + 1, np.uint8)
    for v in range(len(codes)):
        filled, distinct = rows - counts[v, NULL], _list_seen(counts[v], seen)
        _fill_histogram(histogram[: seen[max(distinct - 1, 0)] + 1], codes[v], offsets)
        _add(by_bin, 0.0, histogram[NULL], -1.0)
        _contrast(by_bin, contrasts, spare, present)  # The contrast of all rows is zero.
        _add(z, 0.0, present, 1.0)
        _test_flag(z, filled, rows, terms, out[v, _NULLS])

        for test in range(_SHIFT, _SCALE + 1):  # These are also the powers of the scores.
            squares, cubes = _centre(scores[v], test, counts[v], seen[:distinct], histogram, by_bin)
            spread = math.sqrt(squares / rows)
            if spread >= 1e-5:
                _contrast(by_bin, contrasts, spare, own)
                _add(z, 0.0, own, 1 / spread)
                to_deviances(z, cubes / rows / spread**3, terms, out[v, test])

        count = counted = 0
        for place in range(distinct if distinct > 2 else distinct - 1):
            code, following = seen[place], seen[place + 1]
            _add(by_bin, 1.0 if count else 0.0, histogram[code], 1.0)
            count += counts[v, code]
            if levels[v, following] == levels[v, code]:
                continue
            _contrast(by_bin, contrasts, spare, z)
            _add(z, 1.0, present, -count / filled)
            _add(below, 1.0 if counted else 0.0, z, 1.0)
            if _test_flag(z, count, filled, terms, out[v, _LEVEL]):
                varying[v] += 1
                _add_tempered(out[v, _ALL_LEVELS], z, terms[3])
            count, counted = 0, counted + count
            if groups[v, following] > groups[v, code]:
                _add(z, 0.0, below, 1.0)
                _test_flag(z, counted, filled, terms, out[v, _THRESHOLD])


@compiled
def _list_seen(counts: Integers, seen: Codes) -> int:
    """Write the codes that occur, other than null, and then null. Returns how many occur."""
    distinct = 0
    for code in range(1, len(counts)):
        seen[distinct] = code
        distinct += counts[code] > 0
    seen[distinct] = NULL
    return distinct


@compiled
def _fill_histogram(histogram: Float32Array, codes: Codes, offsets: Integers) -> None:
    histogram.fill(0)
    for b in range(len(offsets) - 1):
        for code in codes[offsets[b] : offsets[b + 1]]:
            histogram[code, np.uint64(b)] += np.float32(1)


@compiled
def _centre(
    scores: Floats,
    power: int,
    counts: Integers,
    seen: Codes,
    histogram: Float32Array,
    by_bin: Float32Array,
) -> tuple[float, float]:
    """Write each bin's sum of a centred power of the scores.

    Returns the sums of its squares and of its cubes.
    """
    total = rows = squares = cubes = 0.0
    for code in seen:
        total += counts[code] * scores[code] ** power
        rows += counts[code]
    by_bin.fill(0)
    for code in seen:
        centred = scores[code] ** power - total / rows
        squares += counts[code] * centred**2
        cubes += counts[code] * centred**3
        _add(by_bin, 1.0, histogram[code], centred)
    return squares, cubes


@compiled
def _add(out: Float32Array, kept: float, values: Float32Array, weight: float) -> None:
    """``out = kept * out + weight * values``, where ``kept`` is 0 or 1."""
    for k in range(len(out)):
        out[k] = (out[k] if kept else np.float32(0)) + np.float32(weight) * values[k]


@compiled
def _contrast(
    by_bin: Float32Array, contrasts: Float32Array, spare: NDArray[np.uint32], out: Float32Array
) -> None:
    """``out = by_bin @ contrasts``, skipping the bins that are zero."""
    used = 0
    for b in range(len(by_bin)):
        spare[used] = b
        used += by_bin[b] != 0
    for k in range(0, len(out), TILE):
        t0 = t1 = t2 = t3 = splat(0)
        for place in range(used):
            row = np.int64(spare[place])
            weight = splat(by_bin[row])
            t0 = t0 + weight * load(contrasts, (row, k))
            t1 = t1 + weight * load(contrasts, (row, k + WIDTH))
            t2 = t2 + weight * load(contrasts, (row, k + 2 * WIDTH))
            t3 = t3 + weight * load(contrasts, (row, k + 3 * WIDTH))
        for part, total in enumerate((t0, t1, t2, t3)):
            store(out, (k + part * WIDTH,), total)


@compiled
def _test_flag(
    z: Float32Array, count: int, among: int, terms: Terms, largest: Float32Array
) -> bool:
    """Test a flag that is set in ``count`` of ``among`` rows, and say whether it varies.

    Its centred contrast in ``z`` is replaced by its deviances, which also raise ``largest``.
    """
    if not 0 < count < among:
        return False
    share = count / among
    spread = math.sqrt(count * (1 - share) / terms[2])
    for k in range(0, len(z), WIDTH):
        store(z, (k,), load(z, (k,)) * splat(1 / spread))
    to_deviances(z, (1 - 2 * share) / spread, terms, largest)
    return True


@compiled
def _add_tempered(total: Float32Array, deviances: Float32Array, dof: int) -> None:
    """``total += subset.tempered(deviances)``."""
    for k in range(0, len(total), WIDTH):
        term = load(deviances, (k,))
        store(total, (k,), load(total, (k,)) + (splat(dof) * log1p(term) if dof else term))
