"""The classifier's wide path: first- and second-order features under a closed-form head.

A network needs many rows to find the one pair of columns that changed. This path tries every
pair, and an empirical-Bayes prior decides how few of them to believe.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from tidegauge.detectors.classifier.shrinkage import RunningSums, shrink

BLOCK = 64
VIEWS = 3
_RIDGE = 0.02
_CLIP = 4.0
_NULL_ODDS = ((1.0, 3.0, 10.0), (4.0, 8.0, 8.0))  # against a change in each view: columns, pairs


@dataclass(frozen=True, eq=False)
class Factors:
    """Rows' factors, views x rows x columns. Features are ``left`` and ``left`` times ``right``."""

    left: Tensor
    right: Tensor

    def sums(self, sizes: list[int]) -> Tensor:
        """Each run of rows' sum of the features, laid out like ``WidePath.weights``."""
        views, _, columns = self.left.shape
        sums = self.left.new_empty(len(sizes), views, columns, columns)
        runs = zip(self.left.split(sizes, 1), self.right.split(sizes, 1), sums, strict=True)
        for left, right, out in runs:
            torch.bmm(left.mT, right, out=out)
            torch.sum(left, 1, out=out.diagonal(dim1=1, dim2=2))
        return sums


class WidePath(nn.Module):
    """A weighted sum of whitened columns and of their pairwise products, in three views.

    The views are the values (means and correlations), their magnitudes (spreads and joint tails),
    and the values times the leading principal component (correlations that differ from one end of
    the data to the other). Columns are whitened and paired within blocks, so the
    cost is linear in their number.
    """

    centre: Tensor
    whitener: Tensor
    leading: Tensor
    typical: Tensor
    spread: Tensor
    weights: Tensor

    def __init__(self, sample: Tensor, block: int) -> None:
        """Fit the whitening to rows whose windows are unknown."""
        super().__init__()
        columns = sample[0].numel()
        self.blocks = math.ceil(columns / block)
        size = math.ceil(columns / self.blocks)
        self.padding = self.blocks * size - columns
        self.register_buffer("centre", sample.flatten(1).mean(0))
        blocks = self._split(sample)
        values, vectors = torch.linalg.eigh((blocks.mT @ blocks).double() / len(sample))
        whitener = vectors * (values[:, None] + _RIDGE).rsqrt() @ vectors.mT
        self.register_buffer("whitener", whitener.float())
        self.register_buffer("leading", vectors[:, :, -1:].float())
        magnitudes = self._whiten(sample).abs()
        self.register_buffer("typical", magnitudes.mean(1, keepdim=True))
        self.register_buffer("spread", magnitudes.std(1, keepdim=True).clamp(min=0.5))
        self.register_buffer("weights", sample.new_zeros(VIEWS * self.blocks, size, size))

    def _split(self, rows: Tensor) -> Tensor:
        padded = nn.functional.pad(rows.flatten(1) - self.centre, (0, self.padding))
        return padded.unflatten(1, (self.blocks, -1)).transpose(0, 1)

    def _whiten(self, rows: Tensor) -> Tensor:
        return torch.bmm(self._split(rows), self.whitener).clamp(-_CLIP, _CLIP)

    def expand(self, rows: Tensor) -> Factors:
        white = self._whiten(rows)
        magnitudes = (white.abs() - self.typical) / self.spread
        gate = (1.5 * torch.bmm(white, self.leading)).clamp(-1.2, 1.2)  # variance near 1
        return Factors(
            torch.cat([white, magnitudes, white * gate]), torch.cat([white, magnitudes, white])
        )

    def score(self, factors: Factors) -> Tensor:
        """Weigh each column by the diagonal of ``weights``, and each pair by the part above."""
        singles = self.weights.diagonal(dim1=1, dim2=2)[:, None]
        partners = torch.baddbmm(singles, factors.right, self.weights.triu(1).mT)
        return (partners * factors.left).sum(2).sum(0)

    def forward(self, rows: Tensor) -> Tensor:
        return self.score(self.expand(rows))

    def fit(self, running: RunningSums) -> Tensor:
        """Set the weights, and return the difference of mean scores that they should yield."""
        zscores, variance = running.zscores(), running.variance()
        size = zscores.shape[1]
        odds = zscores.new_tensor(_NULL_ODDS).repeat_interleave(self.blocks, 1) * self.blocks
        effects = shrink(zscores.diagonal(dim1=1, dim2=2), odds[0]).diag_embed()
        if size > 1:
            i, j = torch.triu_indices(size, size, 1, device=zscores.device)
            effects[:, i, j] = shrink(zscores[:, i, j], odds[1])
        self.weights = effects * variance.rsqrt()
        return effects.square().sum() * running.error
