"""The encoding of a whole table."""

import math
from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from tidegauge.config.settings import Settings
from tidegauge.detectors.design import Floats, Integers
from tidegauge.detectors.features import FeatureTable
from tidegauge.detectors.pretraining.cells import Cells
from tidegauge.detectors.threads import borrowed_threads, in_threads
from tidegauge.detectors.variables import Codes
from tidegauge.dtypes import as_text, match_names, plain, type_of, unnamed
from tidegauge.encoding.columns import Category, Composite, Number, Part
from tidegauge.encoding.lists import Lists
from tidegauge.encoding.media import Image, Text
from tidegauge.encoding.timestamps import moves_with, offsets, placeholders, years
from tidegauge.encoding.vectors import Vector
from tidegauge.errors import InputError

ColumnEncoding = Annotated[
    Number | Category | Lists | Vector | Text | Image, Field(discriminator="kind")
]

_COMPOSITE_WEIGHT = 4
"""A column of many parts weighs as much as this many ordinary columns."""


class Encoding(BaseModel):
    """The watched columns and how each is encoded. It is stored as JSON with the models."""

    model_config = ConfigDict(frozen=True)

    format_version: Literal[1, 2] = 2
    columns: list[ColumnEncoding]

    @cached_property
    def variables(self) -> list[Part]:
        """One for each row of codes: a column, or a part of one."""
        return [v for c in self.columns for v in (c.parts if isinstance(c, Composite) else [c])]

    @property
    def inputs(self) -> list[str]:
        """The columns that ``transform`` reads."""
        origins = [c.origin for c in self.columns if isinstance(c, Number) and c.origin]
        return sorted({*origins, *(column.name for column in self.columns)})

    def column(self, name: str) -> ColumnEncoding:
        return next(column for column in self.columns if column.name == name)

    def values(self, frame: pl.DataFrame, name: str, label: str = "") -> pl.Series:
        """A column as it is tested, with timestamps as numbers, or its part with that label."""
        column = self.column(name)
        values = _values(frame, column)
        if label and isinstance(column, Composite):
            values = plain(column.measure(values)[label])
        return values.cast(pl.Float64) if values.dtype.is_numeric() else values

    def transform(self, frame: pl.DataFrame) -> NDArray[np.float32]:
        """The features of raw rows."""
        frame = self._select(frame)
        return self.features(np.vstack([c.encode(_values(frame, c)) for c in self.columns]))

    def numbers(self, frame: pl.DataFrame) -> Floats:
        """Raw rows x numeric columns, as they are tested but not ranked. Null is NaN."""
        frame = self._select(frame)
        numeric = [column for column in self.columns if isinstance(column, Number)]
        values = [_values(frame, column).cast(pl.Float64).to_numpy() for column in numeric]
        return np.ascontiguousarray(np.reshape(values, (len(values), len(frame))).T)

    def cells(self, frame: pl.DataFrame, rows: Integers) -> Cells:
        """The cells of those pooled rows, which ``frame`` holds.

        A column's label is the position of its first variable.
        """
        first = {variable.name: v for v, variable in reversed(list(enumerate(self.variables)))}
        owners = np.array([first[self.variables[v].name] for v in self.feature_variables()])
        numeric = [first[column.name] for column in self.columns if isinstance(column, Number)]
        return Cells(
            rows=rows,
            numbers=self.numbers(frame),
            number_features=np.searchsorted(owners, numeric),
            owners=owners,
        )

    def _select(self, frame: pl.DataFrame) -> pl.DataFrame:
        names = self.inputs
        found = match_names(names, frame.columns)
        if missing := [name for name in names if name not in found]:
            raise InputError(f"the rows lack {', '.join(map(repr, missing))}; add the columns")
        return pl.DataFrame([plain(unnamed(frame, found[name])).alias(name) for name in names])

    @borrowed_threads()
    def features(self, codes: Codes) -> NDArray[np.float32]:
        """Rows x features, centred, for codes laid out as variables x rows."""
        return self.feature_table.look_up(np.ascontiguousarray(codes.T))

    def feature_variables(self) -> Integers:
        """The position in ``variables`` of the one that each feature comes from."""
        return np.repeat(np.arange(len(self.variables)), self.feature_table.widths)

    @cached_property
    def feature_table(self) -> FeatureTable:
        """Each variable's features by code. A vector's elements only repeat its components."""
        parts = Counter(variable.family for variable in self.variables)
        tables = [
            v.table() * math.sqrt(min(_COMPOSITE_WEIGHT / parts[v.name], 1))
            if v.family == v.name
            else np.empty((1, 0))
            for v in self.variables
        ]
        return FeatureTable.of(tables)


@borrowed_threads()
def fit_encoding(
    pooled: pl.DataFrame,
    settings: Settings,
    *,
    watched: list[str],
    nulls_only: list[str],
    coarse: Collection[str] = (),
    lists: Collection[str] = (),
    origin: str | None,
) -> tuple[Encoding, Codes]:
    """Fit an encoding to both windows' rows, and give their codes as variables x rows.

    Parameters
    ----------
    watched, nulls_only
        The columns to encode in full, and those of which only the nulls are encoded.
    coarse
        Watched numbers that are constant within each period. They get four ranges at most, since
        a period with a code of its own would hide faults in other columns.
    lists
        Watched lists whose length varies, such as tags. Other lists of numbers are vectors.
    origin
        The time column. Timestamps that move with it are measured from it.
    """
    media: dict[str, type[Text | Image]] = dict.fromkeys(settings.columns.text, Text)
    media |= dict.fromkeys(settings.columns.image, Image)

    def fit(name: str) -> tuple[ColumnEncoding, Codes]:
        values = unnamed(pooled, name)
        if name in lists:
            return Lists.fit(name, values)
        match type_of(values.dtype):
            case "time":
                return _fit_times(pooled, name, origin)
            case "number":
                return Number.fit(name, values, coarse=name in coarse)
            case "vector":
                return Vector.fit(name, values)
        return Category.fit(name, as_text(values))

    fitted = in_threads(fit, [name for name in watched if name not in media])
    fitted += [Category.fit(n, _presence(unnamed(pooled, n)), nulls_only=True) for n in nulls_only]
    fitted += [media[n].fit(n, unnamed(pooled, n), settings) for n in watched if n in media]
    columns, codes = zip(*fitted, strict=True)
    return Encoding(columns=list(columns)), np.vstack(codes)


def _fit_times(pooled: pl.DataFrame, name: str, origin: str | None) -> tuple[Number, Codes]:
    times = unnamed(pooled, name)
    if origin:
        origins = unnamed(pooled, origin)
        if moves_with(times, origins, dummies := placeholders(times, origins)):
            seconds = offsets(times, origins, dummies)
            return Number.fit(name, seconds, origin=origin, placeholders=dummies)
    return Number.fit(name, years(times), dated=True)


def _values(frame: pl.DataFrame, column: ColumnEncoding) -> pl.Series:
    values = unnamed(frame, column.name)
    if isinstance(column, Category):
        return _presence(values) if column.nulls_only else as_text(values)
    if isinstance(column, Number) and column.origin:
        return offsets(values, unnamed(frame, column.origin), column.placeholders)
    if isinstance(column, Number) and column.dated:
        return years(values)
    return values


def _presence(values: pl.Series) -> pl.Series:
    return pl.select(pl.when(values.is_not_null()).then(pl.lit("present"))).to_series()
