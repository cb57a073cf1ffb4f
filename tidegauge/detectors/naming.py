"""Testing a few periods: the network names each row's bin, so it uses no window label.

A classifier of windows would learn the periods themselves, and there are too few to hold some
out. One that names bins serves every arrangement alike, which keeps the p-value exact.
"""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tidegauge.detectors.design import Design, Floats
from tidegauge.detectors.network import Trainer
from tidegauge.detectors.training import chunk_rows

Measure = Literal["accuracy", "outputs", "hidden"]


class BinClassifier(nn.Module):
    """Gives each row a score in [0, 1]: higher is more like the current window, 0.5 is neither."""

    shares: Tensor

    def __init__(self, scaler: nn.Module, network: nn.Module, design: Design) -> None:
        super().__init__()
        self.scaler, self.network = scaler, network
        rows = design.counts[:, None] * np.stack([~design.current, design.current], 1)
        self.register_buffer("shares", torch.from_numpy(rows / rows.sum(0)).float())

    def score(self, probabilities: Tensor) -> Tensor:
        likelihoods = probabilities @ self.shares
        return likelihoods[:, 1] / likelihoods.sum(1)

    def forward(self, rows: Tensor) -> Tensor:
        return self.score(self.network(self.scaler(rows)).softmax(1))


def name_bins(
    trainer: Trainer, design: Design, *, stages: int, measure: Measure
) -> tuple[Floats, BinClassifier, NDArray[np.float32]]:
    """The statistic of every arrangement, the classifier, and held-out scores (NaN if none).

    Each bin's rows are dealt into stages, and each stage is scored before it is learned from.
    """
    pooled, network, bins = trainer.pooled, trainer.network, design.row_bins
    classifier = BinClassifier(trainer.scaler, network, design).to(pooled.device)
    stage = (np.arange(len(bins)) + trainer.rng.integers(stages, size=design.bins)[bins]) % stages
    stage = np.unique(stage, return_inverse=True)[1]
    scores = np.full(len(pooled), np.nan, dtype=np.float32)
    sums = np.zeros((design.bins, network.head.in_features if measure == "hidden" else design.bins))
    step = chunk_rows(pooled)
    for k in range(1, stage.max() + 1):
        trainer.train(design.rows[stage < k], bins[stage < k])
        held = np.flatnonzero(stage == k)
        for chunk in np.split(held, range(step, len(held), step)):
            index = torch.as_tensor(design.rows[chunk], device=pooled.device)
            values = network.hidden(trainer.scaler(pooled.index_select(0, index)))
            probabilities = network.head(values).softmax(1)
            scores[design.rows[chunk]] = classifier.score(probabilities).cpu().numpy()
            if measure == "outputs":
                values = probabilities
            elif measure == "accuracy":
                values = (probabilities == probabilities.amax(1, keepdim=True)).float()
            present, starts = np.unique(bins[chunk], return_index=True)
            sums[present] += np.add.reduceat((values - values.mean(0)).cpu().numpy(), starts)
    differences = design.contrasts(np.bincount(bins[stage > 0], minlength=design.bins)) @ sums
    weights = differences if measure == "hidden" else design.contrasts() * design.counts
    return (differences * weights).sum(1), classifier, scores
