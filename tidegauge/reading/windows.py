"""Open two tables, or a monitor's sources, and cut the windows from them."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.config.source import Parsing, Source
from tidegauge.reading.samples import read_samples
from tidegauge.reading.timelines import Past, monitor_timeline, table_timeline, unread_since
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
    samples = read_samples(tables, (None, None), Schema(), settings, periods, seed)
    return replace(samples, timeline=table_timeline(samples, tables))


def _open_table(data: Any, name: str, parsing: Parsing) -> Table:
    """Open a path, or wrap what is in memory."""
    if isinstance(data, str | os.PathLike):
        return open_files(os.fspath(data), parsing)
    return from_memory(data, name, parsing)


def pull(
    monitor: Monitor,
    bounds: Bounds,
    *,
    seed: int,
    schema: Schema | None = None,
    past: Past | None = None,
) -> Samples:
    """The windows of one check, under the ``schema`` that the monitor's last check left.

    With a ``past``, the periods that it lacks are read too, for the samples' timeline.
    """
    whole = _span(monitor, bounds, past)
    rows = _open(monitor.source, monitor, whole, once=True)
    own = monitor.reference and _open(monitor.reference, monitor, bounds.reference)
    return _windows(own or rows, rows, monitor, bounds, seed, schema or Schema(), past)


def _span(monitor: Monitor, bounds: Bounds, past: Past | None) -> Window:
    """The stretch of the source that a check reads."""
    shared = bounds.reference if monitor.reference is None else None
    spans = [*(shared.spans if shared else ()), *bounds.current.spans]
    starts = [start for start, _ in spans] + ([unread_since(monitor, bounds, past)] if past else [])
    start = bounds.periods.floor(min(starts)) if past else min(starts)
    return Window(((start, max(end for _, end in spans)),))


class HeldSource:
    """A monitor's rows, read once, to cut the windows of many checks from."""

    def __init__(self, monitor: Monitor, schedule: Sequence[Bounds]) -> None:
        spans = [_span(monitor, bounds, Past()) for bounds in (schedule[0], schedule[-1])]
        whole = Window(((spans[0].start, max(span.end for span in spans)),))
        self._monitor = monitor
        self._rows = self._hold(_open(monitor.source, monitor, whole))
        self._references: dict[Window | None, Table] = {}

    def pull(
        self, bounds: Bounds, *, seed: int, schema: Schema | None = None, past: Past | None = None
    ) -> Samples:
        """The same samples as ``pull`` gives."""
        monitor, window = self._monitor, bounds.reference
        if monitor.reference and window not in self._references:
            self._references[window] = self._hold(_open(monitor.reference, monitor, window))
        reference = self._references.get(window, self._rows)
        return _windows(reference, self._rows, monitor, bounds, seed, schema or Schema(), past)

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
        assert source.path, "a model's version is resolved before its data is read"
        table = open_files(source.path, source, trim)
    table = respell(trim(table) if once else table, monitor)
    if not table.schema:
        table = table.having(pl.LazyFrame(schema={time: pl.Null}))
    if window is None and time not in table.schema:
        return table
    table = with_utc_times(table, time, monitor.windows.timezone, near=window)
    return cut(table, time, window) if window else table


def _windows(
    reference: Table,
    current: Table,
    monitor: Monitor,
    bounds: Bounds,
    seed: int,
    known: Schema,
    past: Past | None,
) -> Samples:
    windows = bounds.reference, bounds.current
    tables = [
        cut(table, monitor.time_column, window) if window else table
        for table, window in zip((reference, current), windows, strict=True)
    ]
    config = settings_digest(monitor)
    known = known if known.config == config else Schema(config=config)
    samples = read_samples(tables, windows, known, monitor.settings, bounds.periods, seed)
    if past is None:
        return samples
    rows = cut(current, monitor.time_column, _span(monitor, bounds, past))
    return replace(samples, timeline=monitor_timeline(samples, rows, monitor, bounds, past))


def settings_digest(monitor: Monitor) -> str:
    """A digest of the settings that decide a schema, and so the profiles."""
    sources = [source for source in (monitor.source, monitor.reference) if source]
    parsing = [source.model_dump(include=set(Parsing.model_fields)) for source in sources]
    settings = monitor.model_dump(include={"time_column", "unit", "columns", "segments"})
    given = settings, monitor.windows.period, parsing, [source.identify() for source in sources]
    return hashlib.sha256(repr(given).encode()).hexdigest()[:16]
