"""Read a check's windows from a data frame that the caller holds.

The frame always gives the current window. Earlier rows come from the config's source or, without
one, from the frame. Where neither has the reference, the stored profiles stand for it.
"""

from dataclasses import replace
from typing import Any

import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.history import Timeline
from tidegauge.history.timeline import FEWEST_PERIODS
from tidegauge.reading import windows
from tidegauge.reading.batch_history import batch_timeline, require_aligned, without_reference
from tidegauge.reading.labels import open_labels
from tidegauge.reading.opening import open_source
from tidegauge.reading.profiles import TablePeriods
from tidegauge.reading.samples import for_drift
from tidegauge.reading.scored import read_scored
from tidegauge.reading.serving import monitor_timing
from tidegauge.reading.timelines import Past, horizon, monitor_timeline
from tidegauge.schema import Schema
from tidegauge.schema.event_time import cut, with_utc_times
from tidegauge.sources.frames import from_memory
from tidegauge.sources.names import respell
from tidegauge.sources.table import Table
from tidegauge.windows import Bounds, Window, smallest_pvalue


class Batch:
    """A caller's frame. ``is_dated`` says whether the caller also named the window."""

    def __init__(self, frame: Any, *, is_dated: bool) -> None:
        self._frame, self._is_dated = frame, is_dated
        self._table: Table | None = None

    def pull(
        self,
        monitor: Monitor,
        bounds: Bounds,
        *,
        seed: int,
        schema: Schema | None = None,
        past: Past | None = None,
    ) -> Samples:
        """As ``reading.pull``."""
        time, given = monitor.time_column, self._open(monitor)
        self._require_window(given, monitor, bounds)
        own = source = None
        if monitor.reference:
            own = open_source(monitor.reference, monitor, bounds.reference)
        if monitor.source.is_given:
            span = windows.span_to_read(monitor, bounds, past)
            source = open_source(monitor.source, monitor, span, once=True)
        elif past:
            require_aligned(monitor, bounds, past)
        reference, known = own or source or given, schema or Schema()
        is_alone = reference is given and _lacks_reference(given, monitor, bounds)
        reference = _without_rows(given, known, monitor) if is_alone else reference
        samples = windows.cut_windows(reference, given, monitor, bounds, seed, known)
        if past is None:
            return samples
        samples = without_reference(samples, known, bounds, past) if is_alone else samples
        timeline = _timeline(samples, given, source, monitor, bounds, past)
        samples = replace(samples, timeline=timeline, from_frame=True)
        samples = replace(samples, awaits_history=_awaits_history(samples, time))
        return _with_scored(samples, given, own, monitor, bounds, past)

    def _open(self, monitor: Monitor) -> Table:
        self._table = self._table or from_memory(self._frame, "the frame", monitor.source).held()
        table, time = respell(self._table, monitor), monitor.time_column
        table = table if table.schema else table.having(pl.LazyFrame(schema={time: pl.Null}))
        return with_utc_times(table, time, monitor.windows.timezone).held()

    def _require_window(self, given: Table, monitor: Monitor, bounds: Bounds) -> None:
        """Refuse a frame that was plainly meant for another window."""
        times, window = _times(given, monitor), bounds.current
        earlier, later = (times < window.end).sum(), (times >= window.end).sum()
        if self._is_dated:  # A whole table may go on for long, so only the next window counts.
            following = times.is_between(window.end, window.end + monitor.windows.current, "left")
            is_wrong = later and (not earlier or following.sum() > 4 * earlier)
        else:
            is_wrong = later > earlier or not times.is_between(*window.spans[0], "left").any()
        if is_wrong:
            zone, numbers = monitor.windows.timezone, bounds.periods.index(times).to_numpy()
            held = "has no rows with a time"
            if len(numbers):
                ends = [bounds.periods.start(int(k)) for k in (numbers.min(), numbers.max() + 1)]
                held = f"holds {Window(((ends[0], ends[1]),)).label(zone)}"
            which = "as_of gives the window" if self._is_dated else "the last complete window is"
            raise InputError(
                f"{which} {window.label(zone)}, but the frame {held}; set as_of to when the "
                "frame's window ends, which for one day is the next midnight"
            )


def _times(table: Table, monitor: Monitor) -> pl.Series:
    times = table.rows.select(table.column(monitor.time_column).alias("time"))
    return table.collect(times).to_series().drop_nulls()


def _lacks_reference(given: Table, monitor: Monitor, bounds: Bounds) -> bool:
    """Whether the frame has too little of the reference, such as a few late rows, to test with."""
    assert bounds.reference
    times = _times(cut(given, monitor.time_column, bounds.reference), monitor)
    if monitor.unit in (None, "period"):
        current = cut(given, monitor.time_column, bounds.current).size
        return bounds.periods.index(times).n_unique() < FEWEST_PERIODS or len(times) < current
    if times.is_empty():
        raise InputError(
            f"unit is {monitor.unit!r}, which keeps no history, and the frame has no rows of the "
            "reference window; pass those too, set reference or source, or remove unit"
        )
    return False


def _without_rows(given: Table, known: Schema, monitor: Monitor) -> Table:
    """It keeps the ignored columns that frames no longer have, which are no slip of the finger."""
    gone = (n for n in monitor.columns.ignore if n in known.columns and n not in given.schema)
    return given.having(given.rows.with_columns(pl.lit(None).alias(n) for n in gone).clear())


def _timeline(
    samples: Samples,
    given: Table,
    source: Table | None,
    monitor: Monitor,
    bounds: Bounds,
    past: Past,
) -> Timeline | None:
    def within(table: Table, window: Window) -> Table:
        rows = cut(table, monitor.time_column, window)
        return for_drift([rows], monitor.settings)[0][0]

    first, current = bounds.periods.start(horizon(monitor, bounds)[0]), bounds.current
    rows = within(given, current if source else Window(((first, current.end),)))
    timeline = batch_timeline(samples, rows, monitor, bounds, past)
    if not (source and timeline):
        return timeline
    rows = within(source, Window(((first, current.start),)))
    earlier = monitor_timeline(samples, TablePeriods(rows), monitor, bounds, past)
    assert earlier
    own = {k: p for k, p in timeline.profiles.items() if k >= timeline.first_current}
    before = {k: p for k, p in earlier.profiles.items() if k < timeline.first_current}
    return replace(timeline, profiles=before | own)


def _awaits_history(samples: Samples, time: str) -> bool:
    """Without a history, only a reference of enough periods gives a verdict worth an alert."""
    if not samples.timeline or samples.has_history:
        return False
    if not samples.time_column:
        return True
    periods = samples.periods.index(samples.reference.frame[time].alias("time")).n_unique()
    return smallest_pvalue(periods, samples.timeline.current_periods) > samples.settings.alpha


def _with_scored(
    samples: Samples, given: Table, own: Table | None, monitor: Monitor, bounds: Bounds, past: Past
) -> Samples:
    """A watched model's earlier rows are read like any others, from the source if there is one."""
    if not monitor.performance:
        return samples
    timing, time, served = monitor_timing(monitor, bounds, past, own), monitor.time_column, given
    assert timing.served
    whole = windows.covering(timing.served)
    if monitor.source.is_given:
        before = Window(((whole.start, bounds.current.start),))
        source = open_source(monitor.source, monitor, before, once=True)
        parts = source.rows, cut(given, time, bounds.current).rows
        served = source.having(pl.concat(parts, how="diagonal_relaxed")).held()
    labels = open_labels(monitor, whole)
    scored = read_scored(served, own, labels, samples, monitor.settings, timing)
    return replace(samples, scored=scored)
