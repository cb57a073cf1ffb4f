"""The periods that a check looks back on, and which of them need a new profile."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.dtypes import unnamed
from tidegauge.history import Label, Mark, Profile, Timeline
from tidegauge.reading.profiles import (
    WholePeriods,
    count_periods,
    profile_frame,
    profile_table,
    row_periods,
)
from tidegauge.schema.records import with_fields
from tidegauge.sources.table import Table
from tidegauge.windows import DAY, Bounds, Periods, shift

_USUAL_PERIODS, MOST_PERIODS = 182, 1000


class Serving(NamedTuple):
    """The registered model version that a window is checked under, such as ``churn/3``.

    ``since`` is the start of the first window under it, and ``previous`` the version that it
    replaced. Both are None for the first version that the monitor saw.
    """

    version: str
    since: datetime | None
    previous: str | None


@dataclass(frozen=True, kw_only=True)
class Past:
    """What a monitor remembers of its table.

    Attributes
    ----------
    profiles
        By the start of each period that has been read, with None if it had no rows.
    accepted
        When the data that the user has accepted as normal began.
    first_checked
        The end of the first window that was checked.
    label_lag, usual_lag
        How late the labels ran at the last check, and at nearly all of the recent ones.
    serving
        The model version whose training data is the reference, if the monitor follows a model.
    """

    profiles: dict[datetime, Profile | None] = field(default_factory=dict)
    marks: tuple[Mark, ...] = ()
    accepted: datetime | None = None
    first_checked: datetime | None = None
    label_lag: timedelta | None = None
    usual_lag: timedelta | None = None
    serving: Serving | None = None

    def news_in(self, timeline: Timeline | None) -> dict[datetime, Profile | None]:
        """The profiles that a check has added or replaced."""
        if not timeline:
            return {}
        read = timeline.profiles.keys() - timeline.unread
        by_start = {timeline.periods.start(k): timeline.profiles[k] for k in sorted(read)}
        return {start: p for start, p in by_start.items() if self.profiles.get(start, ...) is not p}


def horizon(monitor: Monitor, bounds: Bounds) -> range:
    """The numbers of the periods that a check looks back on, and of its own. The last is -1."""
    length = bounds.periods.length
    span = min(max(_USUAL_PERIODS * length, 35 * DAY), max(364 * DAY, 14 * length))
    return range(-min(span // length, MOST_PERIODS) - monitor.windows.current // length, 0)


def unread_since(monitor: Monitor, bounds: Bounds, past: Past) -> datetime:
    """The start of the first period that has no profile yet, or whose rows may be late."""
    starts = [bounds.periods.start(k) for k in horizon(monitor, bounds)]
    late = bounds.current.start - 2 * bounds.periods.length
    return next(start for start in starts if start not in past.profiles or start >= late)


def monitor_timeline(
    samples: Samples, rows: WholePeriods, monitor: Monitor, bounds: Bounds, past: Past
) -> Timeline | None:
    """Bring the profiles up to date.

    A period is profiled again if it is the last or its rows have changed. An earlier period that
    the source has dropped, as it may drop old rows, keeps its profile.
    """
    periods, numbers = bounds.periods, horizon(monitor, bounds)
    if monitor.unit not in (None, "period"):
        return None
    starts = {k: periods.start(k) for k in numbers}
    first_current = min(k for k in numbers if starts[k] >= bounds.current.start)
    profiles = {k: past.profiles.get(starts[k]) for k in numbers}
    signatures = rows.signatures(samples)

    def is_outdated(k: int) -> bool:
        known, found = profiles[k], signatures.get(k)
        if k >= first_current and (k == -1 or not (found and found.checksum)):
            return True
        return found is not None and found != (known and (known.rows, known.checksum))

    outdated = list(filter(is_outdated, numbers))
    fresh = rows.profiles(samples, {k: signatures[k].rows for k in outdated if k in signatures})
    for k in outdated:
        profiles[k] = replace(fresh[k], checksum=signatures[k].checksum) if k in fresh else None
    labels = {k: label_of(starts[k], periods, monitor, past.marks) for k in numbers}
    excluded = frozenset(
        k
        for k, label in labels.items()
        if label == "expected" or (label == "faulty" and k < first_current)
    )
    fixed = monitor.reference or not isinstance(monitor.windows.reference, timedelta)
    replaced = past.accepted and bounds.reference and bounds.reference.start < past.accepted
    held_to = (fixed or first_current < -1) and not replaced
    reference = profile_frame(samples.reference.frame, samples) if held_to else {}
    if held_to and samples.profiles_only and (window := bounds.reference):
        inside = (k for k in numbers if any(a <= starts[k] < b for a, b in window.spans))
        reference = {k: stored for k in inside if (stored := past.profiles.get(starts[k]))}
    since = past.serving.since if past.serving and monitor.reference else None
    return Timeline(
        periods=periods,
        profiles=profiles,
        first_current=first_current,
        excluded=excluded,
        faulty=frozenset(k for k, label in labels.items() if label == "faulty"),
        reference=[profile for k, profile in sorted(reference.items()) if k not in excluded],
        # In a window of several periods, the last is the one that no earlier check has seen.
        promoted=periods.index(pl.Series([since]))[0] - first_current - 1 if since else None,
        outputs=(*monitor.columns.prediction, *monitor.outputs),
        accepted=periods.index(pl.Series([past.accepted]))[0] if past.accepted else None,
    )


def label_of(start: datetime, periods: Periods, monitor: Monitor, marks: Sequence[Mark]) -> Label:
    """That of the latest mark on any part of a period, or else what the calendar says."""
    for mark in reversed(marks):
        if start < mark.end and mark.start < shift(start, periods.length, periods.timezone):
            return mark.label
    special = monitor.calendar.is_special(start, periods.length, periods.timezone)
    return "expected" if special else "ordinary"


def table_timeline(samples: Samples, tables: Iterable[Table]) -> Timeline | None:
    """The periods of two tables, if the current ones all come after the reference's."""
    time, periods = samples.time_column, samples.periods
    if samples.schema.unit != "period" or not time or time not in samples.current.frame:
        return None
    sides = []
    for table, sample in zip(tables, (samples.reference, samples.current), strict=True):
        in_record = sample.positions is not None and time not in table.schema
        sides.append((with_fields(table, samples.schema.records) if in_record else table, sample))
    counts = [
        count_periods(
            periods.index(unnamed(sample.frame, time))
            if sample.positions is None
            else row_periods(table, samples)
        )
        for table, sample in sides
    ]
    earlier, later = counts
    if not earlier or not later or max(earlier) >= min(later):
        return None
    if max(later) - min(earlier) >= 10 * MOST_PERIODS:
        return None
    before, after = (
        profile_frame(sample.frame, samples)
        if sample.positions is None
        else profile_table(table, samples, rows)
        for (table, sample), rows in zip(sides, counts, strict=True)
    )
    # Tables are often cut within a period, or are some periods picked from many.
    return Timeline(
        periods=periods,
        profiles=dict.fromkeys(range(min(before), max(before))) | {**before, **after},
        first_current=min(after),
        uncounted=frozenset([min(after), max(after)] if len(after) > 1 else []),
        reference=list(before.values()) if len(after) > 1 else [],
        is_sample=True,
    )


def with_current(samples: Samples, frame: pl.DataFrame) -> Samples:
    """The same check on other rows in place of the current sample's."""
    samples = replace(samples, current=replace(samples.current, frame=frame))
    if not (timeline := samples.timeline):
        return samples
    changed = profile_frame(frame, samples)
    uncounted = timeline.uncounted.union(changed if len(frame) < samples.current.seen else ())
    timeline = replace(timeline, profiles=timeline.profiles | changed, uncounted=uncounted)
    return replace(samples, timeline=timeline)
