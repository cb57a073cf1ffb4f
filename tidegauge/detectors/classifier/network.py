"""The fine-tuned network: a copy of the encoder under a new head."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from tidegauge.detectors.classifier.compiled import fine_tune
from tidegauge.detectors.classifier.settings import FineTuning
from tidegauge.detectors.design import Design, Float32Array, Integers
from tidegauge.detectors.layers import AdamState
from tidegauge.detectors.pretraining.autoencoder import Autoencoder
from tidegauge.detectors.threads import iter_in_threads
from tidegauge.detectors.training import Adam, Linear, chunk_rows, initialise

_DECAY_ROWS = 2000


class Network(nn.Module):
    """Takes scaled rows to one logit a class."""

    def __init__(self, autoencoder: Autoencoder, classes: int, rng: np.random.Generator) -> None:
        super().__init__()
        width = autoencoder.width
        self.encoder = copy.deepcopy(autoencoder.encoder)
        self.neck = nn.Sequential(nn.SiLU(), Linear(width, width), nn.SiLU())
        self.head = Linear(width, classes)
        initialise(self.neck, rng)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def hidden(self, scaled: Tensor) -> Tensor:
        return self.neck(self.encoder(scaled))

    def forward(self, scaled: Tensor) -> Tensor:
        return self.head(self.hidden(scaled))


class Trainer:
    """Trains one network in stages, on more of the rows each time."""

    def __init__(
        self,
        settings: FineTuning,
        autoencoder: Autoencoder,
        pooled: Tensor,
        *,
        classes: int,
        stages: int,
        rng: np.random.Generator,
    ) -> None:
        self.pooled, self.rng, self.frozen = pooled, rng, settings.freeze_encoder
        self.scaler = copy.deepcopy(autoencoder.scaler).to(pooled.device)
        self.network = Network(autoencoder, classes, rng).to(pooled.device)
        self.network.encoder.requires_grad_(not settings.freeze_encoder)
        self.adam = Adam(
            (parameter for parameter in self.network.parameters() if parameter.requires_grad),
            rate=settings.learning_rate,
            decay=settings.weight_decay * min(1, _DECAY_ROWS / len(pooled)),
        )
        size = settings.batch_size if pooled.ndim == 2 else -(-settings.batch_size // 4)
        self.shape = (-(-settings.steps // stages), size)
        self.curves: list[Tensor] = []

    def train(self, rows: Integers, labels: NDArray[np.integer | np.bool_]) -> None:
        """Run one stage. Classes are drawn equally often, so logits are log likelihood ratios."""
        order = np.argsort(labels.astype(np.uint16), kind="stable")
        sizes = np.bincount(labels)
        drawn = self.rng.choice(np.flatnonzero(sizes), self.shape)
        chosen = order[(np.cumsum(sizes) - sizes)[drawn] + self.rng.integers(sizes[drawn])]
        batches = torch.as_tensor(np.stack([rows[chosen], drawn], 1), device=self.pooled.device)
        if self.pooled.is_cpu and self.pooled.ndim == 2 and not self.frozen:
            self.curves.append(self.adam.minimise_compiled(self._take_steps, batches))
        else:
            self.curves.append(self.adam.minimise(self._loss, batches))

    def _take_steps(self, batches: Tensor, rates: Float32Array, adam: AdamState) -> Float32Array:
        rows, labels = batches[:, 0], batches[:, 1].contiguous()
        scaled = self.scaler(self.pooled.index_select(0, rows.flatten())).unflatten(0, rows.shape)
        sizes = np.array([scaled.shape[2], *(len(w) for w in self.adam.parameters[::2])])
        return fine_tune(scaled.numpy(), labels.numpy(), sizes, rates, adam)

    def _loss(self, batch: Tensor) -> Tensor:
        scaled = self.scaler(self.pooled.index_select(0, batch[0]))
        return nn.functional.cross_entropy(self.network(scaled), batch[1])

    def map_chunks(
        self, work: Callable[[Tensor, list[int]], tuple[Tensor, Tensor]], design: Design
    ) -> tuple[Tensor, Tensor]:
        """Values for each of a design's rows, and sums for each of its bins.

        ``work`` gives both for a chunk of scaled rows, and how many belong to each bin in turn.
        """
        rows, offsets, size = design.rows, design.offsets, chunk_rows(self.pooled)
        index = torch.as_tensor(rows, device=self.pooled.device)

        def chunk(start: int) -> tuple[slice, slice, Tensor, Tensor]:
            stop = min(start + size, len(rows))
            first, last = np.searchsorted(offsets, [start, stop - 1], side="right") - 1
            sizes = np.diff(offsets[first : last + 2].clip(start, stop)).tolist()
            scaled = self.scaler(self.pooled.index_select(0, index[start:stop]))
            return slice(start, stop), slice(first, last + 1), *work(scaled, sizes)

        chunks = iter_in_threads(chunk, range(0, len(rows), size), on_cpu=self.pooled.is_cpu)
        for run, bins, some_values, some_sums in chunks:
            # Filled in place: small results kept between large chunks would fragment the heap.
            if run.start == 0:
                values = some_values.new_empty(len(rows), *some_values.shape[1:])
                sums = some_sums.new_zeros(design.bins, *some_sums.shape[1:])
            values[run] = some_values
            sums[bins] += some_sums
        return values, sums
