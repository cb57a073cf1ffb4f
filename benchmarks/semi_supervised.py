"""The losing baselines of the SSL-C2ST paper's Table 1: C2ST with a semi-supervised loss added.

Half the rows train with their labels, all rows feed the added loss, and the other half is tested
by accuracy. The paper names each family but gives no settings, so these are textbook forms.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tidegauge.detectors import Autoencoder, Detector, Evidence, FineTuning, Pretraining
from tidegauge.detectors.classifier.network import Network
from tidegauge.detectors.design import Design
from tidegauge.detectors.threads import repeatable
from tidegauge.detectors.training import Adam

Noise = Callable[[Tensor, float], Tensor]
Penalty = Callable[[Network, nn.Module, Tensor, Noise], Tensor]

SCHEDULE = FineTuning(steps=600, learning_rate=0.005, weight_decay=0)


def consistency(network: Network, decoder: nn.Module, rows: Tensor, noise: Noise) -> Tensor:
    """CR: a little noise should not change the prediction."""
    return functional.mse_loss(
        network(noise(rows, 0.1)).softmax(1), network(rows).detach().softmax(1)
    )


def pseudo_labels(network: Network, decoder: nn.Module, rows: Tensor, noise: Noise) -> Tensor:
    """PL: confident predictions become labels."""
    logits = network(rows)
    return _confident_loss(logits, logits)


def generative(network: Network, decoder: nn.Module, rows: Tensor, noise: Noise) -> Tensor:
    """GM: the encoder also serves a variational autoencoder with a fixed posterior variance."""
    code = network.encoder(rows)
    return functional.mse_loss(decoder(noise(code, 0.1)), rows) + 0.01 * code.square().mean()


def hybrid(network: Network, decoder: nn.Module, rows: Tensor, noise: Noise) -> Tensor:
    """HB: confident predictions under weak noise label the rows under strong noise (FixMatch)."""
    return _confident_loss(network(noise(rows, 0.2)), network(noise(rows, 0.02)))


def _confident_loss(logits: Tensor, teacher: Tensor) -> Tensor:
    confidence, labels = teacher.detach().softmax(1).max(1)
    losses = functional.cross_entropy(logits, labels, reduction="none")
    return (losses * (confidence > 0.95)).mean()


@dataclass(frozen=True, kw_only=True)
class SemiSupervisedC2ST(Detector):
    penalty: Penalty
    bins: int = 256
    permutations: int = 999

    @property
    def folds(self) -> int:
        return 2

    @repeatable()
    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        start = Autoencoder(pooled, width=Pretraining.width, rng=rng)
        network = Network(start, 2, rng).to(pooled.device)
        stream = torch.Generator(pooled.device).manual_seed(int(rng.integers(2**63)))
        scaled = start.scaler(pooled[design.rows])
        labels = torch.as_tensor(design.current[design.row_bins], device=pooled.device).long()

        def noise(rows: Tensor, size: float) -> Tensor:
            return rows + size * torch.randn(rows.shape, generator=stream, device=rows.device)

        def loss(batch: Tensor) -> Tensor:
            labelled, unlabelled = batch
            supervised = functional.cross_entropy(network(scaled[labelled]), labels[labelled])
            return supervised + self.penalty(network, start.decoder, scaled[unlabelled], noise)

        shape = (SCHEDULE.steps, SCHEDULE.batch_size)
        training = np.flatnonzero(design.fold[design.row_bins] == 0)
        batches = np.stack([rng.choice(training, shape), rng.choice(len(scaled), shape)], 1)
        decoding = start.decoder.parameters() if self.penalty is generative else ()
        adam = Adam([*network.parameters(), *decoding], rate=SCHEDULE.learning_rate)
        adam.minimise(loss, torch.as_tensor(batches, device=pooled.device))
        sums = np.bincount(design.row_bins, network(scaled).argmax(1).cpu().numpy())
        return Evidence.from_statistics(design.contrasts(design.counts * design.fold) @ sums)
