"""The encoding of a whole table."""

import math
from typing import Annotated, Literal

import numba
import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from tidegauge.detectors.design import Integers
from tidegauge.detectors.variables import MOST_CODES, Codes
from tidegauge.encoding.columns import Category, Number, Variable
from tidegauge.encoding.schema import as_text, kind_of, match_names, plain
from tidegauge.encoding.vectors import Vector
from tidegauge.errors import InputError

Column = Annotated[Number | Category | Vector, Field(discriminator="kind")]

_VECTOR_WEIGHT = 4
"""An embedding weighs as much as this many ordinary columns."""


class Encoding(BaseModel):
    """The watched columns and how each is encoded. It is stored as JSON with the models."""

    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    columns: list[Column]

    @property
    def variables(self) -> list[Variable]:
        """One for each row of codes: a column, or a part of an embedding."""
        return [variable for column in self.columns for variable in _variables(column)]

    def values(self, frame: pl.DataFrame, name: str) -> pl.Series:
        """A watched column as it is tested: numbers, levels, or a timestamp's offset in seconds."""
        return _values(frame, next(column for column in self.columns if column.name == name))

    def transform(self, frame: pl.DataFrame) -> NDArray[np.float32]:
        """The features of raw rows."""
        origins = [c.origin for c in self.columns if isinstance(c, Number) and c.origin]
        names = sorted({*origins, *(column.name for column in self.columns)})
        found = match_names(names, frame.columns)
        if missing := [name for name in names if name not in found]:
            raise InputError(f"the rows lack {', '.join(map(repr, missing))}; add the columns")
        frame = pl.DataFrame([plain(frame[found[name]]).alias(name) for name in names])
        return self.features(np.vstack([c.encode(_values(frame, c)) for c in self.columns]))

    def features(self, codes: Codes) -> NDArray[np.float32]:
        """Rows x features, centred, for codes laid out as variables x rows."""
        tables = self._tables()
        lookup = np.zeros((sum(table.shape[1] for table in tables), MOST_CODES), dtype=np.float32)
        owners = self.feature_variables()
        for variable, table in enumerate(tables):
            lookup[np.searchsorted(owners, variable) + np.arange(table.shape[1]), : len(table)] = (
                table.T
            )
        return _look_up(codes, owners, lookup)

    def feature_variables(self) -> Integers:
        """The position in ``variables`` of the one that each feature comes from."""
        widths = [table.shape[1] for table in self._tables()]
        return np.repeat(np.arange(len(widths)), widths)

    def _tables(self) -> list[NDArray[np.float64]]:
        return [
            variable.table() * math.sqrt(min(_VECTOR_WEIGHT / len(_variables(column)), 1))
            for column in self.columns
            for variable in _variables(column)
        ]


def fit_encoding(
    pooled: pl.DataFrame, names: list[str], origin: str | None
) -> tuple[Encoding, Codes]:
    """Fit the named columns of aligned rows, and give their codes as variables x rows.

    Timestamps are measured from the column ``origin``.
    """
    columns, codes = zip(*(_fit(pooled, name, origin) for name in names), strict=True)
    return Encoding(columns=list(columns)), np.vstack(codes)


def _fit(pooled: pl.DataFrame, name: str, origin: str | None) -> tuple[Column, Codes]:
    values = pooled[name]
    match kind_of(values.dtype):
        case "time" if origin:
            return Number.fit(_offsets(values, pooled[origin]), origin)
        case "number":
            return Number.fit(values)
        case "vector":
            return Vector.fit(values)
    return Category.fit(values)


def _variables(column: Column) -> list[Variable]:
    return list(column.parts) if isinstance(column, Vector) else [column]


def _values(frame: pl.DataFrame, column: Column) -> pl.Series:
    values = frame[column.name]
    if isinstance(column, Category):
        return as_text(values)
    if isinstance(column, Number):
        return _offsets(values, frame[column.origin]) if column.origin else values.cast(pl.Float64)
    return values


def _offsets(times: pl.Series, origins: pl.Series) -> pl.Series:
    return (times.dt.epoch("us") - origins.dt.epoch("us")) / 1e6


@numba.njit(cache=True, nogil=True)
def _look_up(codes: Codes, owners: Integers, lookup: NDArray[np.float32]) -> NDArray[np.float32]:
    rows = codes.shape[1]
    features = np.empty((rows, len(owners)), dtype=np.float32)
    for start in range(0, rows, 64):  # A block of output rows stays in the cache.
        for feature, owner in enumerate(owners):
            for row in range(start, min(start + 64, rows)):
                features[row, feature] = lookup[feature, codes[owner, row]]
    return features
