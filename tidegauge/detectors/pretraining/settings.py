"""How an autoencoder is chosen and trained."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tidegauge.detectors.checks import check_settings
from tidegauge.detectors.devices import explain_out_of_memory
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.pretraining.cells import Cells, sample_size
from tidegauge.detectors.threads import repeatable

if TYPE_CHECKING:
    from torch import Tensor

    from tidegauge.detectors.pretraining.autoencoder import Autoencoder

_FORMULA_ROWS = 1024
_MASKS_A_BATCH = 8


@dataclass(frozen=True, kw_only=True)
class Pretraining:
    """How to fit the autoencoder: to fill in masked columns of a table, or to reconstruct images.

    Attributes
    ----------
    width
        Size of the hidden layers and of the representation.
    steps, batch_size
        Adam's schedule, which does not grow with the rows. Images use a quarter of the batch, and
        tables of more than eight columns a share that falls to a quarter.
    learning_rate
        By default 0.04 for tables, less past 32 features, and 0.005 for images.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> pooled = torch.from_numpy(rng.normal(size=(200, 5))).float()
    >>> Pretraining(width=8).fit(pooled, rng=rng).encode(pooled).shape
    torch.Size([200, 8])
    """

    width: int = 48
    steps: int = 100
    batch_size: int = 128
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        check_settings(self)

    @explain_out_of_memory()
    @repeatable()
    def fit(
        self, pooled: Tensor, *, rng: np.random.Generator, cells: Cells | None = None
    ) -> Autoencoder:
        """Train a new autoencoder on float32 rows, on their device."""
        if pooled.ndim > 2:
            return self._reconstruct(pooled, rng)
        if cells is None:
            rows = rng.permutation(len(pooled))[: sample_size(pooled.shape[1])]
            cells = Cells.of_array(pooled, rows)
        return self._fill_in(pooled, cells, rng)

    def _reconstruct(self, pooled: Tensor, rng: np.random.Generator) -> Autoencoder:
        """Equation 3 of the SSL-C2ST paper."""
        from torch import nn

        from tidegauge.detectors.pretraining.autoencoder import Autoencoder
        from tidegauge.detectors.training import Adam

        model = Autoencoder(pooled, width=self.width, rng=rng)

        def loss(batch: Tensor) -> Tensor:
            scaled = model.scaler(pooled[batch])
            return nn.functional.mse_loss(model.decoder(model.encoder(scaled)), scaled)

        batches = self._batches(pooled, 1 / 4, rng)
        adam = Adam(model.parameters(), rate=self.learning_rate or 0.005)
        model.losses = tuple(adam.minimise(loss, batches).tolist())
        return model.eval()

    def _fill_in(self, pooled: Tensor, cells: Cells, rng: np.random.Generator) -> Autoencoder:
        from tidegauge.detectors.pretraining.masked import MaskedAutoencoder

        order = rng.permutation(len(cells.rows))
        sample = pooled[torch.as_tensor(cells.rows[order], device=pooled.device)]
        numbers = torch.as_tensor(cells.numbers[order], device=pooled.device)
        model = MaskedAutoencoder(
            sample,
            cells.owners,
            cells.number_features,
            width=self.width,
            rng=rng,
            ranked=cells.ranked,
        )
        batches = self._batches(sample, min(_MASKS_A_BATCH / len(model.masks), 1), rng)
        rate = self.learning_rate or 0.04 * min(32 / sample.shape[1], 1) ** 0.5
        model.fit_network(sample, numbers, batches, rate)
        rows = max(_FORMULA_ROWS, 3 * numbers.shape[1])
        model.fit_formulas(sample[:rows], numbers[:rows])
        return model.eval()

    def _batches(self, rows: Tensor, share: float, rng: np.random.Generator) -> Tensor:
        drawn = rng.integers(len(rows), size=(self.steps, math.ceil(share * self.batch_size)))
        return torch.as_tensor(drawn, device=rows.device)
