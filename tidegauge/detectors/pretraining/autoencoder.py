"""The plain autoencoder, whose encoder every classifier has, and the scaling of its rows."""

import itertools
import math

import numpy as np
import torch
from torch import Tensor, nn

from tidegauge.detectors.training import (
    Conv2d,
    ConvTranspose2d,
    Linear,
    initialise,
    sample_rows,
)

_CLIP = 5.0
_NORMAL_RANGE = 3.29  # from the 5% to the 95% quantile of a standard normal
_QUANTILE_ROWS = 1024
_MAX_CHANNELS = 4


class Scaler(nn.Module):
    """Centres and scales by quantiles, then clips, so that no outlier flattens a column."""

    centre: Tensor
    scale: Tensor

    def __init__(self, pooled: Tensor, rng: np.random.Generator) -> None:
        super().__init__()
        sample = sample_rows(pooled, _QUANTILE_ROWS, rng).cpu().numpy()
        low, high = torch.from_numpy(np.quantile(sample, [0.05, 0.95], axis=0)).to(pooled)
        centre = torch.from_numpy(sample).to(pooled).clamp(low, high).mean(0)
        spread = torch.where(high > low, high - low, pooled.amax(0) - pooled.amin(0))
        if pooled.ndim > 2:  # pixels share a unit, and the background must stay faint
            spread = spread.amax()
        self.register_buffer("centre", centre)
        self.register_buffer("scale", torch.where(spread > 0, spread / _NORMAL_RANGE, 1))

    def forward(self, rows: Tensor) -> Tensor:
        return (rows - self.centre).div_(self.scale).clamp_(-_CLIP, _CLIP).float()


def shift_scalers(model: nn.Module, centre: Tensor) -> None:
    """Let a model that learned from centred rows take them as they were given."""
    for module in model.modules():
        if isinstance(module, Scaler):
            module.centre = module.centre + centre


class Autoencoder(nn.Module):
    """Dense for tables, convolutional for images. ``forward`` reconstructs rows in their units.

    Attributes
    ----------
    losses
        The loss at each pretraining step.
    """

    def __init__(self, pooled: Tensor, *, width: int, rng: np.random.Generator) -> None:
        super().__init__()
        self.width = width
        self.scaler = Scaler(pooled, rng)
        build = _convolutional if pooled.ndim in (3, 4) else _dense
        self.encoder, self.decoder = build(tuple(pooled.shape[1:]), width)
        self.losses: tuple[float, ...] = ()
        initialise(self, rng)
        self.to(pooled.device)

    def encode(self, rows: Tensor) -> Tensor:
        """The representation of each row, ``width`` numbers."""
        return self.encoder(self.scaler(rows))

    def forward(self, rows: Tensor) -> Tensor:
        return self.decoder(self.encode(rows)) * self.scaler.scale + self.scaler.centre


def _dense(shape: tuple[int, ...], width: int) -> tuple[nn.Module, nn.Module]:
    size = math.prod(shape)
    return (
        nn.Sequential(nn.Flatten(), Linear(size, width), nn.SiLU(), Linear(width, width)),
        nn.Sequential(nn.SiLU(), Linear(width, size), nn.Unflatten(1, shape)),
    )


class _Permute(nn.Module):
    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, images: Tensor) -> Tensor:
        return images.permute(self.order)


def _convolutional(shape: tuple[int, ...], width: int) -> tuple[nn.Module, nn.Module]:
    """Stride-2 convolutions of 8, 16, 32... channels down to 4 x 4 pixels, and their mirror."""
    encoder: list[nn.Module] = []
    decoder: list[nn.Module] = []
    if len(shape) == 2:
        encoder, decoder, shape = [nn.Unflatten(1, (1, shape[0]))], [nn.Flatten(1, 2)], (1, *shape)
    elif shape[2] <= _MAX_CHANNELS < shape[0]:
        encoder, decoder = [_Permute(0, 3, 1, 2)], [_Permute(0, 2, 3, 1)]
        shape = (shape[2], shape[0], shape[1])
    for depth in itertools.count():
        channels, high, wide = shape
        if max(high, wide) <= 4:
            break
        shape = (min(8 << depth, 64), math.ceil(high / 2), math.ceil(wide / 2))
        lost = (1 - high % 2, 1 - wide % 2)
        encoder += [Conv2d(channels, shape[0], 3, 2, 1), nn.SiLU()]
        decoder[:0] = [nn.SiLU(), ConvTranspose2d(shape[0], channels, 3, 2, 1, lost)]
    size = math.prod(shape)
    return (
        nn.Sequential(*encoder, nn.Flatten(), Linear(size, width)),
        nn.Sequential(Linear(width, size), nn.Unflatten(1, shape), *decoder),
    )
