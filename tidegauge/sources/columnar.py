"""Parquet and Arrow files: their size in memory, and the reader that knows their types."""

import struct
from collections.abc import Iterator
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from tidegauge.sources.arrow_types import readable_schema, scan_batches
from tidegauge.sources.limits import limit_bytes, limit_values
from tidegauge.sources.storage import File

_PANDAS_INDEX = "__index_level_0__"  # Row numbers, which pandas saves once rows were filtered.
_MAGIC = b"ARROW1"
_DICTIONARIES, _BATCHES = 2, 3  # Fields of the footer, in Arrow's File.fbs.
_NODES, _BUFFERS, _COMPRESSION = 1, 2, 3  # Fields of a record batch, in Message.fbs.


def scan_parquet(file: File, name: str) -> pl.LazyFrame:
    """Scan with Polars, which skips unneeded row groups, or with Arrow for types Polars lacks."""

    def opened() -> pa.NativeFile:
        if file.store:
            return file.store.open_input_file(file.location.partition("://")[2])
        return pa.OSFile(file.location)

    def read(columns: list[str] | None) -> Iterator[pa.RecordBatch]:
        with opened() as stream:
            yield from pq.ParquetFile(stream).iter_batches(columns=columns)

    with opened() as stream:
        parquet, stored = pq.ParquetFile(stream), stream.size()
    schema, footer = parquet.schema_arrow, parquet.metadata
    is_native = readable_schema(schema, name) == schema
    groups = [footer.row_group(k) for k in range(footer.num_row_groups)]
    chunks = [group.column(k) for group in groups for k in range(group.num_columns)]
    limit_values(sum(chunk.num_values for chunk in chunks), stored, name, rows=footer.num_rows)
    limit_bytes(sum(chunk.total_uncompressed_size for chunk in chunks), stored, name)
    if is_native:
        rows = pl.scan_parquet(file.location, glob=False, hive_partitioning=False, **file.options)
    else:
        rows = scan_batches(read, schema, name)
    return _without_index(rows, schema)


def scan_arrow(content: Path | bytes, name: str) -> pl.LazyFrame:
    """Scan Arrow IPC data, in the file or the stream format."""
    data = pa.py_buffer(content) if isinstance(content, bytes) else _mapped(content)
    is_file = data[: len(_MAGIC)].to_pybytes() == _MAGIC
    schema = (pa.ipc.open_file if is_file else pa.ipc.open_stream)(data).schema
    is_native = readable_schema(schema, name) == schema
    messages = _file_messages(data) if is_file else pa.ipc.MessageReader.open_stream(data)
    sizes = [_sizes(message) for message in messages if message.type != "schema"]
    limit_values(sum(values for values, _ in sizes), data.size, name)
    limit_bytes(sum(size for _, size in sizes), data.size, name)

    def read(_: list[str] | None) -> Iterator[pa.RecordBatch]:
        if not is_file:
            return iter(pa.ipc.open_stream(data))
        reader = pa.ipc.open_file(data)
        return map(reader.get_batch, range(reader.num_record_batches))

    if not is_native:
        rows = scan_batches(read, schema, name)
    elif is_file:
        rows = pl.scan_ipc(content, glob=False, hive_partitioning=False)
    else:
        rows = pl.read_ipc_stream(content).lazy()
    return _without_index(rows, schema)


def _mapped(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as stream:
        return stream.read_buffer()


def _without_index(rows: pl.LazyFrame, schema: pa.Schema) -> pl.LazyFrame:
    has_index = _PANDAS_INDEX in schema.names and schema.field(_PANDAS_INDEX).type == pa.int64()
    return rows.drop(_PANDAS_INDEX) if has_index else rows


# Arrow's readers tell a batch's size only after they have decompressed it, so these functions
# take it from the FlatBuffers metadata.


def _file_messages(data: pa.Buffer) -> Iterator[pa.ipc.Message]:
    end = data.size - len(_MAGIC) - 4
    footer = data[end - struct.unpack_from("<i", data, end)[0] : end]
    for field in (_DICTIONARIES, _BATCHES):
        for offset, _, _ in _structs(footer, _follow(footer, 0), field, "<qqq"):
            yield pa.ipc.read_message(data[offset:])


def _sizes(message: pa.ipc.Message) -> tuple[int, int]:
    """The values in a batch, and its bytes once decompressed."""
    metadata = message.metadata
    batch = _follow(metadata, _field(metadata, _follow(metadata, 0), 2))
    if message.type == "dictionary":
        batch = _follow(metadata, _field(metadata, batch, 1))
    values = sum(max(length, 0) for length, _ in _structs(metadata, batch, _NODES, "<qq"))
    if not _field(metadata, batch, _COMPRESSION):
        return values, 0
    starts = [start for start, size in _structs(metadata, batch, _BUFFERS, "<qq") if size]
    return values, sum(max(struct.unpack_from("<q", message.body, at)[0], 0) for at in starts)


def _follow(data: pa.Buffer, place: int) -> int:
    return place + struct.unpack_from("<I", data, place)[0]


def _field(data: pa.Buffer, table: int, number: int) -> int:
    """Where a table's field is, or 0 if it is absent."""
    layout = table - struct.unpack_from("<i", data, table)[0]
    if 4 + 2 * number >= struct.unpack_from("<H", data, layout)[0]:
        return 0
    offset = struct.unpack_from("<H", data, layout + 4 + 2 * number)[0]
    return offset and table + offset


def _structs(data: pa.Buffer, table: int, number: int, form: str) -> Iterator[tuple[int, ...]]:
    if place := _field(data, table, number):
        start = _follow(data, place)
        size = struct.unpack_from("<I", data, start)[0] * struct.calcsize(form)
        yield from struct.iter_unpack(form, memoryview(data)[start + 4 : start + 4 + size])
