"""JSON Lines, or one JSON array of records."""

import json
from contextlib import suppress
from pathlib import Path

import polars as pl

from tidegauge.sources.storage import HELD_BYTES, buffer_of

_INFINITIES = {name: name for name in ("Infinity", "-Infinity")}


def scan_records(text: Path | bytes) -> pl.LazyFrame:
    """The records in UTF-8 text, typed from all of them."""
    start = buffer_of(text)[: 2**16].decode("utf-8-sig", "ignore").lstrip()
    if not start:
        return pl.LazyFrame()
    array = start.startswith("[")
    with suppress(pl.exceptions.PolarsError):
        return _scan(text, array=array)
    # Python writes NaN and Infinity, which Polars refuses. It also says where a fault is.
    with suppress(pl.exceptions.PolarsError):
        return _scan(_standard_json(buffer_of(text)[:], array=array), array=True)
    raise ValueError("each row must be an object, and a key must be nested in the same way in all")


def _scan(text: Path | bytes, *, array: bool) -> pl.LazyFrame:
    if array:
        return pl.read_json(buffer_of(text)[:], infer_schema_length=None).lazy()
    if isinstance(text, Path) and len(buffer_of(text)) > HELD_BYTES:
        schema = pl.scan_ndjson(text, infer_schema_length=None).collect_schema()
        return pl.scan_ndjson(text, schema=schema)
    frame = pl.read_ndjson(buffer_of(text)[:], infer_schema_length=None)
    if frame.height == 1 and all(dtype.is_nested() for dtype in frame.dtypes):
        raise ValueError(
            "it is one JSON object; write an object a row (in pandas, orient='records')"
        )
    return frame.lazy()


def _standard_json(content: bytes, *, array: bool) -> bytes:
    """The records as one array, with null for NaN and text for infinity."""
    records = []
    for number, line in enumerate([content] if array else content.splitlines()):
        try:
            record = json.loads(line, parse_constant=_INFINITIES.get) if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(
                f"line {number + error.lineno} is not JSON ({error.msg}, at character "
                f"{error.colno}); each line must be one whole object"
            ) from None
        records += record if isinstance(record, list) else [record]
    return json.dumps(records).encode()
