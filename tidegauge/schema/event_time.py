"""Turn the time column, in whatever form it is kept, into UTC, and cut windows from it."""

from dataclasses import replace
from typing import cast
from zoneinfo import ZoneInfo

import polars as pl

from tidegauge.encoding.epochs import TICKS, UTC_TIME, from_epoch, ticks_a_second
from tidegauge.errors import InputError
from tidegauge.schema import dates
from tidegauge.schema.numbers import readings
from tidegauge.schema.text import BLANKS, choose_reading
from tidegauge.sources.names import require
from tidegauge.sources.table import Table, fold
from tidegauge.windows import Window

# A spreadsheet's numbers for 1982 and 2064, and for 1970.
_SERIAL_DAYS, _SERIAL_EPOCH = (30_000, 60_000), 25_569


def with_utc_times(
    table: Table,
    name: str,
    timezone: str,
    *,
    near: Window | None = None,
    other: Table | None = None,
) -> Table:
    """The table with its time column in UTC.

    Parameters
    ----------
    near
        Rows far outside this window may be left unread.
    other
        A table written by the same job, which may show whether days or months come first.
    """
    require(name, "time_column", table)
    dtype, column = table.schema[name], table.column(name)
    if dtype == pl.Null:
        column, dtype = column.cast(UTC_TIME), UTC_TIME
    if not dtype.is_temporal():
        column, dtype, table = _decoded(table, name, timezone, near, other)
    elif not isinstance(dtype, pl.Date | pl.Datetime):
        raise InputError(f"time_column: {name!r} holds {dtype}, not dates; name the date column")
    elif near:
        # If the time of day is in another column, this one gives only the date.
        span = Window((near.widened(),)) if table.parsing.time_of_day else near
        table = table.having(table.rows.filter(_roughly(column, dtype, span)))
    times = column.cast(pl.Datetime("us", getattr(dtype, "time_zone", None)))
    zoned = bool(getattr(dtype, "time_zone", None))
    clock = table.parsing.time_of_day
    if clock:
        times = times.dt.replace_time_zone(None).dt.truncate("1d") + _clock_times(table, clock)
    times = (
        times.dt.convert_time_zone("UTC")
        if zoned and not clock
        else dates.localize(times, timezone)
    )
    rows = table.rows.with_columns(times.alias(name))
    return replace(table, rows=rows, loose=table.loose - {name, clock}).without({clock or ""})


def cut(table: Table, name: str, window: Window) -> Table:
    """The rows of a table with UTC times that lie in the window."""
    return table.having(table.rows.filter(window.holds(table.column(name))))


def without_far_rows(table: Table, name: str, window: Window) -> Table:
    """Load a text table into memory, without rows whose ISO date is well outside the window."""
    spelt = [other for other in table.loose if fold(other) == fold(name)]
    if len(spelt) != 1 or table.parsing.date_format:
        return table
    day = table.column(spelt[0]).str.head(10)
    first, last = (pl.lit(moment.date().isoformat()) for moment in window.widened())
    far = day.str.contains(dates.ISO) & ~day.is_between(first, last)
    return table.having(table.rows.remove(far)).held()


def _iso_times(table: Table, name: str) -> pl.Expr | None:
    """A column of text as times, if all its cells have one ISO form."""
    text = table.column(name).cast(pl.String)
    first = table.collect(table.rows.select(text).head(100)).to_series()
    if (times := dates.like_first(text, first)) is None:
        return None
    whole = table.collect(table.rows.select(times.count() == text.count())).item()
    return times if whole else None


def _roughly(column: pl.Expr, dtype: pl.DataType, window: Window) -> pl.Expr:
    """A filter on the column as it is stored, which a scan can check against its statistics."""
    if zone := getattr(dtype, "time_zone", None):
        bounds = [moment.astimezone(ZoneInfo(zone)) for moment in (window.start, window.end)]
    else:
        bounds = [moment.replace(tzinfo=None) for moment in window.widened()]
    start, end = pl.Series(bounds).cast(dtype)
    return column.is_between(pl.lit(start, dtype), pl.lit(end, dtype))


def _decoded(
    table: Table, name: str, timezone: str, near: Window | None, other: Table | None
) -> tuple[pl.Expr, pl.DataType, Table]:
    """Parse numbers or text as times. Return the expression, its dtype and the filtered table."""
    column = table.column(name)
    if table.schema[name].is_numeric() and not table.parsing.date_format:
        largest = table.collect(table.rows.select(column.max().cast(pl.Float64))).item()
        if ticks := ticks_a_second(largest or 10**9):
            if near:
                start, end = (int(moment.timestamp()) for moment in near.widened())
                ranges = (column.is_between(start * n, end * n) for n in TICKS if n <= ticks)
                table = table.having(table.rows.filter(pl.any_horizontal(ranges)))
            return from_epoch(column, table.schema[name]), UTC_TIME, table
    if not table.parsing.date_format and (iso := _iso_times(table, name)) is not None:
        return iso, table.rows.select(iso).collect_schema().dtypes()[0], table
    raw, cells = _distinct(table, name)
    remedy = f"a date like the others; set {table.parsing.spelling('date_format')}"
    if not table.parsing.date_format and (counted := _from_numbers(cells)) is not None:
        times = counted
    else:
        found = dates.readings(cells, table.parsing.date_format, timezone)
        _refuse_unread(cells, next(iter(found.values())), name, table, remedy)
        hints = set()
        if len(found) > 1 and other and other.schema.get(name) == pl.String:
            hints = set(dates.readings(_distinct(other, name)[1], None, timezone))
        times = choose_reading(found, [hints], cells.alias(name), table)
    _refuse_unread(cells, times, name, table, remedy)
    return table.recoded(name, raw, times), times.dtype, table


def _from_numbers(cells: pl.Series) -> pl.Series | None:
    """Epochs, or a spreadsheet's count of days, as times."""
    if not readings(cells.head(100), ".")["."].count():
        return None
    numbers = readings(cells, ".")["."]
    largest = cast(float, numbers.max())
    if ticks_a_second(largest):
        return numbers.to_frame().select(from_epoch(pl.first(), numbers.dtype)).to_series()
    if _SERIAL_DAYS[0] <= cast(float, numbers.min()) and largest < _SERIAL_DAYS[1]:
        seconds = ((numbers - _SERIAL_EPOCH) * 86_400).round().cast(pl.Int64)
        return (seconds * 10**6).cast(pl.Datetime("us"))
    return None


def _clock_times(table: Table, name: str) -> pl.Expr:
    """A column of hours or clock times, as durations since midnight."""
    require(name, "time_of_day", table)
    if isinstance(table.schema[name], pl.Duration):
        return table.column(name).cast(pl.Duration("us"))
    raw, cells = _distinct(table, name)
    clocks = dates.time_of_day(
        cells.str.replace(r"^(\d\d?)$", "${1}:00").str.replace(r"^\S{10} ", "")
    )
    _refuse_unread(cells, clocks, name, table, "an hour or a clock time such as 18:30")
    return table.recoded(name, raw, clocks)


def _distinct(table: Table, name: str) -> tuple[pl.Series, pl.Series]:
    """A column's distinct values that are not blank, as they are stored and as trimmed text."""
    raw = table.spellings(name)
    cells = raw.str.strip_chars()
    if table.schema[name].is_float():
        cells = cells.str.strip_suffix(".0")
    filled = ~cells.is_in([*BLANKS, *table.parsing.null_values])
    return raw.filter(filled), cells.filter(filled)


def _refuse_unread(cells: pl.Series, read: pl.Series, name: str, table: Table, what: str) -> None:
    if len(unread := cells.filter(read.is_null())):
        raise InputError(
            f"{table.name}: {table.quote(unread.min())} in column {name!r} is not {what}, or add "
            f"it to {table.parsing.spelling('null_values')} to leave such rows out"
        )
