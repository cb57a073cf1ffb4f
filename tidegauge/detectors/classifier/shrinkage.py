"""Estimating many differences of means at once, when most or all of them are zero."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from tidegauge.detectors.design import Design


class RunningSums:
    """Running sums over bins, from which each feature's difference of means is standardised."""

    def __init__(self, like: Tensor) -> None:
        *self.sums, self.squares = like.new_zeros(3, *like.shape)
        self.rows, self.bins = [0, 0], 0

    def add(self, sums: Iterable[Tensor], design: Design) -> None:
        """Count the bins of a design, given each one's sum of each feature."""
        bins = zip(sums, design.counts.tolist(), design.current.tolist(), strict=True)
        for each, rows, current in bins:
            self.sums[current].add_(each)
            self.squares.addcmul_(each, each, value=1 / rows)
            self.rows[current] += rows
        self.bins += design.bins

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
