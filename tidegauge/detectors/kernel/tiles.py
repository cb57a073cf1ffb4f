"""Gaussian kernel values on the CPU: inner products and ``exp`` fused, a tile at a time.

A *point* is a row as ``Gaussian.transform`` leaves it, followed by minus half its squared norm.
A *panel* is ``WIDTH`` points transposed, so that one vector holds a coordinate of each.
"""

import numpy as np

from tidegauge.detectors.design import Float32Array, Floats, Integers
from tidegauge.detectors.kernel.gaussian import MAX_COORDINATE, MIN_KERNEL_VALUE
from tidegauge.detectors.simd import (
    WIDTH,
    compiled,
    exp2,
    load,
    load_splat,
    prefetch,
    reordered,
    splat,
    store,
)

HEIGHT = 8
"""Points in a tile. Arrays that ``fill`` reads or writes need this many spare rows."""

RUN = 128
_LOOKAHEAD = 12


@reordered
def gather(
    pooled: Float32Array,
    rows: Integers,
    count: int,
    centre: Float32Array,
    stretch: np.float32,
    points: Float32Array,
) -> None:
    """Write the first ``count`` of ``rows`` to the start of ``points``."""
    columns, limit = pooled.shape[1], np.float32(MAX_COORDINATE)
    for i in range(count):
        coming = rows[min(i + _LOOKAHEAD, len(rows) - 1)]
        for k in range(0, columns + 15, 16):
            prefetch(pooled, (coming, min(k, columns - 1)))
        row, norm = np.uint64(rows[i]), np.float32(0)
        for k in range(columns):
            value = min(max((pooled[row, k] - centre[k]) * stretch, -limit), limit)
            points[i, k] = value
            norm += value * value
        points[i, columns] = -norm / 2


@compiled
def pack(points: Float32Array, first: int, count: int, panels: Float32Array) -> None:
    """Write ``count`` points, from ``first`` on, to the start of ``panels``."""
    for panel in range(-(-count // WIDTH)):
        start = np.uint64(first + panel * WIDTH)
        for k in range(points.shape[1]):
            for lane in range(min(WIDTH, count - panel * WIDTH)):
                panels[panel, k, lane] = points[start + np.uint64(lane), k]


@compiled
def fill(
    points: Float32Array,
    first: int,
    count: int,
    panels: Float32Array,
    panel: int,
    out: Float32Array,
    at: int,
) -> None:
    """Write the kernel between ``count`` points and a panel to ``out[:count, at:at + WIDTH]``."""
    last = points.shape[1] - 1
    for row in range(0, count, HEIGHT):
        i = first + row
        y = load(panels, (panel, last, 0))
        t0 = load_splat(points, (i, last)) + y
        t1 = load_splat(points, (i + 1, last)) + y
        t2 = load_splat(points, (i + 2, last)) + y
        t3 = load_splat(points, (i + 3, last)) + y
        t4 = load_splat(points, (i + 4, last)) + y
        t5 = load_splat(points, (i + 5, last)) + y
        t6 = load_splat(points, (i + 6, last)) + y
        t7 = load_splat(points, (i + 7, last)) + y
        for k in range(last):
            y = load(panels, (panel, k, 0))
            t0 = t0 + load_splat(points, (i, k)) * y
            t1 = t1 + load_splat(points, (i + 1, k)) * y
            t2 = t2 + load_splat(points, (i + 2, k)) * y
            t3 = t3 + load_splat(points, (i + 3, k)) * y
            t4 = t4 + load_splat(points, (i + 4, k)) * y
            t5 = t5 + load_splat(points, (i + 5, k)) * y
            t6 = t6 + load_splat(points, (i + 6, k)) * y
            t7 = t7 + load_splat(points, (i + 7, k)) * y
        for below, exponents in enumerate((t0, t1, t2, t3, t4, t5, t6, t7)):
            store(out, (row + below, at), exp2(exponents))


@compiled
def fill_square(points: Float32Array, size: int, panels: Float32Array, out: Float32Array) -> None:
    """Write the kernel among the first ``size`` points to ``out``, using ``panels`` as a buffer."""
    zero = np.int64(0)
    if size <= HEIGHT:  # a tile would be mostly padding
        _exponents(points, size, out)
        for i in range(size):
            store(out, (i, 0), exp2(load(out, (i, 0))))
    else:
        pack(points, zero, size, panels)
        for at in range(0, size, WIDTH):
            fill(points, zero, size, panels, at // WIDTH, out, at)


@reordered
def _exponents(points: Float32Array, size: int, out: Float32Array) -> None:
    last = np.uint64(points.shape[1] - 1)
    for i in range(size):
        out[i, i] = 0
        for j in range(i):
            exponent = points[i, last] + points[j, last]
            for k in range(last):
                exponent += points[i, k] * points[j, k]
            out[i, j] = out[j, i] = exponent


@compiled
def narrower_kernel(values):  # type: ignore[no-untyped-def]
    """A vector of kernel values at half the bandwidth."""
    floored = max(values, splat(MIN_KERNEL_VALUE))
    squared = floored * floored
    return squared * squared


@reordered
def add_strip(
    points: Float32Array,
    weights: Float32Array,
    offsets: Integers,
    panels: Float32Array,
    strip_weights: Float32Array,
    edges: Integers,
    totals: Float32Array,
    tile: Float32Array,
    sums: Floats,
) -> None:
    """Sum short runs of rows in float32 and the runs in float64: the signal is a tiny residue."""
    scales, bins, strip_bins = sums.shape
    for a in range(bins):
        for first in range(offsets[a], offsets[a + 1], RUN):
            count = min(RUN, offsets[a + 1] - first)
            for panel in range(len(panels)):
                fill(points, first, count, panels, panel, tile, np.int64(0))
                for scale in range(scales):
                    total = splat(0)
                    for i in range(count):
                        values = load(tile, (i, 0))
                        total = total + load_splat(weights, (first + i,)) * values
                        if scale + 1 < scales:
                            store(tile, (i, 0), narrower_kernel(values))
                    store(totals, (scale, panel * WIDTH), total)
            for scale in range(scales):
                for b in range(strip_bins):
                    run = 0.0
                    for j in range(np.uint64(edges[b]), np.uint64(edges[b + 1])):
                        run += np.float64(totals[scale, j] * strip_weights[j])
                    sums[scale, a, b] += run
