"""Embeddings and feature vectors, as their leading principal components and single elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.detectors.lazy import torch
from tidegauge.detectors.variables import Codes
from tidegauge.encoding.columns import Composite
from tidegauge.encoding.rare import COMMON_ROWS
from tidegauge.errors import InvalidData

_COMPONENTS = 16
_FITTED_ROWS = 5000
_WIDEST_EXACT = 512
_MOST_ELEMENTS = 64
_STUCK_ROWS = 20


class Vector(Composite):
    """A column of equally long lists of numbers.

    Its parts are the components along ``axes``, the residual distance from their span, and the
    ``elements`` that the scan also tests one by one.
    """

    kind: Literal["vector"] = "vector"
    centre: list[float]
    axes: list[list[float]]
    elements: Sequence[int] = ()

    @classmethod
    def fit(cls, name: str, values: pl.Series) -> tuple[Self, Codes]:
        rows = as_matrix(name, values)
        column = cls.fit_axes(name, rows, by_element=True)
        return column.fit_parts(column._project(rows))

    @classmethod
    def fit_axes(cls, name: str, rows: NDArray[np.float32], *, by_element: bool) -> Self:
        # Choosing and ordering the rows by content keeps the axes free of row order and window.
        keys = rows.view(np.uint32).sum(axis=1, dtype=np.uint32) * np.uint32(2654435761)
        order, holed = np.argsort(keys), np.asarray(~np.isfinite(rows).all(axis=1))
        sample = rows[order[~holed[order]][:_FITTED_ROWS]]
        if len(sample) < 4 * COMMON_ROWS:  # The mean of so few rows would be close to one of them.
            sample = np.zeros((COMMON_ROWS, rows.shape[1]), np.float32)
        ordered = np.sort(sample, axis=0)
        # Without the clipping, a lone extreme row could be read from the centre and the axes.
        fitted = torch.from_numpy(sample.clip(ordered[COMMON_ROWS - 1], ordered[-COMMON_ROWS]))
        centre = fitted.double().mean(0)
        axes = _axes(fitted - centre)[-_COMPONENTS:].tolist()
        elements = _choose_elements(ordered) if by_element else []
        return cls(name=name, centre=centre.tolist(), axes=axes, elements=elements)

    def measure(self, values: pl.Series) -> dict[str, pl.Series]:
        return self._project(as_matrix(self.name, values))

    def _project(self, rows: NDArray[np.float32]) -> dict[str, pl.Series]:
        centred = rows - np.array(self.centre, dtype=np.float32)
        # Not a matrix product, whose rounding depends on where a row stands.
        along = np.einsum("kj,ij->ki", np.array(self.axes[::-1], dtype=np.float32), centred)
        across = np.einsum("ij,ij->i", centred, centred)
        if len(self.axes) < len(self.centre):
            across -= (along**2).sum(axis=0)
        parts = {f"component {k}": part for k, part in enumerate(along, 1)} | {"residual": across}
        parts |= {f"element {k}": rows[:, k] for k in self.elements}
        return {label: pl.Series(part) for label, part in parts.items()}


def _choose_elements(ordered: NDArray[np.float32]) -> list[int]:
    """Every element of a short vector. Of a wide one, those with the most ties, as if stuck."""
    ties = np.sum(ordered[_STUCK_ROWS:] == ordered[:-_STUCK_ROWS], axis=0)
    if len(ties) <= _MOST_ELEMENTS:
        return list(range(len(ties)))
    most = np.argsort(-ties, kind="stable")[:_COMPONENTS]
    return sorted(most[ties[most] > 2 * np.median(ties)].tolist())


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


def as_matrix(name: str, values: pl.Series) -> NDArray[np.float32]:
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
