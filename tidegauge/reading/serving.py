"""Which rows a check of the model reads, and where they lie in time."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import cast

import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.dtypes import match_names, unnamed
from tidegauge.performance.estimation import PAST_WINDOWS
from tidegauge.performance.roles import FIRST_WINDOWS, Timing
from tidegauge.reading.timelines import Past, horizon
from tidegauge.sources.table import Table
from tidegauge.windows import Bounds, Window, shift


def monitor_timing(monitor: Monitor, bounds: Bounds, past: Past, own: Table | None) -> Timing:
    """``own`` is the monitor's reference, if that is a table of its own."""
    assert monitor.performance
    windows, delay, end = monitor.windows, monitor.performance.label_delay, bounds.current.end
    shared = monitor.reference is None
    rolls = shared and isinstance(windows.reference, timedelta) and not windows.season
    return Timing(
        windows=replace(bounds.periods, length=windows.current),
        served=_served(monitor, bounds, past, own),
        reference=bounds.reference if shared else None,
        gap=max(2 * windows.period, windows.current) if rolls else None,
        since=past.accepted if shared else _first_start(monitor, bounds, past),
        pending=None if delay is None else Window(((shift(end, -delay, windows.timezone), end),)),
        usual_lag=past.usual_lag,
        version=past.serving.version if past.serving else None,
        promoted=past.serving.since if past.serving else None,
    )


def _served(monitor: Monitor, bounds: Bounds, past: Past, own: Table | None) -> Window:
    """The latest windows that have labels, those since, and any others that are the standard."""
    assert monitor.performance
    windows, current = monitor.windows, bounds.current
    delay = monitor.performance.label_delay
    if delay is None and past.label_lag is None:  # Look far back, to learn how late labels run.
        delay = current.start - bounds.periods.start(horizon(monitor, bounds)[0])
    elif delay is None:
        delay = cast(timedelta, past.label_lag) + 2 * windows.current
    spans = [(current.start - delay - PAST_WINDOWS * windows.current, current.end)]
    if own is None and bounds.reference:
        back = delay if isinstance(windows.reference, timedelta) else timedelta(0)
        spans.append((bounds.reference.start - back, bounds.reference.end))
    elif own is not None and not _is_scored(own, monitor):
        first = _first_start(monitor, bounds, past)
        spans.append(
            (first, min(first + (PAST_WINDOWS + FIRST_WINDOWS) * windows.current, current.end))
        )
    return Window(tuple(sorted(spans)))


def table_timing(samples: Samples) -> Timing:
    """The reference is cut into windows as long as the current table, if they have times."""
    time, periods, current = samples.time_column, samples.periods, samples.current.frame
    if not time or current.schema.get(time) != pl.Datetime or not current[time].count():
        return Timing(is_sample=True)
    numbers = periods.index(unnamed(current, time))
    first, last = cast(int, numbers.min()), cast(int, numbers.max())
    length, end = (last + 1 - first) * periods.length, periods.start(last + 1)
    return Timing(windows=replace(periods, length=length, origin=end), is_sample=True)


def _is_scored(reference: Table, monitor: Monitor) -> bool:
    assert monitor.performance
    names = monitor.outputs + ([] if monitor.performance.labels else [*monitor.columns.target])
    return len(match_names(names, list(reference.schema))) == len(names)


def _first_start(monitor: Monitor, bounds: Bounds, past: Past) -> datetime:
    """How far the monitor's first check looked back. It stays put, and so does the standard."""
    assert monitor.performance
    first = min(past.first_checked or bounds.current.end, bounds.current.end)
    delay = monitor.performance.label_delay or timedelta(0)
    return first - delay - (PAST_WINDOWS + 1) * monitor.windows.current
