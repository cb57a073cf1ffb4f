"""JSON Lines, or one JSON document that holds rows."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from tidegauge.sources.json_layouts import rows_of
from tidegauge.sources.json_shape import measure
from tidegauge.sources.storage import HELD_BYTES, buffer_of

_INFINITIES = {name: name for name in ("Infinity", "-Infinity")}


def scan_records(text: Path | bytes, name: str, *, lines: bool) -> pl.LazyFrame:
    """Read the records in UTF-8 text, inferring types from all of them.

    With ``lines``, a single line is one row, and not a wrapper around rows.
    """
    content = buffer_of(text)
    start = content[: 2**16].decode("utf-8-sig", "ignore").lstrip()
    if not start:
        return pl.LazyFrame()
    shape = measure(memoryview(content))
    shape.limit_depth(name)
    is_row = lines and start.startswith("{") and "\n" not in start.rstrip()
    whole = shape.documents == 1 and not is_row
    if re.match(r"\[\s*\{" if whole else r"\{", start):
        shape.limit_keys(name)
        with suppress(pl.exceptions.PolarsError):
            return _scan(text, array=whole)
    # Python also reads NaN and Infinity, which Polars refuses, and it says where a fault is.
    rows = rows_of(_parsed(content[:], 0) if whole else _parsed_lines(content[:]), name)
    standard = json.dumps(rows).encode()
    measure(standard).limit_keys(name)
    with suppress(pl.exceptions.PolarsError):
        return _scan(standard, array=True) if rows else pl.LazyFrame()
    raise ValueError("each row must be an object, and a key must be nested in the same way in all")


def _scan(text: Path | bytes, *, array: bool) -> pl.LazyFrame:
    if array:
        return pl.read_json(buffer_of(text)[:], infer_schema_length=None).lazy()
    if isinstance(text, Path) and len(buffer_of(text)) > HELD_BYTES:
        schema = pl.scan_ndjson(text, infer_schema_length=None).collect_schema()
        rows = pl.scan_ndjson(text, schema=schema)
    else:
        rows = pl.read_ndjson(buffer_of(text)[:], infer_schema_length=None).lazy()
    match rows.collect_schema().dtypes():
        case [pl.List(inner=pl.Struct())]:  # A batch a line, such as {"instances": [...]}.
            return rows.select(pl.first().explode().drop_nulls().struct.unnest())
    return rows


def _parsed_lines(content: bytes) -> list[Any]:
    lines = [_parsed(line, k) for k, line in enumerate(content.splitlines()) if line.strip()]
    batches = [isinstance(line, list) and all(type(x) is dict for x in line) for line in lines]
    return [
        row
        for line, is_batch in zip(lines, batches, strict=True)
        for row in (line if is_batch else [line])
    ]


def _parsed(content: bytes, lines_above: int) -> Any:
    """Parse JSON, reading NaN as null and infinity as text."""
    try:
        return json.loads(content, parse_constant=_INFINITIES.get)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"line {lines_above + error.lineno} is not JSON ({error.msg}, at character "
            f"{error.colno}); write one document, or one whole object a line"
        ) from None
