"""The masked autoencoder's predictions and training steps, compiled for the CPU.

Features are sorted by mask, and those of mask ``m`` lie between ``edges[m]`` and ``edges[m + 1]``.
The weights are one vector, in the order of ``MaskedAutoencoder.sorted_parameters``.
"""

import math

import numpy as np

from tidegauge.detectors import layers
from tidegauge.detectors.design import Float32Array, Integers, Mask
from tidegauge.detectors.layers import TILE_LANES, AdamState
from tidegauge.detectors.simd import allocating, compiled

LOG_SPREADS = (-4.0, 2.0)
"""The range to which a predicted log spread is clipped."""

_ROWS_AT_ONCE = -(-48 // TILE_LANES) * TILE_LANES


@allocating
def predict(
    rows: Float32Array, order: Integers, edges: Integers, width: int, flat: Float32Array
) -> Float32Array:
    """The locations and the log spreads, not yet clipped, each laid out like the rows.

    The features of these rows are not sorted: ``order`` lists them by mask.
    """
    features, weights = rows.shape[1], _unpack(flat, edges, width)
    values = np.zeros((features, _ROWS_AT_ONCE), np.float32)
    outputs = np.empty((2 * features, _ROWS_AT_ONCE), np.float32)
    parts = np.empty((len(edges), width, _ROWS_AT_ONCE), np.float32)
    hidden = np.empty((4, width, _ROWS_AT_ONCE), np.float32)
    predicted = np.empty((2, len(rows), features), np.float32)
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        count = min(_ROWS_AT_ONCE, len(rows) - first)
        for k in range(features):
            for lane in range(count):
                values[k, lane] = rows[first + lane, order[k]]
        _first_layer(values, edges, weights, parts)
        for mask in range(len(edges) - 1):
            _forward(mask, edges, weights, parts, hidden, outputs)
        for k in range(2 * features):
            for lane in range(count):
                predicted[k % 2, first + lane, order[k // 2]] = outputs[k, lane]
    return predicted


@allocating
def train(
    rows: Float32Array,
    present: Float32Array,
    flags: tuple[Mask, Float32Array, Float32Array],
    edges: Integers,
    width: int,
    rates: Float32Array,
    adam: AdamState,
) -> Float32Array:
    """Take a step on each batch of scaled rows, and return ``MaskedAutoencoder.objective``."""
    _, size, features = rows.shape
    lanes, masks, dense = layers.lanes_for(size), len(edges) - 1, np.bool_(False)
    gradient, losses = np.zeros_like(adam[0]), np.zeros_like(rates)
    weights = _unpack(adam[0], edges, width)
    _, _, _, second, _, heads, _ = weights
    d_first, d_bias, d_masks, d_second, d_second_bias, d_heads, d_heads_bias = _unpack(
        gradient, edges, width
    )
    values = np.zeros((features, lanes), np.float32)
    outputs = np.empty((2 * features, lanes), np.float32)
    parts = np.empty((masks + 1, width, lanes), np.float32)
    hidden = np.empty((4, width, lanes), np.float32)
    lower, lower_slopes, upper, upper_slopes = hidden[0], hidden[1], hidden[2], hidden[3]
    total = np.empty((width, lanes), np.float32)
    for step in range(len(rates)):
        layers.set_rows(values, rows[step])
        _first_layer(values, edges, weights, parts)
        total.fill(0)
        for mask in range(masks):
            _forward(mask, edges, weights, parts, hidden, outputs)
            # From the top down, each layer's values are replaced by the loss's gradient in them.
            for feature in range(edges[mask], edges[mask + 1]):
                losses[step] += _loss(feature, values, present[step], flags, outputs)
            own = slice(2 * edges[mask], 2 * edges[mask + 1])
            layers.add_outer(d_heads[own], outputs[own], upper, dense)
            layers.add_lane_sums(d_heads_bias[own], outputs[own])
            upper.fill(0)
            layers.add_product(upper, heads[own].T, outputs[own], dense)
            layers.multiply(upper, upper_slopes)
            layers.add_outer(d_second, upper, lower, dense)
            layers.add_lane_sums(d_second_bias, upper)
            parts[mask].fill(0)
            layers.add_product(parts[mask], second.T, upper, dense)
            layers.multiply(parts[mask], lower_slopes)
            layers.add_lane_sums(d_masks[mask], parts[mask])
            layers.add_scaled(total, parts[mask], 1.0)
        layers.add_lane_sums(d_bias, total)
        for mask in range(masks):  # A mask's features feed every mask but their own.
            lower.fill(0)
            layers.add_scaled(lower, total, 1.0)
            layers.add_scaled(lower, parts[mask], -1.0)
            own = slice(edges[mask], edges[mask + 1])
            layers.add_outer(d_first[own], values[own], lower, dense)
        layers.update(adam, gradient, rates[step])
    return losses


@allocating
def _unpack(flat: Float32Array, edges: Integers, width: int) -> tuple:
    """The parameters, as views of the vector that holds them."""
    features, masks = edges[-1], len(edges) - 1
    a = features * width
    b = a + width
    c = b + masks * width
    d = c + width * width
    e = d + width
    f = e + 2 * features * width
    return (
        flat[:a].reshape(features, width),
        flat[a:b],
        flat[b:c].reshape(masks, width),
        flat[c:d].reshape(width, width),
        flat[d:e],
        flat[e:f].reshape(2 * features, width),
        flat[f:],
    )


@compiled
def _first_layer(
    values: Float32Array, edges: Integers, weights: tuple, parts: Float32Array
) -> None:
    """Write each mask's part of the first layer to ``parts``, then their sum with the bias."""
    first, bias = weights[:2]
    layers.set_bias(parts[-1], bias)
    for mask in range(len(edges) - 1):
        own = slice(edges[mask], edges[mask + 1])
        parts[mask].fill(0)
        layers.add_product(parts[mask], first[own].T, values[own], np.bool_(False))
        layers.add_scaled(parts[-1], parts[mask], 1.0)


@compiled
def _forward(
    mask: int,
    edges: Integers,
    weights: tuple,
    parts: Float32Array,
    hidden: Float32Array,
    outputs: Float32Array,
) -> None:
    """Write one mask's outputs, and leave both layers' values and slopes in ``hidden``."""
    _, _, masks, second, second_bias, heads, heads_bias = weights
    lower, upper, own = hidden[0], hidden[2], slice(2 * edges[mask], 2 * edges[mask + 1])
    layers.set_bias(lower, masks[mask])
    layers.add_scaled(lower, parts[-1], 1.0)
    layers.add_scaled(lower, parts[mask], -1.0)
    layers.activate(lower, hidden[1])
    layers.set_bias(upper, second_bias)
    layers.add_product(upper, second, lower, np.bool_(False))
    layers.activate(upper, hidden[3])
    layers.set_bias(outputs[own], heads_bias[own])
    layers.add_product(outputs[own], heads[own], upper, np.bool_(False))


@compiled
def _loss(
    feature: int,
    values: Float32Array,
    present: Float32Array,
    flags: tuple[Mask, Float32Array, Float32Array],
    outputs: Float32Array,
) -> float:
    """One feature's part of the mean loss. Its two outputs are replaced by their gradients."""
    is_flag, midpoint, base_odds = flags[0][feature], flags[1][feature], flags[2][feature]
    locations, log_spreads, loss = outputs[2 * feature], outputs[2 * feature + 1], 0.0
    for lane in range(len(locations)):
        weight = present[lane, feature] / present.size if lane < len(present) else 0.0
        value, location, given = values[feature, lane], locations[lane], log_spreads[lane]
        if is_flag:
            sign = -1 if value > midpoint else 1
            logit = sign * (2 * location + base_odds)
            small = math.exp(-abs(logit))
            loss += weight * (max(logit, 0) + math.log(1 + small))
            locations[lane] = weight * 2 * sign * (1 if logit > 0 else small) / (1 + small)
            log_spreads[lane] = 0
        else:
            log_spread = min(max(given, LOG_SPREADS[0]), LOG_SPREADS[1])
            root = math.exp(log_spread / 2)
            error = abs(value - location) / root**2
            loss += weight * root * (error + log_spread)
            locations[lane] = weight * np.sign(location - value) / root
            log_spreads[lane] = weight * root * (1 - error) * (log_spread == given)
    return loss
