"""Arrow's types that Polars lacks, and the nearest that it has."""

import re
from collections.abc import Callable, Iterable, Iterator

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
from polars.io.plugins import register_io_source

from tidegauge.sources.limits import limit_columns, limit_depth
from tidegauge.sources.table import require_distinct

_OFFSET = re.compile(r"Z|(UTC|GMT)?[+-]\d\d?:?\d\d")
_WHOLE_HOURS = re.compile(r"[+-](0\d|1[0-2]):00")
_UNWRAPPED = ("arrow.json", "arrow.bool8", "arrow.fixed_shape_tensor")


def readable_schema(schema: pa.Schema, name: str) -> pa.Schema:
    """The schema in types that Polars reads. Most schemas are that already."""
    limit_columns(len(schema), name)
    require_distinct(schema.names, name)
    return pa.schema(_readable_field(field, name, 1) for field in schema)


def from_arrow(rows: pa.Table | pa.RecordBatch, name: str) -> pl.DataFrame:
    """Convert an Arrow table to Polars, casting the types that Polars lacks."""
    schema = readable_schema(rows.schema, name)
    columns = [_cast(column, to) for column, to in zip(rows.columns, schema.types, strict=True)]
    frame = pl.DataFrame(pa.table(columns, names=[f"c{i}" for i in range(len(schema))]))
    frame.columns = schema.names
    return frame


def scan_batches(
    read: Callable[[list[str] | None], Iterable[pa.RecordBatch]], schema: pa.Schema, name: str
) -> pl.LazyFrame:
    """Stream a file through Arrow's reader, which ``read`` opens for some columns or all."""

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for batch in read(columns):
            frame = from_arrow(batch.select(columns) if columns else batch, name)[:most]
            yield frame if predicate is None else frame.filter(predicate)
            if most is not None and not (most := most - len(frame)):
                return

    nulls = [pa.nulls(0, dtype) for dtype in readable_schema(schema, name).types]
    return register_io_source(frames, schema=from_arrow(pa.table(nulls, schema.names), name).schema)


def _readable_field(field: pa.Field, name: str, depth: int) -> pa.Field:
    return field.with_type(_readable(field.type, name, depth))


def _readable(dtype: pa.DataType, name: str, depth: int) -> pa.DataType:
    limit_depth(depth, name)
    if pa.types.is_decimal(dtype) and (dtype.bit_width > 128 or dtype.scale < 0):
        return pa.float64()
    if pa.types.is_timestamp(dtype) and _OFFSET.fullmatch(dtype.tz or ""):
        return dtype if _WHOLE_HOURS.fullmatch(dtype.tz) else pa.timestamp(dtype.unit, "UTC")
    if getattr(dtype, "extension_name", None) in _UNWRAPPED:
        return _readable(dtype.storage_type, name, depth)
    if pa.types.is_union(dtype) or pa.types.is_interval(dtype):
        return pa.string()
    if pa.types.is_struct(dtype):
        return pa.struct(_readable_field(field, name, depth + 1) for field in dtype)
    if pa.types.is_map(dtype):
        key, item = (_readable_field(f, name, depth + 1) for f in dtype.field(0).type)
        return pa.map_(key, item, dtype.keys_sorted)
    if not hasattr(dtype, "value_type") or isinstance(dtype, pa.BaseExtensionType):
        return dtype
    inner = _readable(dtype.value_type, name, depth + 1)
    if inner == dtype.value_type and not (_is_view(dtype) or pa.types.is_run_end_encoded(dtype)):
        return dtype
    is_encoded = pa.types.is_dictionary(dtype) or pa.types.is_run_end_encoded(dtype)
    return inner if is_encoded else pa.large_list(inner)


def _is_view(dtype: pa.DataType) -> bool:
    return pa.types.is_list_view(dtype) or pa.types.is_large_list_view(dtype)


def _cast(values: pa.Array | pa.ChunkedArray, dtype: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if values.type == dtype:
        return values
    if pa.types.is_run_end_encoded(values.type):
        return _cast(pc.run_end_decode(values), dtype)
    if pa.types.is_union(values.type) or pa.types.is_interval(values.type):
        return pa.array([None if cell is None else str(cell) for cell in values.to_pylist()], dtype)
    if pa.types.is_decimal(values.type):  # Cast directly, 0.25 would be 0.24999999999999997.
        values = values.cast(pa.string())
    if _is_view(values.type):  # Arrow's cast assumes that the views are in order.
        values = pa.array(values.to_pylist(), pa.large_list(values.type.value_type))
    return values.cast(dtype, safe=False)
