"""The history and schema of a monitor whose frames may hold no more than the current window."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.history import Profile, Timeline
from tidegauge.reading.profiles import TablePeriods, count_periods, row_periods
from tidegauge.reading.samples import require_named
from tidegauge.reading.timelines import Past, horizon, monitor_timeline
from tidegauge.schema import Schema
from tidegauge.schema.roles import infer_roles
from tidegauge.sources.names import unread
from tidegauge.sources.table import Table
from tidegauge.windows import FEWEST_ROWS, Bounds

_RECENT_PERIODS = 28


def batch_timeline(
    samples: Samples, rows: Table, monitor: Monitor, bounds: Bounds, past: Past
) -> Timeline | None:
    """The stored profiles, with those periods of ``rows`` that can be taken as whole.

    A frame says nothing of the earlier periods that it lacks, and a few late rows are not their
    period. So an earlier profile gives way only to one of at least as many rows.
    """
    if not (timeline := monitor_timeline(samples, TablePeriods(rows), monitor, bounds, past)):
        return None
    counts, assumed = count_periods(row_periods(rows, samples)), set()
    first, profiles = _first_whole(counts), dict[int, Profile | None]()
    for k, found in timeline.profiles.items():
        start, is_current = bounds.periods.start(k), k >= timeline.first_current
        stored, count = past.profiles.get(start), counts.get(k, 0)
        if k == -1 or (is_current and count and k >= first):
            profiles[k] = found
        elif start in past.profiles:
            profiles[k] = found if stored is None or count >= stored.rows else stored
        elif k >= first:
            profiles[k] = found
        if not count and (stored or not is_current):
            assumed.add(k)
    return replace(timeline, profiles=profiles, unread=frozenset(assumed))


def _first_whole(counts: dict[int, int]) -> int:
    """The first period with at least half as many rows as that of the frame's median row."""
    if not counts:
        return 0
    sizes = np.sort(list(counts.values()))
    usual = sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)]
    return min(k for k, count in counts.items() if 2 * count >= usual)


def require_aligned(monitor: Monitor, bounds: Bounds, past: Past) -> None:
    """Refuse a window whose periods would never meet the stored ones, as one that ends now."""
    end, starts = bounds.current.end, map(bounds.periods.start, horizon(monitor, bounds))
    boundary = replace(bounds.periods, origin=None).floor(end)
    if boundary != end and past.profiles and past.profiles.keys().isdisjoint(starts):
        raise InputError(
            f"as_of is {end.isoformat()}, which is not a whole number of periods after the "
            "earlier checks, so they cannot serve as its history; use a period boundary: "
            f"{boundary.isoformat()}"
        )


def without_reference(samples: Samples, known: Schema, bounds: Bounds, past: Past) -> Samples:
    """The samples with a reference that has no rows, but the columns of most recent profiles."""
    schema, current, settings = samples.schema, samples.current.frame, samples.settings
    known = known if known.config == schema.config else Schema()
    if len(current) >= FEWEST_ROWS:
        require_named([*known.columns, *current.columns], settings)
        schema = _with_new_columns(schema, known, bounds)
        kept = len(current) / samples.current.seen
        schema = infer_roles(schema, current, current, settings, samples.periods, kept)
    earlier = {t: p for t, p in sorted(past.profiles.items()) if p and t < bounds.current.start}
    recent = list(earlier.values())[-_RECENT_PERIODS:]
    lives = Counter(name for profile in recent for name in profile.names.tolist())
    usual = {name for name, count in lives.items() if 2 * count > len(recent)} - unread(settings)
    lost = (pl.Series(name, []) for name in sorted(usual) if name not in current)
    assert bounds.reference
    spans = bounds.reference.spans
    seen = sum(p.rows for t, p in earlier.items() if any(a <= t < b for a, b in spans))
    frame = pl.DataFrame([*current.clear(), *lost])
    reference = replace(samples.reference, frame=frame, seen=seen)
    return replace(samples, reference=reference, schema=schema, profiles_only=True)


def _with_new_columns(schema: Schema, known: Schema, bounds: Bounds) -> Schema:
    """A column is new in the first window that has it, and ordinary from the next."""
    end, columns = bounds.current.end, {}
    for name, column in schema.columns.items():
        is_new = known.columns and (name not in known.columns or column.since == end)
        columns[name] = column.having(since=end if is_new else None)
    return schema.having(columns=columns)
