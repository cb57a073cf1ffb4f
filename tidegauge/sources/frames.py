"""Tables that are already in memory."""

from typing import Any

import numpy as np
import polars as pl

from tidegauge.config.source import Parsing
from tidegauge.errors import InputError
from tidegauge.sources.failures import explained
from tidegauge.sources.limits import limit_columns
from tidegauge.sources.table import Table, flattened


def from_memory(data: Any, name: str, parsing: Parsing) -> Table:
    """A Polars or pandas frame or series, an Arrow table, an array, a tensor, or plain lists."""
    with explained(name, parsing):
        mixed: frozenset[str] = frozenset()
        if type(data).__module__.partition(".")[0] == "pandas":
            data, mixed = _from_pandas(data)
        rows = flattened(_as_frame(data, name).lazy())
        return Table(rows=rows, name=name, parsing=parsing, loose=mixed)


def from_array(array: np.ndarray, name: str) -> pl.DataFrame:
    """Rows x columns as numbered columns; rows of more dimensions as one column of images."""
    if array.dtype.names:
        return pl.DataFrame(array)
    if array.ndim == 0 or array.ndim > 4 or array.dtype.kind == "c":
        raise InputError(f"{name} is a {array.dtype} array of shape {array.shape}, not rows")
    if array.ndim > 2:
        return pl.Series("image", array).to_frame()
    limit_columns(array.shape[-1] if array.ndim > 1 else 1, name)
    columns = array[None] if array.ndim == 1 else array.T
    cells = columns.tolist() if array.dtype == object else columns
    return pl.DataFrame({f"column_{i}": each for i, each in enumerate(cells)}, strict=False)


def _as_frame(data: Any, name: str) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    if isinstance(data, pl.Series):
        return data.to_frame(data.name or "column_0")
    if hasattr(data, "detach"):
        data = data.detach().cpu()
        data = data.float() if data.is_floating_point() and data.element_size() < 4 else data
    if isinstance(data, dict) or hasattr(data, "__arrow_c_stream__"):
        return pl.DataFrame(data, strict=False)
    if isinstance(data, list | tuple) and data and isinstance(data[0], dict):
        return pl.DataFrame(data, infer_schema_length=None, strict=False)
    if isinstance(data, list | tuple) and any(isinstance(cell, str | None) for cell in data):
        return pl.DataFrame({"column_0": data}, strict=False)
    if isinstance(data, list | tuple) or hasattr(data, "__array__"):
        return from_array(np.asarray(data), name)
    raise InputError(f"{name} is a {type(data).__name__}; give a data frame, an array or a path")


def _from_pandas(data: Any) -> tuple[pl.DataFrame, frozenset[str]]:
    """The frame with its named index, and the columns that mix numbers with text."""
    from pandas import IntervalDtype, PeriodDtype
    from pandas.api.types import infer_dtype

    frame = data.to_frame(data.name or "column_0") if data.ndim == 1 else data
    named = any(name is not None and name not in frame.columns for name in frame.index.names)
    if named or (frame.index.dtype.kind == "M" and frame.index.name is None):
        frame = frame.reset_index()
    frame = frame.set_axis([str(name) for name in frame.columns], axis=1)
    for name, dtype in frame.dtypes.items():  # Polars has no periods or intervals.
        if isinstance(dtype, PeriodDtype):
            frame[name] = frame[name].dt.to_timestamp()
        elif isinstance(dtype.categories.dtype if dtype == "category" else dtype, IntervalDtype):
            frame[name] = frame[name].astype("string")
    mixed = [
        name
        for name, column in frame.select_dtypes(object, exclude="str").items()
        if infer_dtype(column) in ("mixed", "mixed-integer")
        and not any(isinstance(cell, list | tuple | dict | np.ndarray) for cell in column)
    ]
    if mixed:
        frame = frame.astype(dict.fromkeys(mixed, "string"))
    return pl.from_pandas(frame), frozenset(mixed)
