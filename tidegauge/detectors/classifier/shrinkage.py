"""Estimating many differences of means at once, when most or all of them are zero."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn


@dataclass
class RunningSums:
    """Running sums over bins, from which each feature's difference of means is standardised."""

    sums: list[Tensor]
    squares: Tensor
    rows: list[int]
    bins: int = 0

    @classmethod
    def like(cls, features: Tensor) -> Self:
        reference, current, squares = features.new_zeros(3, *features.shape)
        return cls(sums=[reference, current], squares=squares, rows=[0, 0])

    def add(self, sums: Tensor, rows: int, current: bool) -> None:
        """Count one bin, given its sum of each feature."""
        self.sums[current].add_(sums)
        self.squares.addcmul_(sums, sums, value=1 / rows)
        self.rows[current] += rows
        self.bins += 1

    @property
    def error(self) -> float:
        """Standard error of a difference of means, for rows of unit variance."""
        return math.sqrt(sum(1 / max(rows, 1) for rows in self.rows))

    def variance(self) -> Tensor:
        """A row's variance as seen between bins, which allows for rows that share a unit.

        Features are scaled to about 1. That floor keeps one rare row from passing for a signal.
        """
        spread = self.squares - (self.sums[0] + self.sums[1]).square() / max(sum(self.rows), 1)
        return (spread / max(self.bins - 1, 1)).clamp(min=1)

    def zscores(self) -> Tensor:
        if not all(self.rows):
            return torch.zeros_like(self.squares)
        difference = self.sums[1] / self.rows[1] - self.sums[0] / self.rows[0]
        return difference * self.variance().rsqrt() / self.error


def shrink(zscores: Tensor, null_odds: Tensor) -> Tensor:
    """Posterior means of the effects behind each row of z-scores.

    A row's effects are all zero, at the given odds. Otherwise a share of them is normal, and the
    result is averaged over a few such priors, from one strong effect to many faint ones.
    """
    size = zscores.shape[1]
    priors = [(1 / (size + 1), 12.0), (size**-0.5 / 2, 6.0), (0.999, 3.0), (0.999, size**-0.5)]
    share, variance = zscores.new_tensor(priors).T[:, :, None, None]
    kept = variance / (1 + variance)
    log_odds = share.logit() + (kept * zscores.square() - variance.log1p()) / 2
    evidence = (nn.functional.softplus(log_odds) + (-share).log1p()).sum(2, keepdim=True)
    null = (null_odds * len(priors)).log().view(1, -1, 1)
    belief = torch.cat([evidence, null]).softmax(0)[:-1]
    return (belief * kept * log_odds.sigmoid()).sum(0) * zscores
