"""Linear-kernel MMDs of the rows' first three moments, along their principal axes.

The axes come from the pooled rows and turn with them, so the power does not depend on which
mixtures of the quantities were stored as columns. No label is learned from, so no row is held out.
"""

import math
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from tidegauge.detectors.design import Design
from tidegauge.detectors.training import sample_rows

_AXES, _PAIRED_AXES, _GATES = 64, 16, 8
_RIDGE = 0.02
_FITTED_ROWS = 4096


class MomentHead(nn.Module):
    """A weighted sum of the products of two whitened axes, each times a gate.

    A gate is a soft sign of one of the leading axes, so these third moments show a covariance that
    differs between the two ends of the data.
    """

    centre: Tensor
    axes: Tensor
    variances: Tensor
    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in MomentHead.__annotations__:
            self.register_buffer(name, torch.empty(0))

    def fit(self, scaled: Tensor, rng: np.random.Generator) -> Self:
        """Find the leading axes by subspace iteration, which is exact up to 64 columns."""
        scaled = sample_rows(scaled, _FITTED_ROWS, rng)
        self.centre = scaled.mean(0)
        centred, count = scaled - self.centre, min(_AXES, *scaled.shape)
        basis = centred.new_tensor(rng.standard_normal((scaled.shape[1], count), dtype=np.float32))
        for _ in range(2):
            basis = torch.linalg.qr(centred.T @ (centred @ basis)).Q
        projected = (centred @ basis).double()
        variances, vectors = torch.linalg.eigh(projected.T @ projected / len(scaled))
        self.axes = basis @ vectors.flip(1).float()
        self.variances = variances.flip(0).clamp(min=0).float()
        return self

    def whiten(self, scaled: Tensor) -> Tensor:
        return (scaled - self.centre) @ self.axes * (self.variances + _RIDGE).rsqrt()

    def factors(self, white: Tensor) -> tuple[Tensor, Tensor]:
        """The gates and the centred products. Far rows are drawn in, so that none dominates."""
        white = white[..., :_PAIRED_AXES]
        white = white * (1.5 / (1 + white.square().mean(-1, keepdim=True) / 2)).sqrt()
        live = (self.variances / (self.variances + _RIDGE))[:_PAIRED_AXES]
        products = white[..., None] * white[..., None, :] - live.diag()
        return 1.35 * (1.5 * white[..., :_GATES]).tanh(), products.flatten(-2)

    def forward(self, scaled: Tensor) -> Tensor:
        gates, products = self.factors(self.whiten(scaled.flatten(1)))
        return (gates @ self.weights * products).sum(1)


class MomentTest:
    """The moments of a design's rows, which ``scaled`` holds in its order.

    Attributes
    ----------
    lower, third
        Under each permutation, how far the first two moments differ, and how far the third.
    """

    def __init__(self, scaled: Tensor, design: Design, rng: np.random.Generator) -> None:
        self.design, self.head = design, MomentHead().fit(scaled, rng)
        white, contrasts = self.head.whiten(scaled), scaled.new_tensor(design.contrasts())
        self.gates, self.products = self.head.factors(white)

        def differences(features: Tensor) -> Tensor:
            sums = np.add.reduceat(features.cpu().numpy(), design.offsets[:-1])
            return contrasts @ contrasts.new_tensor(sums)

        gates, sizes = nn.functional.pad(self.gates, (1, 0), value=1), design.counts.tolist()
        runs = zip(gates.split(sizes), self.products.split(sizes), strict=True)
        sums = torch.stack([left.T @ right for left, right in runs])
        paired = (contrasts @ sums.flatten(1)).view(len(contrasts), *sums.shape[1:])
        means, variances, back = differences(white), self.head.variances, self.head.axes.T
        # Turned back, each whitened column is what the others do not say about the original.
        alone = torch.cat([means @ back, differences(_magnitudes(white @ back))], 1)
        leading = means * (variances / (variances + 1)).sqrt()
        diffuse = leading, differences(_magnitudes(scaled)), paired[:, 0]
        energies = torch.stack([part.square().sum(1) for part in diffuse], 1)
        lower = _standardise(alone.pow(4).sum(1).sqrt()) + _standardise(energies).sum(1) / 2
        third = paired[:, 1:] - self._share_of_means(white, means)
        self.energies = third.square().sum(2)
        self.lower, self.third = lower.cpu().numpy(), _third(third).cpu().numpy()

    def _share_of_means(self, white: Tensor, means: Tensor) -> Tensor:
        """The part of the third moments' differences that only repeats those of the means."""
        some = slice(None, None, -(-len(white) // _FITTED_ROWS))
        white = white[some, :_PAIRED_AXES]
        slopes = (white[:, :, None] * self.gates[some, None]).flatten(1).T @ self.products[some]
        shares = means[:, :_PAIRED_AXES] @ slopes.view(white.shape[1], -1) / len(white)
        return shares.view(len(means), self.gates.shape[1], -1)

    def fit_head(self) -> Tensor:
        """Set the head's weights, and score each half of the rows with those of the other half."""
        design, halves = self.design, torch.arange(len(self.gates), device=self.gates.device) % 2
        current = design.current[design.row_bins]
        labels = self.gates.new_tensor(current / current.sum() - ~current / (~current).sum())
        # James and Stein's estimate, with a margin so that gates without a signal get nothing.
        noise = self.energies.median(0).values / self.energies[0].clamp(min=1e-9)
        signed = self.gates * labels[:, None] * (1 - 1.3 * noise).clamp(min=0)
        first, second = (signed[halves == h].T @ self.products[halves == h] for h in (0, 1))
        self.head.weights = (first + second) / 2
        weighted = torch.where(halves[:, None] == 0, self.gates @ second, self.gates @ first)
        return (weighted * self.products).sum(1)


def _third(tensors: Tensor) -> Tensor:
    """The strongest of a change of low rank under one gate, and of any change along one direction.

    Fourth powers of singular values favour low rank. The leading gates get the most weight.
    """
    size = math.isqrt(tensors.shape[2])
    matrices = tensors.unflatten(2, (size, size))
    by_gate = (matrices @ matrices).square().sum((2, 3))
    anywhere = (tensors @ tensors.mT).square().sum((1, 2))
    scores = _standardise(torch.column_stack([anywhere, by_gate]) ** (1 / 6))
    ranks = torch.arange(scores.shape[1], device=scores.device).clamp(min=1)
    return (scores.clamp(min=0).square() / 2 - 2 * ranks.log()).amax(1)


def _magnitudes(columns: Tensor) -> Tensor:
    magnitudes = columns.abs()
    magnitudes -= magnitudes.mean(0)
    # Down the columns, torch's own ``std`` is many times slower.
    spread = (magnitudes.square().sum(0) / (len(magnitudes) - 1)).sqrt()
    return magnitudes.div_(spread.clamp(min=0.3))


def _standardise(statistics: Tensor) -> Tensor:
    return (statistics - statistics.mean(0)) / statistics.std(0).clamp(min=1e-3)
