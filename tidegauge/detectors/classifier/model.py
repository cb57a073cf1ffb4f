"""The classifier that a test hands back: the network and the wide path, blended."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tidegauge.detectors.classifier.network import Trainer
from tidegauge.detectors.classifier.wide import WidePath
from tidegauge.detectors.design import Design, Floats
from tidegauge.detectors.training import sample_rows

MIN_SPREAD = 1e-4
"""Raw scores that vary by less than this differ only by rounding."""

_WHITENING_ROWS = 4096
_MAX_OVERLAP = 0.8
_MIN_WITHIN = 0.25


@dataclass(frozen=True, eq=False)
class HeldOutResult:
    """The statistic of every permutation, and each pooled row's held-out logit (NaN if none)."""

    statistics: Floats
    logits: NDArray[np.float32]


class Classifier(nn.Module):
    """Gives each row a score in [0, 1]: higher is more like the current window, 0.5 is neither.

    The network's classes are the design's bins if it has a single fold, else the two windows.
    ``block`` is the wide path's, which 0 leaves out.
    """

    shares: Tensor
    mix: Tensor
    bias: Tensor

    def __init__(self, trainer: Trainer, design: Design, *, block: int) -> None:
        super().__init__()
        self.scaler, self.network = trainer.scaler, trainer.network
        self.wide: WidePath | None = None
        if block:
            sample = sample_rows(trainer.pooled, _WHITENING_ROWS, trainer.rng)
            self.wide = WidePath(self.scaler(sample), block)
        rows = design.counts[:, None] * np.eye(2)[design.current.astype(int)]
        self.current_share = float(rows[:, 1].sum() / rows.sum())
        shares = rows / rows.sum(0) if design.folds == 1 else np.eye(2)
        self.register_buffer("shares", torch.from_numpy(shares).float())
        self.register_buffer("mix", torch.tensor([1.0, 0.0]))
        self.register_buffer("bias", torch.zeros(()))
        self.to(trainer.pooled.device)

    def forward(self, rows: Tensor) -> Tensor:
        scaled = self.scaler(rows)
        deep = self.log_ratio(self.network(scaled).softmax(1))
        broad = torch.zeros_like(deep) if self.wide is None else self.wide(scaled)
        return self.logits(torch.stack([deep, broad], 1)).sigmoid()

    def log_ratio(self, probabilities: Tensor) -> Tensor:
        """The network's log likelihood ratio of current to reference."""
        likelihoods = (probabilities @ self.shares + 1e-30).log()
        return likelihoods[:, 1] - likelihoods[:, 0]

    def logits(self, paths: Tensor) -> Tensor:
        """Blend rows x 2 raw scores, the network's and the wide path's."""
        return (paths * self.mix).sum(1) + self.bias

    def blend(self, paths: Tensor, gaps: Tensor) -> None:
        """Weigh the paths by a linear discriminant, from unlabelled rows and expected gaps.

        A gap is the current window's mean score less the reference's.
        """
        share, mean = self.current_share, paths.mean(0)
        spread = torch.maximum(paths.std(0, correction=0), gaps * (share * (1 - share)) ** 0.5)
        spread = spread.clamp(min=MIN_SPREAD)
        overlap = ((paths - mean) / spread).prod(1).mean().clamp(0, _MAX_OVERLAP)
        gaps = gaps / spread
        mix = (gaps - overlap * gaps.flip(0)).clamp(min=0) / (1 - overlap**2)
        within = 1 - share * (1 - share) * (mix @ gaps)
        mix = mix / within.clamp(min=_MIN_WITHIN)
        self.mix = mix / spread
        self.bias = -mix @ (mean / spread + gaps * (0.5 - share))
