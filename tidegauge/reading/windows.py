"""Open two tables, or a monitor's sources, and cut the windows from them."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.config.source import Parsing
from tidegauge.performance.scored import Scored
from tidegauge.reading.incremental import IncrementalPeriods
from tidegauge.reading.labels import open_labels
from tidegauge.reading.opening import Reader, open_source
from tidegauge.reading.profiles import TablePeriods
from tidegauge.reading.samples import for_drift, read_samples
from tidegauge.reading.scored import read_scored
from tidegauge.reading.serving import monitor_timing, table_timing
from tidegauge.reading.timelines import (
    Past,
    horizon,
    monitor_timeline,
    table_timeline,
    unread_since,
)
from tidegauge.schema import Schema
from tidegauge.schema.event_time import cut, with_utc_times
from tidegauge.sources.files import open_files
from tidegauge.sources.frames import from_memory
from tidegauge.sources.limits import MOST_CELLS
from tidegauge.sources.names import blank_unread, require_headers, respell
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
    require_headers(tables)
    if time := settings.time_column:
        # Without the column, the current table is invalid data rather than a mistake in settings.
        tables = [
            with_utc_times(table, time, periods.timezone, other=other)
            if time in table.schema or (table.schema and time not in other.schema)
            else table
            for table, other in (tables, tables[::-1])
        ]
    tested, given = for_drift(tables, settings)
    samples = read_samples(tested, (None, None), Schema(), given, periods, seed)
    samples = replace(samples, timeline=table_timeline(samples, tested))
    if not settings.performance:
        return samples
    labels = open_labels(settings, None)
    scored = read_scored(tables[1], tables[0], labels, samples, settings, table_timing(samples))
    return replace(samples, scored=scored)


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
    monitor.require_source()
    own = open_source(monitor.reference, monitor, bounds.reference) if monitor.reference else None
    timing = monitor_timing(monitor, bounds, past, own) if past and monitor.performance else None
    reader, known = Reader(monitor.source, monitor), schema or Schema()
    span, rows = span_to_read(monitor, bounds, past), None
    whole = covering(span, timing.served if timing else None)
    if not (samples := _pull_new(own, reader, monitor, bounds, seed, known, past)):
        # Each step of the tests scans what is opened, so a far longer stretch is opened apart.
        span = span if whole.end - whole.start > 2 * (span.end - span.start) else whole
        rows = reader.rows(span, once=True)
        samples = _pull_whole(own, rows, monitor, bounds, seed, known, past)
    if not timing:
        return samples
    rows = rows if rows and span == whole else reader.rows(whole, once=True)
    labels = open_labels(monitor, whole)
    return replace(
        samples, scored=read_scored(rows, own, labels, samples, monitor.settings, timing)
    )


def covering(*windows: Window | None) -> Window:
    """The one span that holds them all."""
    starts, ends = zip(
        *(span for window in windows if window for span in window.spans), strict=True
    )
    return Window(((min(starts), max(ends)),))


def span_to_read(monitor: Monitor, bounds: Bounds, past: Past | None) -> Window:
    """The stretch of the source that a check reads."""
    shared = bounds.reference if monitor.reference is None else None
    spans = [*(shared.spans if shared else ()), *bounds.current.spans]
    starts = [start for start, _ in spans] + ([unread_since(monitor, bounds, past)] if past else [])
    start = bounds.periods.floor(min(starts)) if past else min(starts)
    return Window(((start, max(end for _, end in spans)),))


class HeldSource:
    """A monitor's rows, read once, to cut the windows of many checks from."""

    def __init__(self, monitor: Monitor, schedule: Sequence[Bounds]) -> None:
        monitor.require_source()
        self._monitor, self._references = monitor, dict[Window | None, Table]()
        ends = schedule[0], schedule[-1]
        spans: list[Window | None] = [span_to_read(monitor, bounds, Past()) for bounds in ends]
        if monitor.performance:
            spans += [monitor_timing(monitor, b, Past(), self._own(b)).served for b in ends]
        self._span = covering(*spans)
        self._reader = Reader(monitor.source, monitor)
        rows = self._reader.rows(self._span)
        self._rows, self._is_large = self._hold(rows), _is_large(rows)
        self._labels = open_labels(monitor, self._span)

    def pull(
        self, bounds: Bounds, *, seed: int, schema: Schema | None = None, past: Past | None = None
    ) -> Samples:
        """The same samples as ``pull`` gives, but without the labels that were not due then."""
        monitor, own, rows = self._monitor, self._own(bounds), self._rows
        given = monitor, bounds, seed, schema or Schema(), past
        samples = self._is_large and _pull_new(own, self._reader, *given)
        samples = samples or _pull_whole(own, rows, *given)
        return replace(samples, scored=self.scored(bounds, samples, past)) if past else samples

    def scored(
        self, bounds: Bounds, samples: Samples, past: Past, *, whole: bool = False
    ) -> Scored | None:
        """The watched model's rows for that check or, with ``whole``, for every check."""
        monitor, own = self._monitor, self._own(bounds)
        if not monitor.performance:
            return None
        timing = replace(monitor_timing(monitor, bounds, past, own), hides=True)
        timing = replace(timing, served=self._span, whole_since=None) if whole else timing
        return read_scored(self._rows, own, self._labels, samples, monitor.settings, timing)

    def _own(self, bounds: Bounds) -> Table | None:
        monitor, window = self._monitor, bounds.reference
        if monitor.reference and window not in self._references:
            self._references[window] = self._hold(open_source(monitor.reference, monitor, window))
        return self._references.get(window)

    def _hold(self, table: Table) -> Table:
        """In memory, unless it is so large that scanning it again for each check is the way."""
        return table if _is_large(table) else blank_unread(table, self._monitor).held()


def _is_large(table: Table) -> bool:
    return table.size * len(table.schema) > MOST_CELLS


def cut_windows(
    reference: Table, current: Table, monitor: Monitor, bounds: Bounds, seed: int, known: Schema
) -> Samples:
    windows = bounds.reference, bounds.current
    tables = [
        cut(table, monitor.time_column, window) if window else table
        for table, window in zip((reference, current), windows, strict=True)
    ]
    tables, settings = for_drift(tables, monitor.settings)
    return read_samples(tables, windows, _usable(known, monitor), settings, bounds.periods, seed)


def _usable(known: Schema, monitor: Monitor) -> Schema:
    """The schema, or an empty one if the settings that it was inferred under have changed."""
    config = settings_digest(monitor)
    return known if known.config == config else Schema(config=config)


def _pull_whole(
    own: Table | None,
    rows: Table,
    monitor: Monitor,
    bounds: Bounds,
    seed: int,
    known: Schema,
    past: Past | None,
) -> Samples:
    """The windows and the timeline, from a table that has all their rows."""
    samples = cut_windows(own or rows, rows, monitor, bounds, seed, known)
    if past is None:
        return samples
    rows = cut(rows, monitor.time_column, span_to_read(monitor, bounds, past))
    periods = TablePeriods(for_drift([rows], monitor.settings)[0][0])
    return replace(samples, timeline=monitor_timeline(samples, periods, monitor, bounds, past))


def _pull_new(
    own: Table | None,
    reader: Reader,
    monitor: Monitor,
    bounds: Bounds,
    seed: int,
    known: Schema,
    past: Past | None,
) -> Samples | None:
    """The same from the cache and the periods that have changed, if the source can tell which."""
    span, periods = span_to_read(monitor, bounds, past), bounds.periods
    reference = bounds.reference if own is None else bounds.current
    assert reference
    windows = [periods.numbers(reference), periods.numbers(bounds.current)]
    is_cut_by_period = monitor.unit in (None, "period") and periods.window(windows[0]) == reference
    if not is_cut_by_period or (parts := reader.parts(span)) is None:
        return None
    watched = set(periods.numbers(span)).intersection(horizon(monitor, bounds) if past else ())
    numbers, known = watched.union(*windows), _usable(known, monitor)
    rows = IncrementalPeriods(reader, parts, monitor, periods, numbers, known)
    if own is None:
        rolls = isinstance(monitor.windows.reference, timedelta)
        tables = rows.update(windows, range(windows[0][0], 0) if rolls else ())
    else:
        rows.update([], ())
        tables = [own, reader.rows(bounds.current, once=True)]
    samples = cut_windows(tables[0], tables[1], monitor, bounds, seed, known)
    timeline = monitor_timeline(samples, rows, monitor, bounds, past) if past else None
    return replace(samples, timeline=timeline)


def settings_digest(monitor: Monitor) -> str:
    """A digest of the settings that decide a schema, and so the profiles."""
    sources = [source for source in (monitor.source, monitor.reference) if source]
    parsing = [source.model_dump(include=set(Parsing.model_fields)) for source in sources]
    settings = monitor.model_dump(include={"time_column", "unit", "columns", "segments"})
    if not monitor.source.is_given:  # Its history cannot be read again, and these do not harm it.
        del settings["segments"], settings["columns"]["ignore"]
        sources, parsing = sources[:1], parsing[:1]
    settings |= {"outputs": monitor.outputs} if monitor.performance else {}
    given = settings, monitor.windows.period, parsing, [source.identify() for source in sources]
    return hashlib.sha256(repr(given).encode()).hexdigest()[:16]
