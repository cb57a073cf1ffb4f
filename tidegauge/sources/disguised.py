"""Timestamps that a typed table keeps as ISO text or as epochs.

Left as they are, they would be a new level or a larger number every day, and so always drift.
"""

import re
from collections.abc import Sequence

import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.dtypes import match_names
from tidegauge.encoding.epochs import from_epoch, ticks_a_second
from tidegauge.sources import dates
from tidegauge.sources.cells import BLANKS
from tidegauge.sources.table import Table
from tidegauge.sources.times import iso_times

_TIME_WORD = r"(^|[\W_])(time|ts|at|date|datetime|created|updated)([\W_](s|ms|us|ns|utc))?$"
_TIME_NAME = rf"(?i:timestamp|epoch|{_TIME_WORD})|[a-z](At|Time|Date)$"
_PLAUSIBLE_SECONDS = 946_684_800, 2_208_988_800  # 2000 to 2040
_GLANCE = 200


def with_disguised_times(tables: Sequence[Table], settings: Settings, timezone: str) -> list[Table]:
    """Both tables, with such columns as timestamps wherever all values in both allow it."""
    columns = settings.columns
    kept = {*columns.declared, *settings.segments, settings.unit, columns.key}
    twins = match_names(*(list(table.schema) for table in tables))
    pairs = [pair for pair in twins.items() if pair[0] not in kept]
    suspects = [_suspects(table) for table in tables]
    changes: tuple[list[pl.Expr], list[pl.Expr]] = ([], [])
    for pair in pairs:
        if any(name in names for name, names in zip(pair, suspects, strict=True)):
            before, after = (_as_times(t, n, timezone) for t, n in zip(tables, pair, strict=True))
            if before is not None and after is not None:
                changes[0].append(before.alias(pair[0]))
                changes[1].append(after.alias(pair[1]))
    return [
        table.having(table.rows.with_columns(change)) if change else table
        for table, change in zip(tables, changes, strict=True)
    ]


def _suspects(table: Table) -> set[str]:
    """The columns whose name or first cells suggest times."""
    named = {
        n for n, dtype in table.schema.items() if dtype.is_numeric() and re.search(_TIME_NAME, n)
    }
    text = [
        i for i, dtype in enumerate(table.schema.dtypes()) if dtype in (pl.String, pl.Categorical)
    ]
    if not text:
        return named
    head = table.rows.select(pl.nth(text)).head(_GLANCE)
    spelt = table.collect(head.select(pl.all().cast(pl.String).str.contains(dates.ISO).any()))
    return named | {column.name for column in spelt if column[0]}


def _as_times(table: Table, name: str, timezone: str) -> pl.Expr | None:
    column, dtype = table.column(name), table.schema[name]
    if dtype in (pl.Date, pl.Datetime, pl.Null):
        return column
    if dtype.is_numeric():
        number = column.cast(pl.Float64)
        ends = table.collect(table.rows.select(low=number.min(), high=number.max())).row(0)
        return from_epoch(column, dtype) if all(map(_is_plausible, ends)) else None
    if dtype not in (pl.String, pl.Categorical):
        return None
    if (iso := iso_times(table, name)) is not None:
        return iso
    cells = table.spellings(name)
    cells = cells.filter(~cells.is_in(BLANKS))
    if not cells.str.contains(dates.ISO).all():
        return None
    times = next(iter(dates.readings(cells, None, timezone).values()))
    return None if times.has_nulls() else table.recoded(name, cells, times)


def _is_plausible(number: float | None) -> bool:
    if number is None:
        return True
    ticks = ticks_a_second(number)
    return ticks is not None and _PLAUSIBLE_SECONDS[0] <= number / ticks < _PLAUSIBLE_SECONDS[1]
