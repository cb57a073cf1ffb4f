"""Telling the windows apart, each stage's rows scored by what the stages before taught."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tidegauge.detectors.design import Design, Floats, Integers
from tidegauge.detectors.network import Trainer
from tidegauge.detectors.training import chunk_rows, sample_rows
from tidegauge.detectors.wide import Tally, WidePath, shrink

_WHITENING_ROWS = 4096
_LEAST_TRUST = 0.05


class WindowClassifier(nn.Module):
    """Gives each row a score in [0, 1]: higher is more like the current window, 0.5 is neither."""

    mix: Tensor
    bias: Tensor

    def __init__(self, scaler: nn.Module, network: nn.Module, wide: WidePath | None) -> None:
        super().__init__()
        self.scaler, self.network, self.wide = scaler, network, wide
        self.register_buffer("mix", torch.tensor([1.0, 0.0]))
        self.register_buffer("bias", torch.zeros(()))

    def forward(self, rows: Tensor) -> Tensor:
        scaled = self.scaler(rows)
        logits = self.network(scaled)
        logit = self.mix[0] * (logits[:, 1] - logits[:, 0]) + self.bias
        if self.wide is not None:
            logit = logit + self.mix[1] * self.wide(scaled)
        return logit.sigmoid()


@dataclass(frozen=True, kw_only=True, eq=False)
class HeldOut:
    """One stage's rows, bin after bin, as seen by a classifier that had not met them."""

    rows: Integers
    starts: Integers
    contrasts: Floats
    logits: NDArray[np.float32]
    hidden: NDArray[np.float32] | None

    def compare(self, values: NDArray[np.number | np.bool_]) -> Floats:
        """The scaled difference between the windows' means of ``values``, in each arrangement."""
        return self.contrasts @ np.add.reduceat(values, self.starts, dtype=np.float64)


class Progression:
    """Progressive validation over a design's folds, merged into ``stages``."""

    def __init__(self, trainer: Trainer, design: Design, *, stages: int, wide: bool) -> None:
        self.trainer, self.design, self.stages = trainer, design, stages
        pooled = trainer.pooled
        path = None
        if wide:
            path = WidePath(trainer.scaler(sample_rows(pooled, _WHITENING_ROWS, trainer.rng)))
            self.wide_tally = Tally.like(path.weights)
        self.network_tally = Tally.like(pooled.new_zeros(1, 1))
        self.classifier = WindowClassifier(trainer.scaler, trainer.network, path).to(pooled.device)

    def run(self, *, hidden: bool) -> list[HeldOut]:
        """Score each stage but the first, then learn from it. The last is only scored."""
        design, wide = self.design, self.classifier.wide
        stage = design.fold * self.stages // design.folds
        row_stages, labels = stage[design.row_bins], design.current[design.row_bins]
        held_out = []
        for k in range(self.stages):
            bins, rows = np.flatnonzero(stage == k), design.rows[row_stages == k]
            if k:
                self.trainer.train(design.rows[row_stages < k], labels[row_stages < k])
            gap = wide.fit(self.wide_tally) if wide is not None and k else None
            paths, features = self._sweep(bins, rows, hidden=hidden)
            if not k:
                continue
            if gap is not None:
                self._blend(paths, gap, bins)
            counts = design.counts[bins]
            part = replace(
                design, current=design.current[bins], arrangements=design.arrangements[:, bins]
            )
            held_out.append(
                HeldOut(
                    rows=rows,
                    starts=np.cumsum(counts) - counts,
                    contrasts=part.contrasts(counts),
                    logits=(paths @ self.classifier.mix + self.classifier.bias).cpu().numpy(),
                    hidden=features.cpu().numpy() if hidden else None,
                )
            )
        return held_out

    def _sweep(self, bins: Integers, rows: Integers, *, hidden: bool) -> tuple[Tensor, Tensor]:
        """Both paths' raw scores for a stage's rows, which join the wide tally on the way."""
        pooled, network, wide = self.trainer.pooled, self.trainer.network, self.classifier.wide
        counts = self.design.counts[bins]
        chunks = np.split(bins, np.flatnonzero(np.diff(counts.cumsum() // chunk_rows(pooled))) + 1)
        sizes = [self.design.counts[chunk].tolist() for chunk in chunks]
        indices = torch.as_tensor(rows, device=pooled.device).split([sum(size) for size in sizes])
        paths, kept = [], []
        for chunk, size, index in zip(chunks, sizes, indices, strict=True):
            scaled = self.trainer.scaler(pooled.index_select(0, index))
            features = network.hidden(scaled)
            kept.append(features if hidden else features[:0].clone())
            deep = network.head(features).diff()[:, 0]
            broad = torch.zeros_like(deep)
            if wide is not None:
                factors = wide.expand(scaled)
                broad = wide.score(factors)
                currents = self.design.current[chunk].tolist()
                for entry in zip(factors.sums(size), size, currents, strict=True):
                    self.wide_tally.add(*entry)
            paths.append(torch.stack([deep, broad], 1))
        return torch.cat(paths), torch.cat(kept)

    def _blend(self, paths: Tensor, wide_gap: Tensor, bins: Integers) -> None:
        """Weigh the two paths by a linear discriminant, without the labels of these rows.

        The gap that each path should open between the windows comes from earlier stages: the
        wide path's from its posterior, the network's from how it did on their held-out rows.
        """
        tally, error = self.network_tally, self.wide_tally.error
        mean, spread = paths.mean(0), paths.std(0, correction=0)
        spread = spread + 1e-4 * torch.stack([torch.ones_like(wide_gap), wide_gap]) + 1e-20
        standard = (paths - mean) / spread
        record = shrink(tally.zscores().clamp(min=0), paths.new_full((1,), 0.5))[0, 0] * tally.error
        gaps = torch.stack([record + _LEAST_TRUST * error, wide_gap / spread[1]])
        share = sum(self.design.counts[self.design.current]) / len(self.design.rows)
        overlap = (standard[:, 0] * standard[:, 1]).mean().clamp(0, 0.8)
        mix = (gaps - overlap * gaps.flip(0)).clamp(min=0) / (1 - overlap**2)
        mix = mix / (1 - share * (1 - share) * (mix @ gaps)).clamp(min=0.25)
        self.classifier.mix = mix / spread
        self.classifier.bias = -mix @ (mean / spread + gaps * (0.5 - share))
        parts = standard[:, 0].split(self.design.counts[bins].tolist())
        for part, current in zip(parts, self.design.current[bins].tolist(), strict=True):
            tally.add(part.sum(), len(part), current)
