"""Embeddings, as a few numbers a row: the leading principal components, and the length."""

from typing import Literal, Self

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from tidegauge.detectors.variables import Codes
from tidegauge.encoding.columns import Number
from tidegauge.errors import InvalidData

_COMPONENTS = 16
_FITTED_ROWS = 5000
_WIDEST_EXACT = 512


class Vector(BaseModel):
    """A column of equally long lists of numbers.

    Its last part is the distance from the span of ``axes``, which shows what they miss.
    """

    model_config = ConfigDict(frozen=True)

    kind: Literal["vector"] = "vector"
    name: str
    centre: list[float]
    axes: list[list[float]]
    parts: list[Number] = []

    @classmethod
    def fit(cls, name: str, values: pl.Series) -> tuple[Self, Codes]:
        rows = _matrix(name, values)
        whole = rows[np.isfinite(rows).all(axis=1)]
        # Choosing and ordering the rows by content keeps the axes free of row order and window.
        keys = whole.view(np.uint32).sum(axis=1, dtype=np.uint32) * np.uint32(2654435761)
        fitted = torch.from_numpy(whole[np.argsort(keys)[:_FITTED_ROWS]]).double()
        centre = fitted.sum(0) / max(len(fitted), 1)
        axes = _axes(fitted - centre)
        column = cls(name=name, centre=centre.tolist(), axes=axes[-_COMPONENTS:].tolist())
        parts, codes = zip(*(Number.fit(name, part) for part in column._project(rows)), strict=True)
        return column.model_copy(update={"parts": list(parts)}), np.stack(codes)

    def encode(self, values: pl.Series) -> Codes:
        projected = self._project(_matrix(self.name, values))
        return np.stack([part.encode(v) for part, v in zip(self.parts, projected, strict=True)])

    def _project(self, rows: NDArray[np.float32]) -> list[pl.Series]:
        centred = rows - np.array(self.centre, dtype=np.float32)
        # Not a matrix product, whose rounding depends on where a row stands.
        along = np.einsum("kj,ij->ki", np.array(self.axes[::-1], dtype=np.float32), centred)
        across = np.einsum("ij,ij->i", centred, centred)
        if len(self.axes) < len(self.centre):
            across -= (along**2).sum(axis=0)
        return [pl.Series(part) for part in (*along, across)]


def _axes(centred: torch.Tensor) -> torch.Tensor:
    """Principal axes, the leading one last.

    All of them would cost the cube of the width, so wide rows are first brought down to the span
    that subspace iteration finds (Halko, Martinsson and Tropp, 2011).
    """
    if (width := centred.shape[1]) <= _WIDEST_EXACT:
        return torch.linalg.eigh(centred.T @ centred).eigenvectors.T
    span = torch.from_numpy(np.random.default_rng(0).normal(size=(width, 3 * _COMPONENTS)))
    for _ in range(4):
        span = torch.linalg.qr(centred.T @ (centred @ span)).Q
    return _axes(centred @ span) @ span.T


def _matrix(name: str, values: pl.Series) -> NDArray[np.float32]:
    """Rows x numbers, with NaN for a null or empty list."""
    if isinstance(values.dtype, pl.List):
        lengths = values.list.len()
        sizes = sorted(set(lengths.unique()) - {None, 0})
        if len(sizes) > 1:
            raise InvalidData(
                f"`{name}` holds lists of {sizes[0]} and of {sizes[-1]} numbers; "
                "an embedding has one length, so check what writes it or ignore the column"
            )
        filled = pl.select(pl.when(lengths > 0).then(values)).to_series()
        values = filled.list.to_array(sizes[0] if sizes else 1)
    rows = np.asarray(values.to_numpy(), dtype=np.float32, order="C").reshape(len(values), -1)
    return (
        np.where(values.is_null().to_numpy()[:, None], np.nan, rows) if values.has_nulls() else rows
    )
