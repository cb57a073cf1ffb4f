"""Open a monitor's source for a window, with its times in UTC."""

from contextlib import suppress
from functools import cached_property

import polars as pl

from tidegauge.config.monitor import Monitor
from tidegauge.config.source import Source
from tidegauge.errors import InputError
from tidegauge.schema.event_time import cut, with_utc_times, without_far_rows
from tidegauge.sources.databases import database_parts, open_database
from tidegauge.sources.files import Files
from tidegauge.sources.functions import call_function
from tidegauge.sources.names import respell
from tidegauge.sources.parts import Near, Part
from tidegauge.sources.table import Table
from tidegauge.windows import Window

_ISO_OR_DIGITS = r"^(\d{4}-\d\d-\d\d([T ].*)?|\d{8,}(\.\d*)?|)$"


class Reader:
    """One source of a monitor. Its files are listed once, however many windows are read."""

    def __init__(self, source: Source, monitor: Monitor) -> None:
        self._source, self._monitor = source, monitor

    def rows(self, window: Window | None, *, once: bool = False) -> Table:
        """The rows in the window. Without a window, the source may have no times.

        With ``once``, text is held rather than parsed again for each step that follows.
        """
        source, monitor, time = self._source, self._monitor, self._monitor.time_column

        def trim(file: Table) -> Table:
            return without_far_rows(file, time, window) if window else file

        if source.url:
            table = open_database(source, monitor, window)
        elif source.function:
            table = call_function(source, window)
        else:
            table = self._files.open(trim, self._near(window) if window else None)
        table = respell(trim(table) if once else table, monitor)
        if not table.schema:
            table = table.having(pl.LazyFrame(schema={time: pl.Null}))
        if window is None and time not in table.schema:
            return table
        table = with_utc_times(table, time, monitor.windows.timezone, near=window)
        return cut(table, time, window) if window else table

    def parts(self, window: Window) -> list[Part] | None:
        """The parts with rows in the window, unless the source is small or cannot tell them."""
        source, near = self._source, self._near(window)
        if source.url:
            return database_parts(source, self._monitor, near, self._monitor.windows.period)
        return None if source.function else self._files.parts(near)

    @cached_property
    def _files(self) -> Files:
        assert self._source.path, "a model's version is resolved before its data is read"
        return Files(self._source.path, self._source)

    def _near(self, window: Window) -> Near:
        return Near(self._monitor.time_column, self._monitor.windows.timezone, window, self._times)

    def _times(self, table: Table) -> pl.Series | None:
        """A date such as 01/02/2025 may be settled only by other files, so it stays in doubt."""
        table, time = respell(table, self._monitor), self._monitor.time_column
        if time not in table.schema:
            return None if table.schema and table.size else pl.Series(dtype=pl.Datetime("us"))
        table = table.without(set(table.schema) - {time, table.parsing.time_of_day})
        if not (table.schema[time].is_temporal() or table.parsing.date_format):
            table = table.held()
            is_plain = table.column(time).cast(pl.String).str.contains(_ISO_OR_DIGITS).all()
            if not table.collect(table.rows.select(is_plain)).item():
                return None
        with suppress(InputError):
            table = with_utc_times(table, time, self._monitor.windows.timezone)
            return table.collect(table.rows.select(table.column(time))).to_series().alias("time")
        return None


def open_source(
    source: Source, monitor: Monitor, window: Window | None, *, once: bool = False
) -> Table:
    """A source's rows in one window."""
    return Reader(source, monitor).rows(window, once=once)
