"""Which column is the event time, and which windows the data can fill."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import cast

import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.config.timing import Windows
from tidegauge.errors import InputError
from tidegauge.schema import Schema, dates
from tidegauge.schema.event_time import with_utc_times
from tidegauge.schema.time_column import count_minutes, may_be_times, rank_time_columns
from tidegauge.schema.types import infer_types
from tidegauge.sources.table import Table
from tidegauge.windows import FEWEST_ROWS, Periods, Window, smallest_pvalue

_GLANCE = 1000
_AMPLE_ROWS = 100

# Period, current window and reference, best first. No period is shorter than a day, because the
# hours of one day are correlated, so every new day would look like drift.
_WINDOW_CHOICES = [
    ("1d", "1d", "42d"),
    ("1d", "1d", "21d"),
    ("1d", "7d", "28d"),
    ("1d", "28d", "84d"),
    ("7d", "91d", "364d"),
    ("28d", "728d", "2184d"),
    ("1d", "3d", "7d"),
    ("1d", "2d", "6d"),
]


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """A column of times. ``counts`` has the ``rows`` in each ``minute``, earliest first."""

    column: str
    time_of_day: str | None
    timezone: str
    counts: pl.DataFrame

    def per_period(self, periods: Periods, window: Window | None = None) -> pl.Series:
        """The rows in each period that has any, earliest first."""
        counts = self.counts.filter(window.holds(pl.col("minute"))) if window else self.counts
        totals = counts.group_by(periods.index(counts["minute"]), maintain_order=True)
        return totals.agg(pl.col("rows").sum())["rows"]


def find_timelines(table: Table, named: str | None) -> list[Timeline]:
    """The columns that hold times, the likeliest event time first."""
    glance = table.having(table.rows.head(_GLANCE)).held()
    head = glance.collect()
    names = [named] if named else may_be_times(infer_types(Schema(), [glance], Settings()))
    found, errors = {}, []
    for name in names:
        try:
            found[name] = _timeline(table, name, head)
        except InputError as error:
            errors += [error] * bool(named or not head[name].dtype.is_numeric())
    minutes = {name: each.counts for name, each in found.items() if len(each.counts)}
    if minutes:
        return [found[name] for name in rank_time_columns(minutes)]
    if errors:
        raise errors[0]
    raise InputError(
        f"{table.name} has no column of dates or times; "
        "name it with --time, or check two files with `tidegauge compare`"
    )


def choose_windows(timeline: Timeline, alpha: float) -> tuple[Windows, datetime]:
    """The first choice of windows that has enough recent rows, and the time when they end."""
    fitting = []
    for period, current, reference in _WINDOW_CHOICES:
        lengths = {"period": period, "current": current, "reference": reference}
        windows = Windows.parse(lengths | {"timezone": timeline.timezone})
        bounds = windows.bounds(as_of := _last_whole_period(timeline, windows))
        before, after = (
            timeline.per_period(bounds.periods, window)
            for window in (bounds.reference, bounds.current)
        )
        planned = cast(timedelta, windows.reference) // windows.period
        if 2 * len(before) > planned and smallest_pvalue(len(before), len(after)) <= alpha:
            fitting.append((min(before.sum(), after.sum()), windows, as_of))
    for enough in (_AMPLE_ROWS, FEWEST_ROWS):
        for rows, windows, as_of in fitting:
            if rows >= enough:
                return windows, as_of
    first, last = timeline.counts["minute"][[0, -1]]
    raise InputError(
        f"{timeline.counts['rows'].sum():,} rows from {first:%Y-%m-%d %H:%M} to "
        f"{last:%Y-%m-%d %H:%M} in {timeline.column!r} are too few for a monitor, which needs "
        f"9 whole days and {FEWEST_ROWS} rows a window; collect more, name another column with "
        "--time, or check two files with `tidegauge compare`"
    )


def _timeline(table: Table, name: str, head: pl.DataFrame) -> Timeline:
    timezone = getattr(table.schema.get(name), "time_zone", None) or "UTC"
    timed = with_utc_times(table, name, timezone)
    counts = timed.collect(count_minutes(timed.rows.select(timed.column(name))))
    clock = table.parsing.time_of_day
    if not clock and (counts["minute"].dt.hour() == 0).all():
        clock = next((c.name for c in head if c.name != name and _is_clock(c.alias("cell"))), None)
        if clock:
            parsing = table.parsing.model_copy(update={"time_of_day": clock})
            return _timeline(replace(table, parsing=parsing), name, head)
    return Timeline(column=name, time_of_day=clock, timezone=timezone, counts=counts)


def _is_clock(values: pl.Series) -> bool:
    if values.dtype != pl.String or not values.count():
        return values.dtype == pl.Time
    decimal = values.cast(pl.Float64, strict=False).count()
    return not decimal and dates.time_of_day(values).count() == values.count() == len(values)


def _last_whole_period(timeline: Timeline, windows: Windows) -> datetime:
    """The end of the data, or of the period before if the last has only begun to fill."""
    periods = Periods(length=windows.period, timezone=windows.timezone)
    recent = timeline.per_period(periods).tail(28)
    partial = recent[-1] < 0.8 * cast(float, recent.median())
    return periods.start(periods.index(timeline.counts["minute"].tail(1))[0] + (not partial))
