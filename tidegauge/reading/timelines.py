"""Profile the periods that a check looks back on, from all of their rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.dtypes import match_names, unnamed
from tidegauge.history import Label, Mark, Profile, Timeline, profile_periods
from tidegauge.reading.samples import typed_columns, without_absent_columns
from tidegauge.schema import apply_schema
from tidegauge.schema.records import with_fields
from tidegauge.sources.limits import MOST_CELLS
from tidegauge.sources.names import unread
from tidegauge.sources.table import Table
from tidegauge.windows import DAY, Bounds, Periods, Window, shift

_USUAL_PERIODS, MOST_PERIODS = 182, 1000
_CELLS_AT_ONCE = 30_000_000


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
    samples: Samples, rows: Table, monitor: Monitor, bounds: Bounds, past: Past
) -> Timeline | None:
    """Bring the profiles up to date from ``rows``, which are whole periods.

    A period is profiled again if it is in the current window or its rows have changed. One that
    the source has dropped, as it may drop old rows, keeps its profile.
    """
    periods, numbers = bounds.periods, horizon(monitor, bounds)
    if monitor.unit not in (None, "period") or monitor.time_column not in rows.schema:
        return None
    starts = {k: periods.start(k) for k in numbers}
    first_current = min(k for k in numbers if starts[k] >= bounds.current.start)
    profiles = {k: past.profiles.get(starts[k]) for k in numbers}
    row_periods = _row_periods(rows, samples)
    counts, checksums = _count(row_periods), _checksums(rows.without(unread(monitor)), row_periods)
    outdated = {
        k: counts.get(k, 0)
        for k, known in profiles.items()
        if k >= first_current
        or (k in counts and (counts[k], checksums.get(k, 0)) != _signature(known))
    }
    for k, profile in _profile(rows, samples, outdated).items():
        profiles[k] = profile and replace(profile, checksum=checksums.get(k, 0))
    labels = {k: _label(starts[k], periods, monitor, past.marks) for k in numbers}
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


def _signature(profile: Profile | None) -> tuple[int, int]:
    return (profile.rows, profile.checksum) if profile else (0, 0)


def _label(start: datetime, periods: Periods, monitor: Monitor, marks: Sequence[Mark]) -> Label:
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
        _count(
            periods.index(unnamed(sample.frame, time))
            if sample.positions is None
            else _row_periods(table, samples)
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
        else _profile(table, samples, rows)
        for (table, sample), rows in zip(sides, counts, strict=True)
    )
    # Tables are often cut within a period, or are some periods picked from many.
    return Timeline(
        periods=periods,
        profiles=dict.fromkeys(range(min(before), max(before))) | {**before, **after},
        first_current=min(after),
        uncounted=frozenset([min(after), max(after)] if len(after) > 1 else []),
        reference=[profile for profile in before.values() if profile and len(after) > 1],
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


def profile_frame(frame: pl.DataFrame, samples: Samples) -> dict[int, Profile]:
    """The periods of typed rows. Rows without a time column are one period."""
    time, periods, by = samples.schema.time_column, samples.periods, samples.settings.segments
    if time is None or time not in frame or not unnamed(frame, time).count():
        zeros = pl.zeros(len(frame), eager=True)
        return profile_periods(frame, samples.schema, zeros, zeros, by)
    frame = frame.filter(unnamed(frame, time).is_not_null())
    elapsed = periods.elapsed(unnamed(frame, time))
    length = periods.length // timedelta(microseconds=1)
    return profile_periods(frame, samples.schema, elapsed // length, elapsed % length / length, by)


def count_rows(table: Table, samples: Samples) -> dict[int, int]:
    """How many rows each period has, by its number."""
    return _count(_row_periods(table, samples))


def _row_periods(table: Table, samples: Samples) -> pl.Series:
    """The number of each row's period."""
    schema, periods = samples.schema, samples.periods
    times = typed_columns(table, [schema.time_column or ""], schema, periods.timezone)
    return periods.index(times.to_series().alias("time"))


def _count(row_periods: pl.Series) -> dict[int, int]:
    return dict(row_periods.drop_nulls().value_counts().iter_rows())


def _checksums(table: Table, row_periods: pl.Series) -> dict[int, int]:
    """Of each period's rows in any order, unless they are too many to read for that alone."""
    if not 0 < len(row_periods) * len(table.schema) <= MOST_CELLS:
        return {}
    hashes = table.collect(table.rows.select(pl.struct(pl.all()).hash() // 2**32)).to_series()
    rows = pl.DataFrame({"period": row_periods, "hash": hashes})
    return dict(rows.group_by("period").sum().iter_rows())


def _profile(table: Table, samples: Samples, counts: dict[int, int]) -> dict[int, Profile | None]:
    """Profile the periods that are counted, reading as many at once as fit."""
    found: dict[int, Profile | None] = dict.fromkeys(counts)
    wanted = sorted(k for k, rows in counts.items() if rows)
    name = match_names([samples.schema.time_column or ""], list(table.schema)).popitem()[1]
    dated = table.schema[name] == pl.Datetime and table.schema[name].time_zone  # type: ignore[attr-defined]
    numbers = None if dated or not wanted else _row_periods(table, samples)
    while wanted:
        cells = pl.Series([counts[k] for k in wanted]).cum_sum() * len(table.schema)
        count = max(int((cells <= _CELLS_AT_ONCE).sum()), 1)
        batch, wanted = wanted[:count], wanted[count:]
        if numbers is None:  # A filter on the time column lets a scan skip row groups.
            inside = _window_of(batch, samples.periods).holds(table.column(name))
        else:
            inside = pl.lit(numbers.is_in(batch))
        part = table.having(table.rows.filter(inside))
        step = 1 + cells[count - 1] // (5 * _CELLS_AT_ONCE)
        part = with_fields(part.having(part.rows.gather_every(step)), samples.schema.records)
        part = part.without(set(samples.settings.columns.ignore))
        rows = without_absent_columns(part.collect(), part)
        typed = apply_schema(samples.schema, rows, part, samples.periods.timezone).frame
        for k, profile in profile_frame(typed, samples).items():
            found[k] = profile.scaled_to(counts[k]) if step > 1 else profile
    return found


def _window_of(numbers: list[int], periods: Periods) -> Window:
    """Those periods, with neighbours joined into one span."""
    firsts = [k for k in numbers if k - 1 not in numbers]
    lasts = [k for k in numbers if k + 1 not in numbers]
    spans = ((periods.start(a), periods.start(b + 1)) for a, b in zip(firsts, lasts, strict=True))
    return Window(tuple(spans))
