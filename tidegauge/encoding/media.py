"""Free text and images, as an embedding and a few plain measures such as length or brightness.

Whatever is fitted here sees the pooled rows in an order set by their content, and no window.
"""

from __future__ import annotations

import base64
import hashlib
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import model_validator

from tidegauge.config.settings import Settings
from tidegauge.detectors import Pretraining
from tidegauge.detectors.devices import resolve_device
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.threads import repeatable
from tidegauge.detectors.variables import Codes
from tidegauge.dtypes import as_text
from tidegauge.encoding import pictures, pretrained
from tidegauge.encoding.columns import Composite
from tidegauge.encoding.embedding_cache import embed_once
from tidegauge.encoding.vectors import Vector, as_matrix
from tidegauge.errors import InvalidData

if TYPE_CHECKING:
    from tidegauge.detectors.pretraining.autoencoder import Autoencoder

_TRAINING = Pretraining(width=16, steps=400)
_TRAINED_ROWS = 5000
_BATCH = 1024

Rows = NDArray[np.float32]


class Media(Composite):
    """The components of an embedding, then a few measures such as length or brightness."""

    model: str | None
    vector: Vector | None = None

    @model_validator(mode="before")
    @classmethod
    def _read_format_1(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "measures" in fields:
            return fields | {"parts": fields["vector"]["parts"] + fields["measures"]}
        return fields

    def measure(self, values: pl.Series) -> dict[str, pl.Series]:
        assert self.vector
        rows, measured = self._embed(values, "cpu")
        rows = rows if rows.shape[1] else np.full((len(values), len(self.vector.centre)), np.nan)
        return self.vector.measure(pl.Series(rows)) | measured

    def _embed(self, values: pl.Series, device: str) -> tuple[Rows, dict[str, pl.Series]]:
        """Rows x numbers, NaN where there is nothing to read, and the measures."""
        raise NotImplementedError

    def _fitted(self, rows: Rows, measured: dict[str, pl.Series]) -> tuple[Self, Codes]:
        vector = Vector.fit_axes(self.name, as_matrix(self.name, pl.Series(rows)), by_element=False)
        column = self.model_copy(update={"vector": vector})
        return column.fit_parts(vector.measure(pl.Series(rows)) | measured)


class Text(Media):
    """Free text, through a sentence encoder."""

    kind: Literal["text"] = "text"
    model: str

    @classmethod
    def fit(cls, name: str, values: pl.Series, settings: Settings) -> tuple[Self, Codes]:
        column = cls(name=name, model=settings.models.text)
        return column._fitted(*column._embed(values, _device(settings)))

    def _embed(self, values: pl.Series, device: str) -> tuple[Rows, dict[str, pl.Series]]:
        texts = as_text(values)
        # Texts of like length are embedded together, which wastes the least padding.
        distinct = sorted(texts.drop_nulls().unique(), key=lambda text: (len(text), text))
        measured = {"length": texts.str.len_chars()}
        if not distinct:
            return np.empty((len(texts), 0), np.float32), measured
        rows = embed_once(distinct, lambda new: pretrained.embed_texts(new, self.model, device))
        places = texts.replace_strict(distinct, range(len(distinct)), default=-1).to_numpy()
        return _placed(rows, places), measured


class Image(Media):
    """Images, through a pretrained backbone or else a convolutional autoencoder.

    Attributes
    ----------
    shape, top
        The channels, height and width of the thumbnails, and their brightest value.
    weights
        The autoencoder's, as 32-bit floats in Base64.
    """

    kind: Literal["image"] = "image"
    shape: tuple[int, ...]
    top: float
    weights: str = ""

    @classmethod
    def fit(cls, name: str, values: pl.Series, settings: Settings) -> tuple[Self, Codes]:
        small = pictures.thumbnails(name, values)
        distinct, _ = _distinct(small)
        if not len(distinct):
            raise InvalidData(f"no image in `{name}` can be read; check the paths and the files")
        pixels = _floats(small.pixels[distinct[:_TRAINED_ROWS]])
        column = cls(
            name=name,
            model=settings.models.image,
            shape=pixels.shape[1:],
            top=max(float(pixels.max()), 1),
        )
        if not column.model:
            network = _TRAINING.fit(pixels, rng=np.random.default_rng(0))
            weights = torch.cat([tensor.flatten() for tensor in network.state_dict().values()])
            text = base64.b64encode(weights.numpy().astype("<f4").tobytes()).decode()
            column = column.model_copy(update={"weights": text})
        return column._fitted(*column._embed(values, _device(settings), small))

    def _embed(
        self, values: pl.Series, device: str, small: pictures.Thumbnails | None = None
    ) -> tuple[Rows, dict[str, pl.Series]]:
        if not values.count():
            small = pictures.Thumbnails(
                np.zeros((len(values), *self.shape), np.uint8), np.full(len(values), np.nan)
            )
        small = small or pictures.thumbnails(self.name, values)
        if small.pixels.shape[1:] != self.shape:
            raise InvalidData(f"`{self.name}` holds images of another form than it was fitted on")
        distinct, places = _distinct(small)
        batches = np.array_split(distinct, len(distinct) // _BATCH + 1)
        measures = np.concatenate([_measure(_floats(small.pixels[batch])) for batch in batches])
        if not len(distinct):
            rows = np.empty((0, 0), np.float32)
        elif self.model:
            images = pictures.full_size(self.name, values.gather(distinct), self.top)
            rows = pretrained.embed_images(images, self.model, device)
        else:
            with repeatable():
                network = self._network()
                codes = [network.encode(_floats(small.pixels[batch])) for batch in batches]
            rows = torch.cat(codes).numpy()
        measured = dict(
            zip(("brightness", "contrast", "sharpness"), _placed(measures, places).T, strict=True)
        )
        measured["pixel count"] = small.areas
        return _placed(rows, places), {label: pl.Series(m) for label, m in measured.items()}

    def _network(self) -> Autoencoder:
        from tidegauge.detectors.pretraining.autoencoder import Autoencoder

        blank = torch.zeros(2, *self.shape)
        network = Autoencoder(blank, width=_TRAINING.width, rng=np.random.default_rng(0))
        tensors = list(network.state_dict().values())
        weights = torch.tensor(np.frombuffer(base64.b64decode(self.weights), "<f4"))
        for tensor, part in zip(tensors, weights.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.reshape(tensor.shape))
        return network


def _device(settings: Settings) -> str:
    """Encoding may run on another machine than the detectors, one without their GPU."""
    return str(resolve_device(settings.device)) if torch.cuda.is_available() else "cpu"


def _distinct(small: pictures.Thumbnails) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A row for each different image, ordered by content, and where each row's image stands."""
    readable = np.flatnonzero(~np.isnan(small.areas))
    keys = [
        hashlib.blake2b(small.pixels[row].astype(np.float32).tobytes(), digest_size=8).digest()
        for row in readable
    ]
    _, first, inverse = np.unique(
        np.frombuffer(b"".join(keys), "<u8"), return_index=True, return_inverse=True
    )
    places = np.full(len(small.areas), -1)
    places[readable] = inverse
    return readable[first], places


def _measure(pixels: torch.Tensor) -> Rows:
    """Rows x (mean, spread, and mean step between neighbouring pixels)."""
    flat, steps = pixels.flatten(1), pixels.diff(dim=-1).abs().flatten(1)
    return np.column_stack([flat.numpy().mean(1), flat.numpy().std(1), steps.numpy().mean(1)])


def _floats(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(pixels, np.float32, order="C"))


def _placed(rows: Rows, places: NDArray[np.int64]) -> Rows:
    """``rows[places]``, with NaN for a place of -1."""
    return np.vstack([rows, np.full((1, rows.shape[1]), np.nan, np.float32)])[places]
