"""Open two tables, or a monitor's sources, and cut the windows from them."""

import hashlib
import os
from datetime import datetime
from typing import Any

import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.config.source import Parsing, Source
from tidegauge.reading.samples import read_samples
from tidegauge.schema import Schema
from tidegauge.schema.event_time import cut, with_utc_times, without_far_rows
from tidegauge.sources.databases import open_database
from tidegauge.sources.files import open_files
from tidegauge.sources.frames import from_memory
from tidegauge.sources.functions import call_function
from tidegauge.sources.limits import MOST_CELLS
from tidegauge.sources.names import respell, unread
from tidegauge.sources.table import Table
from tidegauge.windows import Bounds, Periods, Window


def read_tables(
    reference: Any,
    current: Any,
    settings: Settings,
    *,
    seed: int,
    periods: Periods | None = None,
    parsing: Parsing | None = None,
) -> Samples:
    """Two whole tables, each a path, a data frame or an array."""
    periods, parsing = periods or Periods(), parsing or Parsing()
    tables = [
        respell(_open_table(data, f"the {side} table", parsing), settings)
        for side, data in (("reference", reference), ("current", current))
    ]
    if time := settings.time_column:
        # Without the column, the current table is invalid data rather than a mistake in settings.
        tables = [
            with_utc_times(table, time, periods.timezone, other=other)
            if time in table.schema or (table.schema and time not in other.schema)
            else table
            for table, other in (tables, tables[::-1])
        ]
    return read_samples(tables, (None, None), Schema(), settings, periods, seed)


def _open_table(data: Any, name: str, parsing: Parsing) -> Table:
    """Open a path, or wrap what is in memory."""
    if isinstance(data, str | os.PathLike):
        return open_files(os.fspath(data), parsing)
    return from_memory(data, name, parsing)


def pull(monitor: Monitor, bounds: Bounds, *, seed: int, schema: Schema | None = None) -> Samples:
    """The windows of one check, under the ``schema`` that the monitor's last check left."""
    shared = bounds.reference if monitor.reference is None else None
    spans = sorted([*(shared.spans if shared else ()), *bounds.current.spans])
    whole = Window(((spans[0][0], max(end for _, end in spans)),))
    rows = _open(monitor.source, monitor, whole, once=True)
    own = monitor.reference and _open(monitor.reference, monitor, bounds.reference)
    return _windows(own or rows, rows, monitor, bounds, seed, schema or Schema())


class History:
    """A monitor's rows from ``start`` to ``end``, read once, to cut many checks' windows from."""

    def __init__(self, monitor: Monitor, start: datetime, end: datetime) -> None:
        self._monitor = monitor
        self._rows = self._hold(_open(monitor.source, monitor, Window(((start, end),))))
        self._references: dict[Window | None, Table] = {}

    def pull(self, bounds: Bounds, *, seed: int, schema: Schema | None = None) -> Samples:
        """The same samples as ``pull`` gives."""
        monitor, window = self._monitor, bounds.reference
        if monitor.reference and window not in self._references:
            self._references[window] = self._hold(_open(monitor.reference, monitor, window))
        reference = self._references.get(window, self._rows)
        return _windows(reference, self._rows, monitor, bounds, seed, schema or Schema())

    def _hold(self, table: Table) -> Table:
        """In memory, unless it is so large that scanning it again for each check is the way."""
        if table.size * len(table.schema) > MOST_CELLS:
            return table
        skipped = unread(self._monitor) & set(table.schema)
        return table.having(table.rows.with_columns(pl.lit(None).alias(n) for n in skipped)).held()


def _open(source: Source, monitor: Monitor, window: Window | None, *, once: bool = False) -> Table:
    """A source's rows in the window, with UTC times. Without a window it may have no times.

    With ``once``, text is held rather than parsed again for each step that follows.
    """
    time = monitor.time_column

    def trim(file: Table) -> Table:
        return without_far_rows(file, time, window) if window else file

    if source.url:
        table = open_database(source, monitor, window)
    elif source.function:
        table = call_function(source, window)
    else:
        table = open_files(source.path or "", source, trim)
    table = respell(trim(table) if once else table, monitor)
    if not table.schema:
        table = table.having(pl.LazyFrame(schema={time: pl.Null}))
    if window is None and time not in table.schema:
        return table
    table = with_utc_times(table, time, monitor.windows.timezone, near=window)
    return cut(table, time, window) if window else table


def _windows(
    reference: Table, current: Table, monitor: Monitor, bounds: Bounds, seed: int, known: Schema
) -> Samples:
    windows = bounds.reference, bounds.current
    tables = [
        cut(table, monitor.time_column, window) if window else table
        for table, window in zip((reference, current), windows, strict=True)
    ]
    config = _digest(monitor)
    known = known if known.config == config else Schema(config=config)
    return read_samples(tables, windows, known, monitor.settings, bounds.periods, seed)


def _digest(monitor: Monitor) -> str:
    """A digest of the settings that decide a schema."""
    sources = [source for source in (monitor.source, monitor.reference) if source]
    parsing = [source.model_dump(include=set(Parsing.model_fields)) for source in sources]
    settings = monitor.model_dump(include={"time_column", "unit", "columns", "segments"})
    given = settings, monitor.windows.period, parsing, [source.describe() for source in sources]
    return hashlib.sha256(repr(given).encode()).hexdigest()[:16]
