"""Tests on the kernel between every two rows: complete MMD, and MMD-FUSE."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tidegauge.detectors.checks import check_rows
from tidegauge.detectors.contract import PERMUTATIONS, Detector
from tidegauge.detectors.design import Design
from tidegauge.detectors.evidence import Evidence, details_of
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.threads import borrowed_threads

if TYPE_CHECKING:
    from torch import Tensor

_SPREAD_ROWS = 512
_FUSED_BANDWIDTHS = 10


@dataclass(frozen=True, kw_only=True)
class MMD(Detector):
    """The complete Gaussian-kernel MMD test (Gretton et al. 2012): quadratic time, linear memory.

    The statistic is nm / (n + m) times the square of the paper's biased estimate MMD_b, which
    follows its Definition 2. The settings are as for ``CTT``.

    Examples
    --------
    >>> reference, current = np.random.default_rng(0).normal(size=(2, 500, 5))
    >>> MMD().test(reference, current + 0.3).pvalue
    0.001
    """

    bins: int = 256
    bandwidth: float | None = None
    permutations: int = PERMUTATIONS

    @borrowed_threads()
    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        from tidegauge.detectors.kernel.gaussian import Gaussian
        from tidegauge.detectors.kernel.gram import Coreset, gaussian_gram, statistics

        check_rows("mmd", design, max_rows=4_000_000)
        pooled = pooled.flatten(1).contiguous()
        kernel = Gaussian.fit(pooled, design, rng, self.bandwidth)
        gram = gaussian_gram(pooled, Coreset.whole(pooled, design, rng), kernel)
        details = details_of(design, pooled) | {"bandwidth": kernel.bandwidth}
        return Evidence.from_statistics(statistics(gram, design)[0], details=details)


@dataclass(frozen=True, kw_only=True)
class MMDFuse(Detector):
    """MMD-FUSE (Biggs, Schrab and Gretton 2023): a soft maximum over twenty kernels.

    Gaussian and Laplace kernels each take ten bandwidths, from half the 5% to twice the 95%
    quantile of the pooled distances. No rows are set aside to choose among them. The settings are
    as for ``CTT``.

    The statistic follows the paper's normalised FUSE-N (arXiv:2306.08777): the log of the mean over
    kernels of exp(nm / (n + m) MMD^2 / s), where s is the root mean square of the kernel between
    different rows, and MMD^2 has its bias taken off.

    Examples
    --------
    >>> reference, current = np.random.default_rng(0).normal(size=(2, 300, 5))
    >>> MMDFuse().test(reference, current * 1.4).pvalue
    0.001
    """

    bins: int = 256
    permutations: int = PERMUTATIONS

    @borrowed_threads()
    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        from tidegauge.detectors.kernel.gaussian import (
            Gaussian,
            neg_exp,
            sample_distances,
            squared_distances,
        )
        from tidegauge.detectors.kernel.gram import Coreset, blocked_gram, statistics

        check_rows("mmd_fuse", design, max_rows=400_000)
        pooled = pooled.flatten(1).contiguous()
        base = Gaussian.fit(pooled, design, rng)
        gaussian = base.stretch * _bandwidths(sample_distances(pooled, design, rng=rng))
        laplace = base.stretch * _bandwidths(sample_distances(pooled, design, norm=1, rng=rng))

        def kernels(x: Tensor, y: Tensor) -> Iterator[Tensor]:
            families = (squared_distances(x, y), 2 * gaussian**2), (torch.cdist(x, y, 1), laplace)
            for distances, scales in families:
                for scale in scales:
                    yield neg_exp(distances, 1 / scale)

        coreset = Coreset.whole(pooled, design, rng)
        points = base.transform(pooled[coreset.rows])
        gram = blocked_gram(points, coreset, kernels)
        # The pairs of a row with itself add this much on average, whatever the permutation.
        bias = 1 - gram.sum((1, 2)).cpu().numpy() / len(points) ** 2
        some = points[torch.as_tensor(rng.permutation(len(points))[:_SPREAD_ROWS])]
        squares = torch.stack([k.fill_diagonal_(0).square_().sum() for k in kernels(some, some)])
        spread = np.sqrt(squares.cpu().numpy() / (len(some) * (len(some) - 1)))
        scores = (statistics(gram, design) - bias[:, None]) / spread[:, None]
        best = int(scores[:, 0].argmax())
        details = details_of(design, pooled) | {
            "best_kernel": "gaussian" if best < len(gaussian) else "laplace",
            "best_bandwidth": float(np.append(gaussian, laplace)[best] / base.stretch),
        }
        fused = np.logaddexp.reduce(scores) - np.log(len(scores))
        return Evidence.from_statistics(fused, details=details)


def _bandwidths(distances: np.ndarray) -> np.ndarray:
    low, high = np.quantile(distances, [0.05, 0.95])
    return np.linspace(low / 2, 2 * high, _FUSED_BANDWIDTHS)
