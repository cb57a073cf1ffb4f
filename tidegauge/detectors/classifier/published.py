"""SSL-C2ST-M as its authors ran it on tables, to compare with the paper."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tidegauge.detectors.contract import PERMUTATIONS, Detector
from tidegauge.detectors.design import Design
from tidegauge.detectors.evidence import Evidence, details_of
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.threads import repeatable
from tidegauge.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor, nn

_MAX_ROWS = 100_000


@dataclass(frozen=True, kw_only=True)
class PublishedSSLC2STM(Detector):
    """Algorithm 1 and appendix C.3.1 of the SSL-C2ST paper, with its authors' settings for HDGM.

    A plain autoencoder is fitted to the pooled rows and frozen. A head on it is trained on half
    of them, and the statistic is the absolute difference of mean outputs in the other half. The
    one addition is that columns are scaled first, which HDGM does not need.

    Attributes
    ----------
    width
        Size of every hidden layer and of the representation.
    pretraining_epochs, epochs
        Passes over the pooled rows in batches of 512, then over the training half in 1,024s.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> PublishedSSLC2STM(pretraining_epochs=50, epochs=50).test(x, y + 1).pvalue
    0.001
    """

    width: int = 30
    pretraining_epochs: int = 2000
    epochs: int = 1000
    learning_rate: float = 0.002
    bins: int = 256
    permutations: int = PERMUTATIONS
    folds = 2

    @repeatable()
    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        """Pretrain, train and test. Half of the units must be enough to test on."""
        from torch import nn

        from tidegauge.detectors.pretraining.autoencoder import Scaler
        from tidegauge.detectors.training import Linear

        if design.folds == 1 or len(design.rows) > _MAX_ROWS:
            raise InputError(
                f"published_ssl_c2st_m takes up to {_MAX_ROWS:,} rows, and units that are "
                "enough to split in half, which a few periods are not; use ssl_c2st_m or ctt"
            )
        rows = pooled[torch.as_tensor(design.rows, device=pooled.device)].flatten(1)
        rows = Scaler(rows, rng)(rows)
        held_out = design.fold * 2 >= design.folds
        training = torch.as_tensor(~held_out[design.row_bins], device=pooled.device)
        labels = torch.as_tensor(design.current[design.row_bins], device=pooled.device).long()

        sizes = [rows.shape[1], *[self.width] * 4]
        encoder, decoder = _layers(sizes, rng), _layers(sizes[::-1], rng)
        autoencoder = nn.Sequential(encoder, decoder).to(pooled.device)
        self._fit(
            autoencoder, nn.functional.mse_loss, rows, rows, self.pretraining_epochs, 512, rng
        )

        encoded = encoder(rows)
        head = nn.Sequential(_layers(sizes[1:], rng), Linear(self.width, 2))
        for parameter in head[1].parameters():  # The authors start the last layer this wide.
            parameter.copy_(torch.from_numpy(rng.standard_normal(parameter.shape)))
        taught = encoded[training], labels[training]
        self._fit(
            head.to(pooled.device), nn.functional.cross_entropy, *taught, self.epochs, 1024, rng
        )

        outputs = head(encoded).softmax(1)[:, 1].cpu().numpy()
        centred = (outputs - np.median(outputs)).round(6)  # Equal rows may differ by rounding.
        sums = np.bincount(design.row_bins, centred)
        differences = design.contrasts(design.counts * held_out) @ sums
        return Evidence.from_statistics(np.abs(differences), details=details_of(design, pooled))

    def _fit(
        self,
        network: nn.Module,
        loss: Callable[[Tensor, Tensor], Tensor],
        inputs: Tensor,
        targets: Tensor,
        epochs: int,
        batch_size: int,
        rng: np.random.Generator,
    ) -> None:
        from tidegauge.detectors.training import Adam

        adam = Adam(network.parameters(), rate=self.learning_rate, beta2=0.999)
        for _ in range(epochs):
            order = torch.as_tensor(rng.permutation(len(inputs)), device=inputs.device)
            adam.minimise(lambda b: loss(network(inputs[b]), targets[b]), order.split(batch_size))


def _layers(sizes: list[int], rng: np.random.Generator) -> nn.Module:
    """Dense layers with softplus between them, initialised as torch does by default."""
    from torch import nn

    from tidegauge.detectors.training import Linear

    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [nn.Softplus(), Linear(inputs, outputs)]
        for parameter in layers[-1].parameters():
            drawn = rng.uniform(-1, 1, parameter.shape) / math.sqrt(inputs)
            parameter.copy_(torch.from_numpy(drawn))
    return nn.Sequential(*layers[1:])
