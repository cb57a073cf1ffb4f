"""``tidegauge accept``: making the data since a change the new reference.

At first there are too few accepted days to test against. Until there are enough, each window is
compared with the days just before it, so the monitor keeps working. After that a rolling reference
rolls as before, and any other is fixed to the first accepted days.
"""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tidegauge.config.monitor import Monitor
from tidegauge.config.timing import FixedDates
from tidegauge.errors import InputError
from tidegauge.history import Mark
from tidegauge.monitor.following import serving_of
from tidegauge.monitor.incident import Incident
from tidegauge.monitor.losses import Loss
from tidegauge.monitor.store import Acceptance, editing_state, read_marks, read_promotions
from tidegauge.reading.timelines import Serving, label_of
from tidegauge.windows import Periods, Window, as_typed, format_duration, shift, to_utc


def accept(monitor: Monitor, since: datetime | None = None) -> datetime:
    """Accept the data from ``since``, by default from the start of the drift. Return that time."""
    replaces = _reference_of(monitor, serving_of(read_promotions(monitor.name)))
    marks = read_marks(monitor.name)
    with editing_state(monitor.name) as state:
        incident, now = state.incident, datetime.now(UTC)
        since = since or (incident.drifting_since if incident else None)
        if since is None:
            raise InputError(f"{monitor.name} has no drift to accept; give a time with --since")
        since = to_utc(since, monitor.windows.timezone)
        after = max([since, *(end for end in state.outcomes if end <= now)])
        _refuse_faulty_data(monitor, marks, since, after)
        state.acceptance = Acceptance(since=since, after=after, replaces=replaces)
        state.incident = incident and _accepted(incident, after)
    return since


def _refuse_faulty_data(
    monitor: Monitor, marks: Sequence[Mark], since: datetime, until: datetime
) -> None:
    """Raise if every period is marked faulty, as accepting would close and retrain on a fault."""
    faulty, zone = _faulty_periods(monitor, marks, since, until), monitor.windows.timezone
    if all(faulty.values()):
        start, end = min(faulty), shift(max(faulty), monitor.windows.period, zone)
        span = f"--from {as_typed(start, zone)} --to {as_typed(end, zone)}"
        raise InputError(
            f"{Window(((start, end),)).label(zone)} is marked faulty, so it cannot become the new "
            "normal; if the data is right, remove the mark first: "
            f"tidegauge mark {shlex.quote(monitor.name)} {span} --as ordinary"
        )


def _faulty_periods(
    monitor: Monitor, marks: Sequence[Mark], since: datetime, until: datetime
) -> dict[datetime, bool]:
    """By its start, whether each period is marked faulty. The one that has ``since`` is first."""
    periods = Periods(length=monitor.windows.period, timezone=monitor.windows.timezone)
    starts = [periods.floor(since)]
    while (start := shift(starts[-1], periods.length, periods.timezone)) < until:
        starts.append(start)
    return {start: label_of(start, periods, monitor, marks) == "faulty" for start in starts}


def _accepted(incident: Incident, after: datetime) -> Incident:
    """Close an incident of drift. One about an untested window stays open until a test runs."""
    needs_retraining = incident.accepted or (bool(incident.faults) and not incident.retrained)
    if incident.status == "drift":
        incident = replace(incident.closed(), last_alert_at=after)
    elif not needs_retraining:
        return incident
    return replace(incident, retrained=True, accepted=needs_retraining, loss=Loss())


def revoke(monitor: Monitor) -> None:
    """Go back to the config's reference."""
    with editing_state(monitor.name) as state:
        state.acceptance = None


def applies(
    accepted: Acceptance, monitor: Monitor, as_of: datetime, serving: Serving | None = None
) -> bool:
    """Whether an acceptance applies to the window that ends at ``as_of``.

    It does not apply to windows that were checked before it, nor after the config's reference
    changes or a new model version is promoted.
    """
    return accepted.replaces == _reference_of(monitor, serving) and as_of > accepted.after


def with_accepted_reference(monitor: Monitor, as_of: datetime, accepted: Acceptance) -> Monitor:
    """Return the monitor with the reference that the acceptance gives this window."""
    windows, length = monitor.windows, _reference_length(monitor)
    filled = shift(accepted.since, length, windows.timezone)
    reference: timedelta | FixedDates = length
    if filled <= monitor.bounds(as_of).current.start:
        if _is_rolling(monitor):
            return monitor
        reference = FixedDates.parse({"from": accepted.since, "to": filled})
    windows = windows.model_copy(update={"reference": reference, "gap": timedelta(0)})
    return monitor.model_copy(update={"reference": None, "windows": windows})


def describe_reference(monitor: Monitor, since: datetime) -> str:
    """Tell the user which reference the next checks use, after accepting the data ``since``."""
    length, zone = _reference_length(monitor), monitor.windows.timezone
    start, end = as_typed(since, zone), as_typed(shift(since, length, zone), zone)
    later = f"the data from {start} to {end}"
    if _is_rolling(monitor):
        later = "the rolling reference in the config"
    return (
        f"Windows that start on or after {end} are compared with {later}. Until then there is too "
        f"little accepted data, so each new window is compared with the {format_duration(length)} "
        "just before it."
    )


def describe_faulty(monitor: Monitor, since: datetime) -> str | None:
    """Tell the user of any periods in the accepted reference that are marked faulty."""
    zone = monitor.windows.timezone
    until = shift(since, _reference_length(monitor), zone)
    periods = _faulty_periods(monitor, read_marks(monitor.name), since, until)
    if not (faulty := [as_typed(start, zone) for start, marked in periods.items() if marked]):
        return None
    more = f" and {len(faulty) - 1} more" * (len(faulty) > 1)
    return f"Periods that are marked faulty stay left out: {faulty[0]}{more}."


def _is_rolling(monitor: Monitor) -> bool:
    return isinstance(monitor.windows.reference, timedelta) and monitor.reference is None


def _reference_length(monitor: Monitor) -> timedelta:
    reference = monitor.windows.reference
    return reference if isinstance(reference, timedelta) else reference.end - reference.start


def _reference_of(monitor: Monitor, serving: Serving | None) -> str:
    source = monitor.reference and monitor.reference.identify()
    if monitor.reference and monitor.reference.model and serving and serving.since:
        source = f"{source} as {serving.version} since {serving.since.isoformat()}"
    return f"{monitor.windows.reference} of {source or 'the source'}"
