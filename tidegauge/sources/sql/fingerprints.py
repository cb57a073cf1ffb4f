"""Have the database sum up each period, so that only the changed ones need to be fetched."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

import polars as pl
import sqlalchemy as sql

from tidegauge.config.settings import Settings
from tidegauge.config.source import Source
from tidegauge.sources.parts import Near, Part, bounded_parts, digest
from tidegauge.sources.sql.rows import fetch
from tidegauge.sources.sql.selection import Selection
from tidegauge.sources.sql.statements import bound
from tidegauge.windows import DAY, Periods, Window

FEWEST_CELLS = 2_000_000
"""A span with fewer is fetched whole at each check, which takes a second or two."""
_MOST_BUCKETS, _PROBED_ROWS = 400, 1000


def fingerprints(
    connection: sql.Connection, source: Source, settings: Settings, near: Near, period: timedelta
) -> list[Part] | None:
    selection = Selection(connection, source, settings, near.window)
    if not selection.where:
        return None
    rows, width = connection.scalar(selection.select(sql.func.count())), len(selection.columns)
    if (rows or 0) * width < FEWEST_CELLS:
        return None
    types = _types(connection, selection)
    cells = [column.element.label(f"c{k}") for k, column in enumerate(selection.columns)]
    bucket = _bucket(selection, near, period).label("bucket")
    inner = sql.select(bucket, selection.time.label("time"), *cells)
    table = inner.select_from(selection.origin.rows).where(*selection.where).subquery("cells")
    sums = [each for k, dtype in enumerate(types) for each in _sums(table.c[f"c{k}"], dtype)]
    sums = [sql.func.min(table.c.time), sql.func.max(table.c.time), sql.func.count(), *sums]
    labelled = (each.label(f"s{k}") for k, each in enumerate(sums))
    query = selection.origin.headed(sql.select(*labelled).group_by(table.c.bucket))
    try:
        found = fetch(connection, query)[0].sort("s0")
    except sql.exc.DBAPIError:  # Too many columns, or a type that it cannot sum.
        return None
    # A database may add floats in any order.
    found = found.with_columns(pl.selectors.float().exclude("s0", "s1").round_sig_figs(11))
    names = [str(column.name) for column in selection.columns]
    versions = [digest((names, row)) for row in found.iter_rows()]
    return bounded_parts(found["s0"], found["s1"], [*found["s2"]], versions, width, near, source)


def _types(connection: sql.Connection, selection: Selection) -> list[pl.DataType]:
    """Each column's type, from its first values. A new or sparse column may have them far down."""
    types = fetch(connection, selection.select(limit=_PROBED_ROWS))[0].dtypes
    for k, column in enumerate(selection.columns):
        if types[k] == pl.Null and not isinstance(column.element, sql.Null):
            where = [*selection.where, column.element.is_not(None)]
            filled = selection.origin.select(column, where=where, limit=_PROBED_ROWS)
            types[k] = fetch(connection, filled)[0].dtypes[0]
    return types


def _bucket(selection: Selection, near: Near, period: timedelta) -> Any:
    """A number that rises at each period's start, or at the nearest that the column can tell."""
    periods = Periods(length=min(period, DAY), timezone=near.timezone, origin=near.window.end)
    numbers = periods.numbers(Window(((near.window.start, near.window.end + 4 * DAY),)))
    step = 1 + len(numbers) // _MOST_BUCKETS
    windows = (periods.window([k]) for k in numbers if not k % step)
    edges = sorted({start for window in windows for start, _ in selection.ranges(window)})
    cases: Any = (
        (selection.time < bound(e), sql.literal_column(str(k))) for k, e in enumerate(edges)
    )
    return sql.case(*cases, else_=sql.literal_column("-1"))


def _sums(column: Any, dtype: pl.DataType) -> Iterator[Any]:
    """Aggregates that every SQL dialect has, of which a correction changes at least one."""
    yield sql.func.count(column)
    if dtype.is_numeric():
        yield sql.func.sum(column * sql.literal_column("1e0"))
    elif dtype == pl.String:
        text = sql.cast(column, sql.String)
        yield sql.func.sum(sql.func.char_length(text) * sql.literal_column("1e0"))
        yield from (sql.func.min(text), sql.func.max(text))
    elif dtype.is_temporal():
        yield from (sql.func.min(column), sql.func.max(column))
    elif dtype == pl.Boolean:
        yield sql.func.count(sql.case((column == sql.true(), sql.literal_column("1"))))
