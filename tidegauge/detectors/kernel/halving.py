"""One round of kernel thinning on the CPU: split, swap and symmetrise.

With a sign s of +1 for each kept point and -1 for each dropped one, s'Ks is the squared error
of letting the kept half stand for all. Every step works on the *balance* Ks.

The steps are those of Dwivedi and Mackey (2021), "Kernel Thinning", arXiv:2105.05842. The split
uses the test's own kernel, not its square root, which is the target KT of Dwivedi and Mackey
(2022), "Generalized Kernel Thinning", arXiv:2110.01593.
"""

import math
import threading

import numpy as np
import torch
from torch import Tensor

from tidegauge.detectors.design import Float32Array, Integers, Mask
from tidegauge.detectors.kernel.gaussian import Gaussian, rows_in_memory
from tidegauge.detectors.kernel.tiles import HEIGHT, fill_square, gather, narrower_kernel, scratch
from tidegauge.detectors.simd import WIDTH, compiled, load, min_lane, splat, store
from tidegauge.detectors.threads import in_threads, thread_count

DELTA = 0.5
"""The split's failure probability."""

MIN_GAIN = 1e-5
"""A swap that gains less than this is rounding noise."""

_BALANCE, _ALTERNATING, _EXCLUDED = range(3)
_JOBS_PER_THREAD, _VALUES_A_JOB = 4, 2**22


def halve_groups(
    pooled: Tensor,
    kernel: Gaussian,
    rows: Tensor,
    starts: Integers,
    pairs: Integers,
    uniforms: Float32Array,
) -> tuple[Tensor, Tensor]:
    """Halve each group ``rows[start:start + 2 * pairs]``: the rows kept, and each group's s'Ks.

    ``uniforms`` holds, group after group, a uniform number for each pair and one to symmetrise.
    """
    ends = np.cumsum(pairs)
    kept, errors = np.empty(ends[-1], dtype=np.int64), np.empty(len(pairs), dtype=np.float32)
    width = -(-2 * int(pairs.max()) // WIDTH) * WIDTH
    columns = pooled.shape[1] + 1
    shape = kernel.centre.numpy(), np.float32(kernel.stretch), kernel.scales
    groups = rows.numpy(), starts, pairs, ends - pairs, uniforms, kept, errors
    jobs = max(_JOBS_PER_THREAD * thread_count(), len(rows) * columns // _VALUES_A_JOB)
    jobs = min(len(pairs), jobs)
    own = threading.local()

    def work(job: int) -> None:
        if not hasattr(own, "buffers"):
            own.buffers = (
                scratch(width + HEIGHT, columns),
                scratch(width // WIDTH, columns, WIDTH),
                # An odd number of cache lines a row keeps a column out of a single cache set.
                scratch(width, width + 16),
                scratch(3, width),
                np.empty(width, dtype=np.bool_),
                np.empty(width, dtype=np.int64),
            )
        first, end = job * len(pairs) // jobs, (job + 1) * len(pairs) // jobs
        needed = groups[0][starts[first] : starts[end - 1] + 2 * pairs[end - 1]]
        _halve_share(first, end, (*rows_in_memory(pooled, needed), *shape), groups, own.buffers)

    in_threads(work, range(jobs))
    return torch.from_numpy(kept), torch.from_numpy(errors)


@compiled
def _halve_share(first: int, end: int, source: tuple, groups: tuple, buffers: tuple) -> None:
    """``source`` has the places of the rows from the first group's start on."""
    pooled, places, centre, stretch, scales = source
    rows, starts, pairs, firsts, uniforms, kept, errors = groups
    points, panels, matrix, state, keep, chosen = buffers
    for group in range(first, end):
        size, start, out = 2 * pairs[group], starts[group], firsts[group]
        gather(pooled, places[start - starts[first] :], size, centre, stretch, points)
        fill_square(points, size, panels, matrix)
        if scales > 1:
            _add_narrower(matrix, size, scales)
        errors[group] = halve(matrix, size, scales, uniforms[out + group :], state, keep)
        count = 0
        for i in range(size):
            # Without a branch, which would be mispredicted half of the time.
            chosen[count] = rows[start + i]
            count += keep[i]
        for i in range(count):
            kept[out + i] = chosen[i]


@compiled
def _add_narrower(matrix: Float32Array, size: int, scales: int) -> None:
    for i in range(size):
        for j in range(0, size, WIDTH):
            total = values = load(matrix, (i, j))
            for _ in range(1, scales):
                values = narrower_kernel(values)
                total = total + values
            store(matrix, (i, j), total)


@compiled
def halve(
    matrix: Float32Array,
    size: int,
    diagonal: int,
    uniforms: Float32Array,
    state: Float32Array,
    keep: Mask,
) -> float:
    """Mark in ``keep`` half of ``size`` points whose kernel k(x, x) is ``diagonal``.

    Returns s'Ks. The rows of ``matrix`` and of the three-row ``state`` are padded to whole vectors.
    """
    if size == 4:
        error = _best_of_three(matrix, diagonal, keep)
    else:
        _split(matrix, size, diagonal, uniforms, state, keep)
        _take_alternating_if_better(size, state, keep)
        _swap(matrix, size, diagonal, state, keep)
        error = _error(size, state, keep)
    flip = uniforms[size // 2] < 0.5
    for i in range(size):
        keep[i] ^= flip
    return error


@compiled
def _best_of_three(matrix: Float32Array, diagonal: int, keep: Mask) -> float:
    """Four points have three splits, and the best has the least alike points on each side.

    This is the optimal four-point halving of Domingo-Enrich, Dwivedi and Mackey (2023).
    """
    one = matrix[0, 1] + matrix[2, 3]
    two = matrix[0, 2] + matrix[1, 3]
    three = matrix[0, 3] + matrix[1, 2]
    best = min(one, two, three)
    keep[0], keep[1], keep[2] = True, one == best, (two == best) & (one != best)
    keep[3] = not (keep[1] | keep[2])
    return 4.0 * (diagonal + best) - 2.0 * (one + two + three)


@compiled
def _take_alternating_if_better(size: int, state: Float32Array, keep: Mask) -> None:
    alternating = 0.0
    for a in range(0, size, 2):
        alternating += state[_ALTERNATING, a] - state[_ALTERNATING, a + 1]
    if alternating < _error(size, state, keep):
        for i in range(size):
            keep[i] = i % 2 == 0
            state[_BALANCE, i] = state[_ALTERNATING, i]


@compiled
def _error(size: int, state: Float32Array, keep: Mask) -> float:
    error = 0.0
    for i in range(size):
        error += state[_BALANCE, i] * (2 * keep[i] - 1)
    return error


@compiled
def _split(
    matrix: Float32Array,
    size: int,
    diagonal: int,
    uniforms: Float32Array,
    state: Float32Array,
    keep: Mask,
) -> None:
    """Keep one of each pair, leaning to the one that restores the balance.

    This is one round of KT-SPLIT (Dwivedi and Mackey 2021).
    """
    for j in range(0, size, WIDTH):
        store(state, (_BALANCE, j), splat(0))
        store(state, (_ALTERNATING, j), splat(0))
    variance, log_term = 0.0, 2 * math.log(2 * size / DELTA)
    for pair in range(size // 2):
        a, b = 2 * pair, 2 * pair + 1
        gap = max(2.0 * (diagonal - matrix[a, b]), MIN_GAIN)
        threshold = max(math.sqrt(variance * gap * log_term), gap)
        variance += gap * max(0.0, 1 + (gap / threshold - 2) * variance / threshold)
        second = (2 * uniforms[pair] - 1) * threshold < state[_BALANCE, a] - state[_BALANCE, b]
        keep[a], keep[b] = not second, second
        sign = splat(1 - 2 * second)
        for j in range(0, size, WIDTH):
            step = load(matrix, (a, j)) - load(matrix, (b, j))
            store(state, (_BALANCE, j), load(state, (_BALANCE, j)) + sign * step)
            store(state, (_ALTERNATING, j), load(state, (_ALTERNATING, j)) + step)


@compiled
def _swap(matrix: Float32Array, size: int, diagonal: int, state: Float32Array, keep: Mask) -> None:
    """Exchange each point that the split kept for the dropped one that lowers the error most.

    With ``_take_alternating_if_better`` this is KT-SWAP (Dwivedi and Mackey 2021), except that a
    point already kept is no candidate.
    """
    for j in range(0, size, WIDTH):
        store(state, (_EXCLUDED, j), splat(np.inf))
    for j in range(size):
        state[_EXCLUDED, j] = np.inf if keep[j] else 0
    two = splat(2)
    for pair in range(size // 2):
        i = 2 * pair + keep[2 * pair + 1]
        lowest = splat(np.inf)
        for j in range(0, size, WIDTH):
            lowest = min(lowest, _costs(matrix, state, i, j))
        cost = min_lane(lowest)
        if cost + 2 * diagonal + MIN_GAIN < state[_BALANCE, i]:
            best = 0
            while best + WIDTH < size and min_lane(_costs(matrix, state, i, best)) > cost:
                best += WIDTH
            store(state, (_ALTERNATING, 0), _costs(matrix, state, i, best))
            lane = 0
            while lane < WIDTH - 1 and state[_ALTERNATING, lane] > cost:
                lane += 1
            best += lane
            state[_EXCLUDED, i], state[_EXCLUDED, best] = 0, np.inf
            for j in range(0, size, WIDTH):
                step = load(matrix, (best, j)) - load(matrix, (i, j))
                store(state, (_BALANCE, j), load(state, (_BALANCE, j)) + two * step)
    for j in range(size):
        keep[j] = state[_EXCLUDED, j] > 0


@compiled
def _costs(matrix: Float32Array, state: Float32Array, i: int, j: int):  # type: ignore[no-untyped-def]
    """Up to a constant, a quarter of what s'Ks gains if points from ``j`` on replace ``i``."""
    candidates = load(state, (_BALANCE, j)) + load(state, (_EXCLUDED, j))
    return candidates - splat(2) * load(matrix, (i, j))
