"""Progressive validation: each stage's rows are scored by a model of the stages before it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tidegauge.detectors.classifier.model import MIN_SPREAD, Classifier
from tidegauge.detectors.classifier.network import Trainer
from tidegauge.detectors.classifier.shrinkage import RunningSums, shrink
from tidegauge.detectors.design import Design, Floats, Integers

_MIN_NETWORK_GAP = 0.05
_NETWORK_NULL_ODDS = 0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class HeldOutStage:
    """One stage's rows, bin after bin, as seen by a classifier that has not trained on them."""

    rows: Integers
    counts: Integers
    contrasts: Floats
    logits: NDArray[np.float32]
    hidden: NDArray[np.float32] | None

    def compare(self, values: NDArray[np.floating]) -> Floats:
        """The scaled difference between the windows' means of ``values``, in each permutation."""
        starts = np.cumsum(self.counts) - self.counts
        # Taking one row from all makes constant values tie exactly.
        return self.contrasts @ np.add.reduceat(values - values[0], starts, dtype=np.float64)


class ProgressiveValidation:
    """Progressive validation of a classifier over a design's folds."""

    def __init__(self, classifier: Classifier, trainer: Trainer, design: Design) -> None:
        self.classifier, self.trainer, self.design = classifier, trainer, design
        self.network_sums = RunningSums.like(trainer.pooled.new_zeros(1, 1))
        if classifier.wide is not None:
            self.wide_sums = RunningSums.like(classifier.wide.weights)

    def run(self, stages: int, *, hidden: bool) -> Iterator[HeldOutStage]:
        """Merge the folds into stages, and train before scoring each but the first."""
        design, wide = self.design, self.classifier.wide
        stage = design.fold * stages // design.folds
        row_stages, labels = stage[design.row_bins], design.current[design.row_bins]
        if wide is not None:
            self._score(np.flatnonzero(stage == 0), design.rows[row_stages == 0], hidden=False)
        for k in range(1, stages):
            bins, rows = np.flatnonzero(stage == k), design.rows[row_stages == k]
            self.trainer.train(design.rows[row_stages < k], labels[row_stages < k])
            if wide is None:
                paths, features = self._score(bins, rows, hidden=hidden)
            else:
                error, gap = self.wide_sums.error, wide.fit(self.wide_sums)
                paths, features = self._score(bins, rows, hidden=hidden)
                network_gap = self._network_gap(paths[:, 0], bins, error)
                self.classifier.blend(paths, torch.stack([network_gap, gap]))
            part = replace(
                design, current=design.current[bins], permutations=design.permutations[:, bins]
            )
            yield HeldOutStage(
                rows=rows,
                counts=design.counts[bins],
                contrasts=part.contrasts(design.counts[bins]),
                logits=self.classifier.logits(paths).cpu().numpy(),
                hidden=features.cpu().numpy() if hidden else None,
            )

    def _score(self, bins: Integers, rows: Integers, *, hidden: bool) -> tuple[Tensor, Tensor]:
        """Both paths' raw scores for a stage's rows, which are also added to ``wide_sums``."""
        network, wide = self.trainer.network, self.classifier.wide

        def work(scaled: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
            features = network.hidden(scaled)
            network_score = self.classifier.log_ratio(network.head(features).softmax(1))
            wide_score, sums = torch.zeros_like(network_score), network_score.new_zeros(len(sizes))
            if wide is not None:
                factors = wide.expand(scaled)
                wide_score, sums = wide.score(factors), factors.sums(sizes)
            return torch.column_stack([network_score, wide_score, *[features] * hidden]), sums

        values, sums = self.trainer.map_chunks(work, rows, self.design.counts[bins])
        if wide is not None:
            self._count(self.wide_sums, bins, sums)
        return values[:, :2].contiguous(), values[:, 2:]

    def _count(self, running: RunningSums, bins: Integers, sums: Iterable[Tensor]) -> None:
        for b, part in zip(bins, sums, strict=True):
            running.add(part, int(self.design.counts[b]), bool(self.design.current[b]))

    def _network_gap(self, scores: Tensor, bins: Integers, error: float) -> Tensor:
        """The network's expected gap, from the earlier stages. This one is then added to them."""
        running, spread = self.network_sums, scores.std(correction=0)
        effect = shrink(running.zscores().clamp(min=0), scores.new_full((1,), _NETWORK_NULL_ODDS))
        gap = (effect[0, 0] * running.error + _MIN_NETWORK_GAP * error) * spread
        standard = (scores - scores.mean()) / spread.clamp(min=MIN_SPREAD)
        parts = standard.split(self.design.counts[bins].tolist())
        self._count(running, bins, (part.sum() for part in parts))
        return gap
