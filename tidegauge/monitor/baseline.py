"""Holding a rolling reference in place during drift, so that it does not absorb the drift."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import groupby

from tidegauge.config.monitor import Monitor
from tidegauge.reading.timelines import horizon

_MOST_DRIFTED = 1 / 3
_TESTED = frozenset({"drift", "no_drift", "invalid_data"})


def with_held_reference(
    monitor: Monitor, as_of: datetime, outcomes: Mapping[datetime, Collection[str]]
) -> Monitor:
    """Return the monitor with its reference held before any recent drift or invalid data.

    ``outcomes`` has the statuses of past windows, by their ends. The reference is held while the
    problem lasts, and afterwards while those windows would be over a third of it, but never for
    longer than the history. Only earlier windows count, so a rerun gets the same reference.
    """
    windows, bounds = monitor.windows, monitor.bounds(as_of)
    if not (usual := bounds.reference) or not isinstance(windows.reference, timedelta):
        return monitor
    for first, last in _runs_of_drift(outcomes, as_of):
        if last and last <= usual.start:
            break
        began = monitor.bounds(first).current.start
        overlap = min(last or as_of, usual.end) - max(began, usual.start)
        if overlap > (windows.reference * _MOST_DRIFTED if last else timedelta(0)):
            periods = round((bounds.current.start - began) / windows.period)
            held = windows.model_copy(update={"gap": periods * windows.period})
            too_old = periods >= len(horizon(monitor, bounds))
            return monitor if too_old else monitor.model_copy(update={"windows": held})
    return monitor


def _runs_of_drift(
    outcomes: Mapping[datetime, Collection[str]], as_of: datetime
) -> Iterator[tuple[datetime, datetime | None]]:
    """Yield the ends of the first and last window of each run of drift, latest run first.

    The last is None for a run that has not ended.
    """
    tested = (end for end, found in outcomes.items() if end < as_of and _TESTED.intersection(found))
    runs = groupby(sorted(tested, reverse=True), lambda end: "no_drift" in outcomes[end])
    for place, (quiet, run) in enumerate(runs):
        if not quiet:
            ends = list(run)
            yield ends[-1], ends[0] if place else None
