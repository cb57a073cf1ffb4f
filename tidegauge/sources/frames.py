"""Tables that are already in memory."""

from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from tidegauge.config.source import Parsing
from tidegauge.errors import InputError
from tidegauge.sources.arrow_types import from_arrow
from tidegauge.sources.failures import explained
from tidegauge.sources.limits import DEEPEST, MOST_CELLS, limit_columns, limit_depth, limit_grid
from tidegauge.sources.table import Table, flattened, require_distinct


def from_memory(data: Any, name: str, parsing: Parsing) -> Table:
    """A Polars or pandas frame or series, an Arrow table, an array, a tensor, or plain lists."""
    with explained(name, parsing):
        mixed: frozenset[str] = frozenset()
        if type(data).__module__.partition(".")[0] == "pandas":
            data, mixed = _from_pandas(data, name)
        rows = flattened(_as_frame(data, name).lazy(), name)
        return Table(rows=rows, name=name, parsing=parsing, loose=mixed)


def from_array(array: np.ndarray, name: str) -> pl.DataFrame:
    """Rows x columns as numbered columns; rows of more dimensions as one column of images."""
    if array.dtype.names:
        return pl.DataFrame(array)
    if array.ndim == 0 or array.ndim > 4 or array.dtype.kind == "c":
        raise InputError(f"{name} is a {array.dtype} array of shape {array.shape}, not rows")
    array = _native(array)
    if array.ndim > 2:
        return pl.Series("image", array).to_frame()
    limit_columns(array.shape[-1] if array.ndim > 1 else 1, name)
    columns = array[None] if array.ndim == 1 else array.T
    cells = columns.tolist() if array.dtype == object else columns
    return pl.DataFrame({f"column_{i}": each for i, each in enumerate(cells)}, strict=False)


def limit_sparse(shape: tuple[int, ...], name: str) -> None:
    """Raise if sparse data would be too large once it is made dense."""
    limit_columns(shape[1] if shape[1:] else 1, name)
    if (cells := int(np.prod(shape, dtype=float))) > MOST_CELLS:
        raise InputError(
            f"{name} is sparse with {cells:,} cells and the limit is {MOST_CELLS:,}; give a sample "
            "of its rows, or the columns from before one-hot encoding"
        )


def _native(array: np.ndarray) -> np.ndarray:
    """Convert to a dtype that Polars supports: native byte order, and no long doubles."""
    dtype = np.float64 if array.dtype == np.longdouble else array.dtype.newbyteorder("=")
    return array.astype(dtype, copy=False)


def _as_frame(data: Any, name: str) -> pl.DataFrame | pl.LazyFrame:
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return data
    if isinstance(data, pl.Series):
        return data.to_frame(data.name or "column_0")
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.table({"column_0": data}) if not pa.types.is_struct(data.type) else data
    if hasattr(data, "__arrow_c_stream__"):
        return from_arrow(pa.table(data), name)
    if isinstance(data, dict):
        _limit_records([data], name)
        require_distinct([str(key) for key in data], name)
        return pl.DataFrame({str(key): cells for key, cells in data.items()}, strict=False)
    if isinstance(data, list | tuple) and data and isinstance(data[0], dict):
        _limit_records(data, name)
        return pl.DataFrame(data, infer_schema_length=None, strict=False)
    if isinstance(data, list | tuple) and any(isinstance(cell, str | None) for cell in data):
        return pl.DataFrame({"column_0": data}, strict=False)
    if isinstance(data, np.ma.MaskedArray) and data.ndim < 3 and not data.dtype.names:
        masks = from_array(np.ma.getmaskarray(data), name)
        return pl.DataFrame([c.set(masks[c.name], None) for c in from_array(data.data, name)])
    data = _dense(data, name)
    if isinstance(data, list | tuple) or hasattr(data, "__array__"):
        return from_array(np.asarray(data), name)
    raise InputError(f"{name} is a {type(data).__name__}; give a data frame, an array or a path")


def _dense(data: Any, name: str) -> Any:
    """A SciPy matrix or a tensor in any layout, as NumPy can take it."""
    if hasattr(data, "toarray"):
        limit_sparse(data.shape, name)
        return data.toarray(order="F")
    if not hasattr(data, "detach"):
        return data
    data = data.detach().cpu()
    if "sparse" in str(data.layout):
        limit_sparse(data.shape, name)
        data = data.to_dense()
    return data.float() if data.is_floating_point() and data.element_size() < 4 else data


def _limit_records(records: Any, name: str) -> None:
    """Check the size and depth of nested dicts and lists, which may even contain themselves."""
    level, columns, cells, filled = [list(records)], 0, 0, 0
    for _ in range(DEEPEST + 1):
        below: list[list[Any]] = []
        for values in level:
            fields: dict[Any, list[Any]] = {}
            items, objects = dict[int, Any](), 0
            for value in values:
                if isinstance(value, dict):
                    objects, filled = objects + 1, filled + len(value)
                    for key, cell in value.items():
                        nested = fields.setdefault(key, [])
                        if isinstance(cell, dict | list):
                            nested.append(cell)
                elif isinstance(value, list) and value and isinstance(value[0], dict | list):
                    items |= {id(item): item for item in value}
            columns += sum(not nested for nested in fields.values())
            cells += objects * len(fields)
            below += filter(None, [*fields.values(), list(items.values())])
        limit_columns(columns + len(below), name)
        limit_grid(cells, 10 * filled, name)  # As text, a filled cell takes about ten bytes.
        if not (level := below):
            return
    limit_depth(DEEPEST + 1, name)


def _from_pandas(data: Any, name: str) -> tuple[pa.Table, frozenset[str]]:
    """The frame with its named index, and the columns that mix numbers with text."""
    from pandas import SparseDtype

    frame = data.to_frame(data.name or "column_0") if data.ndim == 1 else data
    named = any(key is not None and key not in frame.columns for key in frame.index.names)
    if named or (frame.index.dtype.kind == "M" and frame.index.name is None):
        frame = frame.reset_index()
    names = [str(key) for key in frame.columns]
    limit_columns(len(names), name)
    require_distinct(names, name)
    limit_sparse((len(frame), sum(isinstance(t, SparseDtype) for t in frame.dtypes)), name)
    columns, mixed = [], set()
    for key, (_, column) in zip(names, frame.items(), strict=True):
        if column.dtype == object:
            _limit_records(column, name)
            if _is_mixed(column):
                column = column.astype("string")
                mixed.add(key)
        try:
            columns.append(pa.array(_plain(column), from_pandas=True))
        except (pa.ArrowException, OverflowError, TypeError):
            raise InputError(
                f"{name}: column {key!r} holds {column.dtype} values of no one readable type; "
                "convert it to numbers or text, or drop it"
            ) from None
    return pa.table(columns, names=names), frozenset(mixed)


def _is_mixed(column: Any) -> bool:
    from pandas.api.types import infer_dtype

    return infer_dtype(column) in ("mixed", "mixed-integer", "unknown-array") and not any(
        isinstance(cell, list | tuple | dict | np.ndarray) for cell in column
    )


def _plain(column: Any) -> Any:
    """A pandas column in a type that both Arrow and Polars have."""
    from pandas import IntervalDtype, PeriodDtype, SparseDtype
    from pandas.api.types import infer_dtype

    dtype = column.dtype
    if isinstance(dtype, SparseDtype):
        return column.sparse.to_dense()
    if isinstance(dtype, PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(dtype.categories.dtype if dtype == "category" else dtype, IntervalDtype):
        return column.astype("string")
    if dtype == object and infer_dtype(column) in ("integer", "decimal"):  # noqa: E721
        if any(isinstance(cell, int | Decimal) and _is_wide(cell) for cell in column):
            return column.map(float, na_action="ignore").astype("Float64")
    elif isinstance(dtype, np.dtype) and dtype.kind in "iuf":
        return _native(column.to_numpy())
    return column


def _is_wide(number: int | Decimal) -> bool:
    """Whether a number is too large or too precise for Arrow."""
    if isinstance(number, int):
        return not -(2**63) <= number < 2**63
    return number.is_infinite() or (number.is_finite() and abs(number.adjusted()) > 18)
