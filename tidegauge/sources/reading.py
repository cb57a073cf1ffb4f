"""The steps from a source to two samples: open, find the time, cut, type, sample."""

import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from tidegauge.check_state import Sample
from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.config.source import Parsing, Source
from tidegauge.sources.databases import open_database
from tidegauge.sources.disguised import with_disguised_times
from tidegauge.sources.files import open_files
from tidegauge.sources.frames import from_memory
from tidegauge.sources.functions import call_function
from tidegauge.sources.inference import typed, without_sentinels
from tidegauge.sources.limits import MOST_CELLS, limit_cells, limit_columns
from tidegauge.sources.names import respell, unread, without_ignored
from tidegauge.sources.sampling import sampled
from tidegauge.sources.table import Table
from tidegauge.sources.times import cut, with_utc_times, without_far_rows
from tidegauge.windows import Bounds, Periods, Window


def read_tables(
    reference: Any,
    current: Any,
    settings: Settings,
    *,
    seed: int,
    periods: Periods | None = None,
    parsing: Parsing | None = None,
) -> tuple[Sample, Sample]:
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
    return _finish(tables, (None, None), settings, periods, seed)


def _open_table(data: Any, name: str, parsing: Parsing) -> Table:
    """Open a path, or wrap what is in memory."""
    if isinstance(data, str | os.PathLike):
        return open_files(os.fspath(data), parsing)
    return from_memory(data, name, parsing)


def pull(monitor: Monitor, bounds: Bounds, *, seed: int) -> tuple[Sample, Sample]:
    """The reference and the current window of one check."""
    shared = bounds.reference if monitor.reference is None else None
    spans = sorted([*(shared.spans if shared else ()), *bounds.current.spans])
    whole = Window(((spans[0][0], max(end for _, end in spans)),))
    rows = _open(monitor.source, monitor, whole, once=True)
    own = monitor.reference and _open(monitor.reference, monitor, bounds.reference)
    return _windows(own or rows, rows, monitor, bounds, seed)


class History:
    """A monitor's rows from ``start`` to ``end``, read once, to cut many checks' windows from."""

    def __init__(self, monitor: Monitor, start: datetime, end: datetime) -> None:
        self._monitor = monitor
        self._rows = self._hold(_open(monitor.source, monitor, Window(((start, end),))))
        self._references: dict[Window | None, Table] = {}

    def pull(self, bounds: Bounds, *, seed: int) -> tuple[Sample, Sample]:
        """The same samples as ``pull`` gives."""
        monitor, window = self._monitor, bounds.reference
        if monitor.reference and window not in self._references:
            self._references[window] = self._hold(_open(monitor.reference, monitor, window))
        return _windows(self._references.get(window, self._rows), self._rows, monitor, bounds, seed)

    def _hold(self, table: Table) -> Table:
        """In memory, unless it is so large that scanning it again for each check is the way."""
        rows = table.collect(table.rows.select(pl.len())).item()
        if rows * len(table.schema) > MOST_CELLS:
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
    reference: Table, current: Table, monitor: Monitor, bounds: Bounds, seed: int
) -> tuple[Sample, Sample]:
    windows = bounds.reference, bounds.current
    tables = [
        cut(table, monitor.time_column, window) if window else table
        for table, window in zip((reference, current), windows, strict=True)
    ]
    return _finish(tables, windows, monitor, bounds.periods, seed)


def _finish(
    tables: Sequence[Table],
    windows: Sequence[Window | None],
    settings: Settings,
    periods: Periods,
    seed: int,
) -> tuple[Sample, Sample]:
    tables = without_ignored(tables, settings)
    for table in tables:
        limit_columns(len(table.schema), table.name)
    tables = list(map(without_sentinels, typed(tables, settings.columns, periods.timezone)))
    tables = with_disguised_times(tables, settings, periods.timezone)
    samples = sampled(tables, windows, settings, periods, seed)
    frames = [_as_filed(s.frame, table, settings) for s, table in zip(samples, tables, strict=True)]
    # A window with no rows says nothing of its columns, and is short of data rather than broken.
    reference, current = (
        replace(sample, frame=other.clear() if frame.is_empty() and other.height else frame)
        for sample, frame, other in zip(samples, frames, frames[::-1], strict=True)
    )
    return reference, current


def _as_filed(frame: pl.DataFrame, table: Table, settings: Settings) -> pl.DataFrame:
    """Without the columns that only the files of other windows have, and with whole image paths."""
    limit_cells(frame, table.name)
    for name in settings.columns.image:
        if frame.schema.get(name) == pl.String:
            frame = frame.with_columns(_whole_paths(frame[name].alias("path"), table).alias(name))
    absent = {n for n in table.optional if n in frame and frame[n].null_count() == len(frame)}
    return frame[[name for name in frame.columns if name not in absent]] if absent else frame


def _whole_paths(paths: pl.Series, table: Table) -> pl.Series:
    """Relative paths start beside the data, or else where the config or the command is."""
    home = table.parsing.folder if isinstance(table.parsing, Source) else Path()
    some = paths.drop_nulls().head(20)
    found = (f for f in table.folders if any(os.path.exists(f / path) for path in some))  # noqa: PTH110
    folder = next(found, home).absolute()
    return pl.Series([path and str(folder / path) for path in paths], dtype=pl.String)
