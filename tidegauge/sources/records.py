"""JSON Lines, or one JSON array of records."""

import json
from pathlib import Path

import polars as pl

from tidegauge.sources.storage import HELD_BYTES, bytes_of, head_of, size_of


def scan_records(text: Path | bytes) -> pl.LazyFrame:
    """The records in UTF-8 text, typed from all of them."""
    start = head_of(text).decode("utf-8-sig", "ignore").lstrip()
    if not start:
        return pl.LazyFrame()
    try:
        return _scan(text, array=start.startswith("["))
    except pl.exceptions.PolarsError:
        # Python writes NaN and Infinity, which Polars refuses. It also says where a fault is.
        return _scan(_respelt(bytes_of(text), array=start.startswith("[")), array=True)


def _scan(text: Path | bytes, *, array: bool) -> pl.LazyFrame:
    if array:
        return pl.read_json(bytes_of(text), infer_schema_length=None).lazy()
    if isinstance(text, Path) and size_of(text) > HELD_BYTES:
        schema = pl.scan_ndjson(text, infer_schema_length=None).collect_schema()
        return pl.scan_ndjson(text, schema=schema)
    frame = pl.read_ndjson(bytes_of(text), infer_schema_length=None)
    if frame.height == 1 and all(dtype.is_nested() for dtype in frame.dtypes):
        raise ValueError(
            "it is one JSON object; write an object a row (in pandas, orient='records')"
        )
    return frame.lazy()


def _respelt(content: bytes, *, array: bool) -> bytes:
    records = []
    for number, line in enumerate([content] if array else content.splitlines()):
        try:
            record = json.loads(line, parse_constant=_constant) if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(
                f"line {number + error.lineno} is not JSON ({error.msg}, at character "
                f"{error.colno}); each line must be one whole object"
            ) from None
        records += record if isinstance(record, list) else [record]
    return json.dumps(records).encode()


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name
