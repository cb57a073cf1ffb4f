"""Classifying and normalising Polars columns by type."""

import re
from typing import Literal

import polars as pl

DataType = Literal["number", "text", "boolean", "time", "vector", "empty", "other"]


def type_of(dtype: pl.DataType) -> DataType:
    """The family of a type, whatever its width. Clock times and durations count as numbers."""
    if isinstance(dtype, pl.List | pl.Array):
        inner = type_of(dtype.inner)  # type: ignore[arg-type]
        return "vector" if inner in ("number", "vector") else "other"
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return "number"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    if dtype in (pl.Datetime, pl.Date):
        return "time"
    return "boolean" if dtype == pl.Boolean else "empty" if dtype == pl.Null else "other"


def unnamed(frame: pl.DataFrame, name: str) -> pl.Series:
    """Return a column renamed, since Polars reads a name such as ``^a.*$`` as a pattern."""
    return frame[name].alias("values")


def plain(values: pl.Series) -> pl.Series:
    """Cast a column to the standard type of its family, and turn NaN into null."""
    dtype = values.dtype
    if dtype == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    if dtype == pl.Time:
        return values.cast(pl.Int64) / 1e9
    if dtype.is_float():
        return values.fill_nan(None) if values.is_nan().any() else values
    if dtype.is_decimal():
        return values.cast(pl.Float64)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return values.dt.cast_time_unit("us")
    if type_of(dtype) == "time":
        return values.cast(pl.Datetime("us")).dt.replace_time_zone("UTC")
    return values.cast(pl.String) if type_of(dtype) == "text" else values


def as_text(values: pl.Series) -> pl.Series:
    """Cast to text. Whole numbers look the same whether they were floats or integers."""
    text = values.alias("values").cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def shape_of(text: str) -> str:
    """Text with its letters and digits masked.

    >>> shape_of("12 Mar. 2024")
    '99 aaa. 9999'
    """
    return re.sub(r"\d", "9", re.sub(r"[^\s\d!-/:-@\[-`{-~]", "a", text))


def match_names(names: list[str], others: list[str]) -> dict[str, str]:
    """Map each name to the same name in ``others``, or to one that differs in case or spaces.

    The pandas column ``0`` also matches an array's ``column_0``.
    """

    def key(name: str) -> str:
        return f"column_{name}" if name.isdigit() else name.strip().casefold()

    exact = set(names) & set(others)
    spare = {key(other): other for other in others if other not in exact}
    found = {name: name if name in exact else spare.get(key(name)) for name in names}
    return {name: other for name, other in found.items() if other is not None}
