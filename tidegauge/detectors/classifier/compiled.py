"""The network's training steps and the wide path, compiled for tables on the CPU."""

import math

import numpy as np

from tidegauge.detectors import layers
from tidegauge.detectors.design import Float32Array, Integers
from tidegauge.detectors.layers import TILE_LANES, AdamState
from tidegauge.detectors.simd import WIDTH, allocating, compiled, load, splat, store

_ROWS_AT_ONCE = 240 // TILE_LANES * TILE_LANES


@allocating
def fine_tune(
    rows: Float32Array, labels: Integers, sizes: Integers, rates: Float32Array, adam: AdamState
) -> Float32Array:
    """Take a step on each batch of scaled rows, and return the cross-entropies.

    ``sizes`` holds the width of the input and of each layer. SiLU stands between the layers.
    """
    lanes, depth = layers.lanes_for(rows.shape[1]), len(sizes) - 1
    values = [np.zeros((size, lanes), np.float32) for size in sizes]
    slopes = [np.zeros((size, lanes), np.float32) for size in sizes[1:]]
    gradient, losses = np.zeros_like(adam[0]), np.empty_like(rates)
    for step in range(len(rates)):
        layers.set_rows(values[0], rows[step])
        for k in range(depth):
            weight, bias = _layer(adam[0], sizes, k)
            layers.set_bias(values[k + 1], bias)
            layers.add_product(values[k + 1], weight, values[k], np.bool_(False))
            if k + 1 < depth:
                layers.activate(values[k + 1], slopes[k])
        losses[step] = _cross_entropy(values[depth], labels[step])
        # From the top down, each layer's values are replaced by the loss's gradient in them.
        for k in range(depth - 1, -1, -1):
            weight, bias = _layer(gradient, sizes, k)
            layers.add_outer(weight, values[k + 1], values[k], np.bool_(False))
            layers.add_lane_sums(bias, values[k + 1])
            if k:
                values[k].fill(0)
                weight = _layer(adam[0], sizes, k)[0]
                layers.add_product(values[k], weight.T, values[k + 1], np.bool_(False))
                layers.multiply(values[k], slopes[k - 1])
        layers.update(adam, gradient, rates[step])
    return losses


@allocating
def _layer(flat: Float32Array, sizes: Integers, layer: int) -> tuple[Float32Array, Float32Array]:
    """A layer's weight and bias, as views of the vector that holds all of them in turn."""
    start = 0
    for k in range(layer):
        start += (sizes[k] + 1) * sizes[k + 1]
    inputs, outputs = sizes[layer], sizes[layer + 1]
    middle = start + inputs * outputs
    return flat[start:middle].reshape(outputs, inputs), flat[middle : middle + outputs]


@compiled
def _cross_entropy(logits: Float32Array, labels: Integers) -> float:
    """The mean loss. The logits are replaced by its gradient, which is zero in the spare lanes."""
    loss = 0.0
    for lane in range(logits.shape[1]):
        if lane >= len(labels):
            for k in range(len(logits)):
                logits[k, lane] = 0
            continue
        highest, total, own = logits[0, lane], 0.0, logits[labels[lane], lane]
        for k in range(len(logits)):
            highest = max(highest, logits[k, lane])
        for k in range(len(logits)):
            logits[k, lane] = math.exp(logits[k, lane] - highest)
            total += logits[k, lane]
        loss += math.log(total) + highest - own
        for k in range(len(logits)):
            logits[k, lane] = (logits[k, lane] / total - (k == labels[lane])) / len(labels)
    return loss / len(labels)


@allocating
def measure_wide(
    rows: Float32Array,
    sizes: Integers,
    whitening: tuple[Float32Array, Float32Array, Float32Array, Float32Array, float],
    weights: tuple[Float32Array, Float32Array],
    scores: Float32Array,
    sums: Float32Array,
) -> None:
    """Add ``WidePath.measure`` to ``scores`` and ``sums``. One that is empty is not computed.

    ``weights`` holds the wide path's diagonals, and the parts above them.
    """
    centre, whitener, typical, spread, clip = whitening
    blocks, size = typical.shape
    space, diagonal = np.empty((3, size * _ROWS_AT_ONCE), np.float32), np.empty(size, np.float32)
    end = 0
    for run, count in enumerate(sizes):
        end += count
        for first in range(end - count, end, _ROWS_AT_ONCE):
            some = rows[first : min(first + _ROWS_AT_ONCE, end)]
            lanes = layers.lanes_for(len(some))
            centred = space[0, : size * lanes].reshape(size, lanes)
            factors = space[1, : size * lanes].reshape(size, lanes)
            weighed = space[2, : size * lanes].reshape(size, lanes)
            for block in range(blocks):
                columns = slice(block * size, (block + 1) * size)
                layers.set_rows(centred, some[:, columns])
                _centre(centred, centre[columns], len(some))
                factors.fill(0)
                layers.add_product(factors, whitener[block].T, centred, np.bool_(False))
                _clip(factors, clip)
                for view in (block, blocks + block):
                    if view != block:
                        _to_magnitudes(factors, typical[block], spread[block], len(some))
                    if len(scores):
                        layers.set_bias(weighed, weights[0][view])
                        layers.add_product(weighed, weights[1][view], factors, np.bool_(True))
                        _add_inner(scores[first : first + len(some)], weighed, factors)
                    if len(sums):
                        out = sums[run, view]
                        for k in range(size):
                            diagonal[k] = out[k, k]
                        layers.add_lane_sums(diagonal, factors)
                        layers.add_outer(out, factors, factors, np.bool_(True))
                        for k in range(size):
                            out[k, k] = diagonal[k]
                            out[k, max(k - 3, 0) : k] = 0


@compiled
def _centre(values: Float32Array, centre: Float32Array, rows: int) -> None:
    """Subtract the centre, and clear the features and the lanes that are only padding."""
    for k in range(len(values)):
        if k < len(centre):
            for lane in range(0, values.shape[1], WIDTH):
                store(values, (k, lane), load(values, (k, lane)) - splat(centre[k]))
        for lane in range(rows if k < len(centre) else 0, values.shape[1]):
            values[k, lane] = 0


@compiled
def _clip(values: Float32Array, limit: float) -> None:
    for k in range(len(values)):
        for lane in range(0, values.shape[1], WIDTH):
            store(values, (k, lane), min(max(load(values, (k, lane)), splat(-limit)), splat(limit)))


@compiled
def _to_magnitudes(
    values: Float32Array, typical: Float32Array, spread: Float32Array, rows: int
) -> None:
    for k in range(len(values)):
        for lane in range(0, values.shape[1], WIDTH):
            x = load(values, (k, lane))
            magnitude = max(x, splat(0) - x) - splat(typical[k])
            store(values, (k, lane), magnitude * splat(1 / spread[k]))
        for lane in range(rows, values.shape[1]):
            values[k, lane] = 0


@compiled
def _add_inner(scores: Float32Array, left: Float32Array, right: Float32Array) -> None:
    """``scores += (left * right).sum(0)``, with the first row of ``left`` as a buffer."""
    for lane in range(0, left.shape[1], WIDTH):
        total = splat(0)
        for k in range(len(left)):
            total = total + load(left, (k, lane)) * load(right, (k, lane))
        store(left, (0, lane), total)
    for lane in range(len(scores)):
        scores[lane] += left[0, lane]
