"""Turn the cells that a driver gives into typed columns."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import polars as pl
import sqlalchemy as sql

from tidegauge.sources.sql.connections import MYSQL

MYSQL_TIMESTAMP, MYSQL_DATES = 7, (10, 12)  # Type codes. The dates are DATE and DATETIME.
_BATCH_ROWS = 2000  # Many more outlive Python's quick garbage collections, and cost full ones.
_NATIVE = {bool, int, float, str, bytes, date, datetime, time, timedelta, list}
_DUCKDB_INFINITIES = {date.min, date.max, datetime.min, datetime.max}


def fetch(connection: sql.Connection, select: Any) -> tuple[pl.DataFrame, frozenset[str]]:
    """The rows, and the columns that have cells of several types."""
    result = connection.execute(select, execution_options={"yield_per": _BATCH_ROWS})
    names, codes = list(result.keys()), [column[1] for column in result.cursor.description]
    frames = [pl.DataFrame(schema=dict.fromkeys(names, pl.Null))]
    mixed, dialect = set[str](), connection.dialect.name
    for batch in result.partitions():
        columns = zip(names, codes, zip(*batch, strict=True), strict=True)
        frames.append(
            pl.DataFrame([_series(n, _true_times(c, k, dialect), mixed) for n, k, c in columns])
        )
    return pl.concat(frames, how="vertical_relaxed"), frozenset(mixed)


def _true_times(cells: Sequence[Any], code: Any, dialect: str) -> Sequence[Any]:
    """Null MySQL's zero dates and DuckDB's infinities, and mark MySQL's timestamps as UTC."""
    if dialect in MYSQL and code == MYSQL_TIMESTAMP:
        return [cell.replace(tzinfo=UTC) if isinstance(cell, datetime) else None for cell in cells]
    if dialect in MYSQL and code in MYSQL_DATES:
        return [cell if isinstance(cell, date) else None for cell in cells]
    if dialect == "duckdb" and re.fullmatch(r"DATE|TIMESTAMP[\w ]*", str(code)):
        return [None if cell in _DUCKDB_INFINITIES else cell for cell in cells]
    return cells


def _series(name: str, cells: Sequence[Any], mixed: set[str]) -> pl.Series:
    """One batch of a column. Its name is added to ``mixed`` if it has cells of several types."""
    types = set(map(type, cells)) - {type(None)}
    if len(types) <= 1 and types <= _NATIVE:
        return pl.Series(name, cells, strict=False)
    if types <= {int, float, Decimal}:
        return pl.Series(name, [None if cell is None else float(cell) for cell in cells])
    if len(types) > 1:
        mixed.add(name)
    spell = (lambda cell: json.dumps(cell, sort_keys=True)) if dict in types else str
    return pl.Series(name, [None if cell is None else spell(cell) for cell in cells])
