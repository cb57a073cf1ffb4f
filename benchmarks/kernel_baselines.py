"""The fast MMD tests that the Compress Then Test paper beats. Each takes samples of one size.

Their null distribution is the normal limit of a mean of independent terms, so they spend no time
on permutations.
"""

import math

import numpy as np
import torch

from tidegauge.detectors.kernel.gaussian import neg_exp, squared_distances

_VALUES_AT_ONCE = 2**18


def block_mmd(x: torch.Tensor, y: torch.Tensor, *, size: int, bandwidth: float) -> float:
    """The p-value from unbiased squared MMDs within blocks (Zaremba et al. 2013)."""
    xs, ys = (rows[: len(x) // size * size].view(-1, size, x.shape[1]) for rows in (x, y))
    batch, terms = max(_VALUES_AT_ONCE // size**2, 1), []
    for a, b in zip(xs.split(batch), ys.split(batch), strict=True):
        xx, yy, xy = (
            neg_exp(squared_distances(*p), bandwidth**-2) for p in [(a, a), (b, b), (a, b)]
        )
        h = xx.add_(yy).sub_(xy, alpha=2)
        terms.append(h.sum((1, 2)) - h.diagonal(dim1=1, dim2=2).sum(1))
    return _normal_pvalue(torch.cat(terms))


def incomplete_mmd(x: torch.Tensor, y: torch.Tensor, *, lags: int, bandwidth: float) -> float:
    """The p-value from pairing each row with the next ``lags`` (Yamada et al. 2019)."""

    def k(a: torch.Tensor, b: torch.Tensor, lag: int) -> torch.Tensor:
        return neg_exp((a[lag:] - b[:-lag]).square_().sum(1), bandwidth**-2)

    terms = [k(x, x, i) + k(y, y, i) - k(x, y, i) - k(y, x, i) for i in range(1, lags + 1)]
    return _normal_pvalue(torch.cat(terms))


def _normal_pvalue(terms: torch.Tensor) -> float:
    score = float(terms.mean() / terms.std()) * np.sqrt(len(terms))
    return math.erfc(score / math.sqrt(2)) / 2
