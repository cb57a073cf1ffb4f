"""Dense layers and Adam's update, compiled for the CPU.

The networks here are so small that torch spends most of a step on bookkeeping, and holds the GIL
for it. The tests compare these functions' results with torch's.

Values are features x lanes, with one row of data in each lane. So the weights keep torch's layout,
and only the number of rows is padded.
"""

import numpy as np

from tidegauge.detectors.design import Float32Array
from tidegauge.detectors.simd import (
    WIDTH,
    compiled,
    load,
    load_splat,
    reordered,
    sigmoid,
    splat,
    store,
    sum_lanes,
)

TILE_LANES = 2 * WIDTH

AdamState = tuple[Float32Array, Float32Array, Float32Array, Float32Array, np.float32, np.float32]
"""The weights, their starting values, both moments, the pull back to the start, and beta2."""


@compiled
def lanes_for(rows: int) -> int:
    """The number of rows, rounded up to whole tiles."""
    return -(-rows // TILE_LANES) * TILE_LANES


@compiled
def set_rows(values: Float32Array, rows: Float32Array) -> None:
    """Put each row in a lane, and leave the other lanes as they are."""
    for first in range(0, len(rows), 16):  # So many rows stay in the cache.
        block = rows[first : first + 16]
        for feature in range(block.shape[1]):
            lanes = values[feature, first:]
            for row in range(len(block)):
                lanes[row] = block[row, feature]


@compiled
def set_bias(values: Float32Array, bias: Float32Array) -> None:
    for feature in range(len(values)):
        for lane in range(0, values.shape[1], WIDTH):
            store(values, (feature, lane), splat(bias[feature]))


@compiled
def add_product(
    out: Float32Array, weights: Float32Array, values: Float32Array, upper: bool
) -> None:
    """``out += weights @ values``. With ``upper``, the weights below the diagonal are zero."""
    last = len(out) - 1
    for left in range(0, out.shape[1], TILE_LANES):
        right = left + WIDTH
        for a in range(0, len(out), 4):
            # A tile that overhangs the last row computes that row more than once.
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            a0, a1 = load(out, (a, left)), load(out, (a, right))
            b0, b1 = load(out, (b, left)), load(out, (b, right))
            c0, c1 = load(out, (c, left)), load(out, (c, right))
            d0, d1 = load(out, (d, left)), load(out, (d, right))
            for k in range(a if upper else 0, len(values)):
                x0, x1 = load(values, (k, left)), load(values, (k, right))
                wa, wb = load_splat(weights, (a, k)), load_splat(weights, (b, k))
                wc, wd = load_splat(weights, (c, k)), load_splat(weights, (d, k))
                a0, b0, c0, d0 = a0 + wa * x0, b0 + wb * x0, c0 + wc * x0, d0 + wd * x0
                a1, b1, c1, d1 = a1 + wa * x1, b1 + wb * x1, c1 + wc * x1, d1 + wd * x1
            for row, x0, x1 in ((a, a0, a1), (b, b0, b1), (c, c0, c1), (d, d0, d1)):
                store(out, (row, left), x0)
                store(out, (row, right), x1)


@compiled
def add_outer(out: Float32Array, left: Float32Array, right: Float32Array, upper: bool) -> None:
    """``out += left @ right.T``. With ``upper``, only the part above the diagonal is complete."""
    rows, columns = out.shape
    for a in range(0, rows, 4):
        b, c, d = min(a + 1, rows - 1), min(a + 2, rows - 1), min(a + 3, rows - 1)
        for j in range(a + 1 if upper else 0, columns, 2):
            k = min(j + 1, columns - 1)
            a0 = a1 = b0 = b1 = c0 = c1 = d0 = d1 = splat(0)
            for lane in range(0, left.shape[1], WIDTH):
                x0, x1 = load(right, (j, lane)), load(right, (k, lane))
                wa, wb = load(left, (a, lane)), load(left, (b, lane))
                wc, wd = load(left, (c, lane)), load(left, (d, lane))
                a0, b0, c0, d0 = a0 + wa * x0, b0 + wb * x0, c0 + wc * x0, d0 + wd * x0
                a1, b1, c1, d1 = a1 + wa * x1, b1 + wb * x1, c1 + wc * x1, d1 + wd * x1
            for below, (x0, x1) in enumerate(((a0, a1), (b0, b1), (c0, c1), (d0, d1))):
                if a + below < rows:
                    row = np.uint64(a + below)
                    out[row, np.uint64(j)] += sum_lanes(x0)
                    out[row, np.uint64(k)] += sum_lanes(x1) if k > j else np.float32(0)


@compiled
def add_lane_sums(out: Float32Array, values: Float32Array) -> None:
    """``out += values.sum(1)``."""
    for feature in range(len(values)):
        total = splat(0)
        for lane in range(0, values.shape[1], WIDTH):
            total = total + load(values, (feature, lane))
        out[feature] += sum_lanes(total)


@compiled
def activate(values: Float32Array, slopes: Float32Array) -> None:
    """Apply SiLU in place, and write its derivative to ``slopes``."""
    for feature in range(len(values)):
        for lane in range(0, values.shape[1], WIDTH):
            x = load(values, (feature, lane))
            gate = sigmoid(x)
            store(values, (feature, lane), x * gate)
            store(slopes, (feature, lane), gate + x * gate * (splat(1) - gate))


@compiled
def multiply(values: Float32Array, factors: Float32Array) -> None:
    """``values *= factors``."""
    for feature in range(len(values)):
        for lane in range(0, values.shape[1], WIDTH):
            at = feature, lane
            store(values, at, load(values, at) * load(factors, at))


@compiled
def add_scaled(out: Float32Array, values: Float32Array, factor: float) -> None:
    """``out += factor * values``."""
    for feature in range(len(values)):
        for lane in range(0, values.shape[1], WIDTH):
            at = feature, lane
            store(out, at, load(out, at) + splat(factor) * load(values, at))


@reordered
def update(adam: AdamState, gradient: Float32Array, rate: np.float32) -> None:
    """Take one step of ``training.Adam``, and clear the gradient."""
    weights, start, mean, square, pull, beta2 = adam
    for k in range(len(weights)):
        mean[k] += np.float32(0.1) * (gradient[k] - mean[k])
        square[k] += (np.float32(1) - beta2) * (gradient[k] * gradient[k] - square[k])
        step = rate * mean[k] / (np.sqrt(square[k]) + np.float32(1e-8))
        weights[k] += pull * (start[k] - weights[k]) - step
        gradient[k] = 0
