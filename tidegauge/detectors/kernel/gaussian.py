"""The Gaussian kernel exp(-|x - y|^2 / bandwidth^2), and its default bandwidth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tidegauge.detectors.design import Design, Float32Array, Floats, Integers

MAX_COORDINATE = 1e15
"""Where coordinates are clipped, so that their squares stay finite in float32."""

MIN_KERNEL_VALUE = 1e-9
"""Where kernel values are floored, so that their fourth powers are not subnormal."""

_PAIRS = 1024
_CENTRAL_ROWS = 33


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Gaussian kernels at ``scales`` bandwidths, each half of the last.

    Distances come from inner products, which are accurate only near the origin, so rows are
    measured from ``centre``: a median, which outliers do not move.
    """

    bandwidth: float
    centre: Tensor
    scales: int = 1

    @classmethod
    def fit(
        cls,
        pooled: Tensor,
        design: Design,
        rng: np.random.Generator,
        bandwidth: float | None = None,
    ) -> Self:
        """By default the bandwidth is the median distance between rows that differ."""
        if bandwidth is None:
            bandwidth = float(np.median(sample_distances(pooled, design, rng=rng)))
        central = np.sort(_sample(pooled, design, _CENTRAL_ROWS, rng), axis=0)[_CENTRAL_ROWS // 2]
        return cls(bandwidth, torch.as_tensor(central, device=pooled.device))

    @property
    def stretch(self) -> float:
        """The factor on rows that makes the kernel 2^(-|x - y|^2 / 2)."""
        return min(math.sqrt(2 / math.log(2)) / self.bandwidth, float(np.finfo(np.float32).max))

    def transform(self, rows: Tensor) -> Tensor:
        """Centre and stretch rows into the points that ``matrices`` takes."""
        return (rows - self.centre).mul_(self.stretch).clamp_(-MAX_COORDINATE, MAX_COORDINATE)

    def matrices(self, x: Tensor, y: Tensor) -> Iterator[Tensor]:
        """The kernel between two sets of points, or batches of them, at each bandwidth."""
        matrix = squared_distances(x, y).mul_(-0.5).exp2_()
        yield matrix
        for _ in range(1, self.scales):
            matrix = matrix.clamp(min=MIN_KERNEL_VALUE).square_().square_()
            yield matrix


def squared_distances(x: Tensor, y: Tensor) -> Tensor:
    """|x|^2 - 2 x.y + |y|^2 for every two rows, as a single matrix product."""
    x_norms, y_norms = x.square().sum(-1, keepdim=True), y.square().sum(-1, keepdim=True)
    left = torch.cat([-2 * x, x_norms, torch.ones_like(x_norms)], -1)
    right = torch.cat([y, torch.ones_like(y_norms), y_norms], -1)
    return (left @ right.mT).relu_()


def neg_exp(distances: Tensor, rate: float = 1.0) -> Tensor:
    """exp(-rate * distances), floored above the subnormal numbers, on which a CPU crawls."""
    return (distances * (-rate / math.log(2))).clamp_(min=-40).exp2_()


def sample_distances(
    pooled: Tensor, design: Design, *, norm: int = 2, rng: np.random.Generator
) -> Floats:
    """Distances between random pairs of rows that differ, drawn without regard to window.

    Where no pair differs, the largest value stands in, or 1 if that is zero too.
    """
    first, second = np.split(_sample(pooled, design, 2 * _PAIRS, rng), 2)
    distances = np.linalg.norm(np.subtract(first, second, dtype=np.float64), norm, axis=1)
    if distances.any():
        return distances[distances > 0]
    return np.array([float((pooled if torch.is_tensor(pooled) else pooled[0]).abs().max()) or 1.0])


def _sample(pooled: Tensor, design: Design, size: int, rng: np.random.Generator) -> np.ndarray:
    return take(pooled, rng.choice(design.rows, size)).cpu().numpy()


def rows_in_memory(pooled: Tensor, rows: Integers) -> tuple[Float32Array, Integers]:
    """An array that holds those rows, and where. ``CodedFeatures`` look them up for it."""
    if torch.is_tensor(pooled):
        return pooled.numpy(), rows
    return take(pooled, rows).numpy(), np.arange(len(rows))


def take(values: Tensor, positions: np.ndarray) -> Tensor:
    """``values[positions]``, on the device of ``values``."""
    return values.index_select(0, torch.as_tensor(positions, device=values.device))
