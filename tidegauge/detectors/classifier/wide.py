"""The classifier's wide path: first- and second-order features under a closed-form head.

A network needs many rows to find the one pair of columns that changed. This path tries every
pair, and an empirical-Bayes prior decides how few of them to believe.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from tidegauge.detectors.classifier.compiled import measure_wide
from tidegauge.detectors.classifier.shrinkage import RunningSums, shrink
from tidegauge.detectors.training import runs_compiled

BLOCK = 64
VIEWS = 2
_RIDGE = 0.02
_CLIP = 4.0
_NULL_ODDS = ((1.0, 3.0), (4.0, 8.0))  # against a change in each view: columns, pairs


def feature_sums(factors: Tensor, sizes: list[int]) -> Tensor:
    """Each run of rows' sum of the factors and of their products, laid out like the weights."""
    views, _, columns = factors.shape
    sums = factors.new_empty(len(sizes), views, columns, columns)
    for run, out in zip(factors.split(sizes, 1), sums, strict=True):
        torch.bmm(run.mT, run, out=out)
        torch.sum(run, 1, out=out.diagonal(dim1=1, dim2=2))
    return sums.triu_()


def weigh(weights: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Weigh each of ``left`` by the diagonal, and its products with ``right`` by the part above."""
    singles = weights.diagonal(dim1=1, dim2=2)[:, None]
    return (torch.baddbmm(singles, right, weights.triu(1).mT) * left).sum(2).sum(0)


class WidePath(nn.Module):
    """A weighted sum of whitened columns and of their pairwise products, in two views.

    The views are the values (means and correlations) and their magnitudes (spreads and joint
    tails). Columns are whitened and paired within blocks, so the cost is linear in their number.
    """

    centre: Tensor
    whitener: Tensor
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
        magnitudes = self._whiten(sample).abs()
        self.register_buffer("typical", magnitudes.mean(1, keepdim=True))
        self.register_buffer("spread", magnitudes.std(1, keepdim=True).clamp(min=0.5))
        self.register_buffer("weights", sample.new_zeros(VIEWS * self.blocks, size, size))

    def _split(self, rows: Tensor) -> Tensor:
        padded = nn.functional.pad(rows.flatten(1) - self.centre, (0, self.padding))
        return padded.unflatten(1, (self.blocks, -1)).transpose(0, 1)

    def _whiten(self, rows: Tensor) -> Tensor:
        return torch.bmm(self._split(rows), self.whitener).clamp(-_CLIP, _CLIP)

    def expand(self, rows: Tensor) -> Tensor:
        """The rows' factors, as views x rows x columns."""
        white = self._whiten(rows)
        return torch.cat([white, (white.abs() - self.typical) / self.spread])

    def score(self, factors: Tensor) -> Tensor:
        return weigh(self.weights, factors, factors)

    def forward(self, rows: Tensor) -> Tensor:
        return self.measure(rows, [rows.shape[0]], summed=False)[0]

    def measure(
        self, rows: Tensor, sizes: list[int], *, scored: bool = True, summed: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Each row's score, and the ``feature_sums`` of each run of rows.

        What is not asked for is zeros, one a row or a run.
        """
        scores = rows.new_zeros(rows.shape[0])
        sums = rows.new_zeros(len(sizes), *self.weights.shape if summed else ())
        if not runs_compiled(rows):
            factors = self.expand(rows)
            scores = self.score(factors) if scored else scores
            return scores, feature_sums(factors, sizes) if summed else sums
        whitening = self.centre, self.whitener, self.typical[:, 0], self.spread[:, 0]
        weights = self.weights.diagonal(dim1=1, dim2=2), self.weights.triu(1)
        measure_wide(
            rows.flatten(1).contiguous().numpy(),
            np.array(sizes),
            (*(each.contiguous().numpy() for each in whitening), _CLIP),
            tuple(each.contiguous().numpy() for each in weights),
            scores.numpy()[: len(rows) * scored],
            sums.numpy() if summed else np.empty((0, 0, 0, 0), np.float32),
        )
        return scores, sums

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
