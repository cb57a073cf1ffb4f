"""Progressive validation: each stage's rows are scored by a model of the stages before it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from tidegauge.detectors.classifier.model import MIN_SPREAD, Classifier
from tidegauge.detectors.classifier.network import Trainer
from tidegauge.detectors.classifier.shrinkage import RunningSums, shrink
from tidegauge.detectors.design import Design, Float32Array, Floats, Mask

_MIN_NETWORK_GAP = 0.05
_NETWORK_NULL_ODDS = 0.5


@dataclass(frozen=True, eq=False)
class HeldOutStage:
    """One stage's bins and their rows, as seen by a classifier that has not trained on them."""

    design: Design
    logits: Float32Array
    hidden: Float32Array

    def compare(self, values: Float32Array) -> Floats:
        """The scaled difference between the windows' means of ``values``, in each permutation."""
        # Taking one row from all makes constant values tie exactly.
        sums = np.add.reduceat(values - values[0], self.design.offsets[:-1], dtype=np.float64)
        return self.design.contrasts() @ sums


def classify_windows(
    classifier: Classifier, trainer: Trainer, design: Design, stages: int, *, hidden: bool
) -> Iterator[HeldOutStage]:
    """Merge the folds into stages, and train before scoring each but the first."""
    network, wide = classifier.network, classifier.wide
    stage = design.fold * stages // design.folds
    row_stages, labels = stage[design.row_bins], design.current[design.row_bins]

    def work(scaled: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
        """Both paths' raw scores and any hidden features, and the sums of the wide features."""
        features = network.hidden(scaled)
        # Across two classes, softmax is several times faster down the columns.
        network_score = classifier.log_ratio(network.head(features).T.contiguous().softmax(0).T)
        wide_score, sums = torch.zeros_like(network_score), network_score.new_zeros(len(sizes))
        if wide is not None:
            wide_score, sums = wide.measure(scaled, sizes)
        return torch.column_stack([network_score, wide_score, *[features] * hidden]), sums

    def score(part: Design) -> Tensor:
        """A stage's values. Its sums may fill gigabytes, so they are counted and let go here."""
        values, sums = trainer.map_chunks(work, part)
        if wide is not None:
            wide_sums.add(sums, part)
        return values

    if wide is not None:
        network_sums, wide_sums = RunningSums(wide.weights[0, :1, :1]), RunningSums(wide.weights)
        score(_bins_of(design, stage == 0))
    for k in range(1, stages):
        trainer.train(design.rows[row_stages < k], labels[row_stages < k])
        if wide is not None:
            error, wide_gap = wide_sums.error, wide.fit(wide_sums)
        part = _bins_of(design, stage == k)
        values = score(part)
        paths = values[:, :2].contiguous()
        if wide is not None:
            network_gap = _network_gap(network_sums, paths[:, 0], part, error)
            classifier.blend(paths, torch.stack([network_gap, wide_gap]))
        logits = classifier.logits(paths)
        yield HeldOutStage(part, logits.cpu().numpy(), values[:, 2:].cpu().numpy())


def _bins_of(design: Design, chosen: Mask) -> Design:
    """The design of the chosen bins alone, none of which may be empty."""
    part = design.subset(chosen[design.row_bins])
    return replace(
        part,
        offsets=np.unique(part.offsets),
        current=design.current[chosen],
        fold=design.fold[chosen],
        permutations=design.permutations[:, chosen],
    )


def _network_gap(running: RunningSums, scores: Tensor, stage: Design, error: float) -> Tensor:
    """The network's expected gap, from the earlier stages. This one is then added to them."""
    spread = scores.std(correction=0)
    effect = shrink(running.zscores().clamp(min=0), scores.new_full((1,), _NETWORK_NULL_ODDS))
    gap = (effect[0, 0] * running.error + _MIN_NETWORK_GAP * error) * spread
    standard = (scores - scores.mean()) / spread.clamp(min=MIN_SPREAD)
    running.add((part.sum() for part in standard.split(stage.counts.tolist())), stage)
    return gap
