"""The kernel that MMD-D learns."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from tidegauge.detectors.kernel.gaussian import Gaussian, neg_exp, squared_distances
from tidegauge.detectors.kernel.gram import Coreset, gaussian_gram
from tidegauge.detectors.training import Linear, initialise


class DeepKernel(nn.Module):
    """Maps rows to points, the network's features beside the row, each over its bandwidth."""

    def __init__(self, columns: int, width: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.width, self.gain = width, math.sqrt(columns)
        self.network = nn.Sequential(
            Linear(columns, width),
            nn.Softplus(),
            Linear(width, width),
            nn.Softplus(),
            Linear(width, width, bias=False),
        )
        initialise(self.network, rng)
        self.log_scales = nn.Parameter(torch.tensor([-math.log(width) / 2, 0.0]))
        self.logit_eps = nn.Parameter(torch.tensor([-3.0]))

    def forward(self, rows: Tensor) -> Tensor:
        deep, plain = self.log_scales.exp()
        origin = self.network(rows.new_zeros(1, rows.shape[1]))
        return torch.cat([deep * (self.network(self.gain * rows) - origin), plain * rows], 1)

    def matrix(self, x: Tensor, y: Tensor) -> Tensor:
        deep = neg_exp(squared_distances(x[:, : self.width], y[:, : self.width]))
        plain = neg_exp(squared_distances(x[:, self.width :], y[:, self.width :]))
        return (deep + self.logit_eps.sigmoid() * (1 - deep)) * plain

    def gram(self, points: Tensor, coreset: Coreset) -> Tensor:
        """Sums of ``matrix``, as a blend of two Gaussian kernels, which have compiled code."""
        rows = points[:, self.width :].contiguous()
        both = gaussian_gram(points, coreset, Gaussian(1, points.new_zeros(points.shape[1])))
        plain = gaussian_gram(rows, coreset, Gaussian(1, rows.new_zeros(rows.shape[1])))
        return both + self.logit_eps.sigmoid() * (plain - both)
