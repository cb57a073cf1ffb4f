"""MMD-D (Liu et al. 2020): the MMD test with a deep kernel learned on half of the rows.

Liu, Xu, Lu, Zhang, Gretton and Sutherland (2020), "Learning Deep Kernels for Non-Parametric
Two-Sample Tests", arXiv:2002.09116.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tidegauge.detectors.checks import check_rows, check_settings
from tidegauge.detectors.contract import PERMUTATIONS, Detector
from tidegauge.detectors.design import Design, Integers
from tidegauge.detectors.evidence import Evidence, details_of
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.threads import borrowed_threads
from tidegauge.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from tidegauge.detectors.kernel.deep_kernel import DeepKernel

_MIN_VARIANCE = 1e-8
_WEIGHT_DECAY = 3.0


@dataclass(frozen=True, kw_only=True)
class MMDD(Detector):
    """The MMD test with k = ((1 - eps) gauss(phi(x), phi(y)) + eps) gauss(x, y).

    The network phi, eps and both bandwidths are trained on the even folds to maximise the squared
    MMD over its standard deviation. The odd folds are tested, in quadratic time.

    Parameters
    ----------
    steps, batch_size, learning_rate
        Adam's steps, the rows of each window in one, and its rate.
    width
        Of each of the network's three layers.
    bins, permutations
        As for ``CTT``.

    Examples
    --------
    >>> reference, current = np.random.default_rng(0).normal(size=(2, 300, 5))
    >>> MMDD().test(reference, current + 1).pvalue
    0.001
    """

    steps: int = 200
    batch_size: int = 128
    learning_rate: float = 0.01
    width: int = 32
    bins: int = 256
    permutations: int = PERMUTATIONS
    folds = 2

    def __post_init__(self) -> None:
        check_settings(self, max_rate=0.1, batch_size=(2, 4096))

    @borrowed_threads()
    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        from tidegauge.detectors.kernel.deep_kernel import DeepKernel
        from tidegauge.detectors.kernel.gaussian import Gaussian
        from tidegauge.detectors.kernel.gram import Coreset, statistics
        from tidegauge.detectors.pretraining.autoencoder import Scaler

        if design.folds == 1:
            raise InputError(
                "mmd_d trains on some units and tests on others, and these are too few to split; "
                "use ctt, low_rank_ctt, aggregated_ctt, mmd, mmd_fuse or ssl_c2st_m"
            )
        check_rows("mmd_d", design, max_rows=1_000_000)
        pooled = pooled.flatten(1)
        scaled = Scaler(pooled, rng)(pooled)
        kernel = DeepKernel(pooled.shape[1], self.width, rng).to(pooled.device)
        transformed = Gaussian.fit(scaled, design, rng).transform(scaled)
        odd, current = (design.fold % 2 == 1)[design.row_bins], design.current[design.row_bins]
        windows = [design.rows[~odd & ~current], design.rows[~odd & current]]
        self._train(kernel, transformed, windows, rng)

        tested = design.subset(odd)
        gram = kernel.gram(kernel(transformed), Coreset.whole(pooled, tested, rng))
        details = details_of(design, pooled) | {"held_out_rows": len(tested.rows)}
        return Evidence.from_statistics(statistics(gram, tested)[0], details=details)

    def _train(
        self, kernel: DeepKernel, rows: Tensor, windows: list[Integers], rng: np.random.Generator
    ) -> None:
        from tidegauge.detectors.training import Adam

        size = min(self.batch_size, *map(len, windows))
        if size < 2:
            return
        batches = [
            np.concatenate([rng.choice(window, size, replace=False) for window in windows])
            for _ in range(self.steps)
        ]
        others = 1 - torch.eye(size, device=rows.device)

        def loss(batch: Tensor) -> Tensor:
            """Minus equation 4 of the paper, with the variance of equation 5."""
            points = kernel(rows[batch])
            k = kernel.matrix(points, points).view(2, size, 2, size)
            h = (k[0, :, 0] + k[1, :, 1] - k[0, :, 1] - k[1, :, 0]) * others
            means = h.sum(1) / (size - 1)
            return -means.mean() / (4 * means.var() + _MIN_VARIANCE).sqrt()

        optimiser = Adam(kernel.parameters(), rate=self.learning_rate, decay=_WEIGHT_DECAY)
        optimiser.minimise(loss, torch.as_tensor(np.array(batches), device=rows.device))
