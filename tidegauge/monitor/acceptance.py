"""Taking the data since a change as the new reference.

A few days are too few to test against. So the reference first rolls, up to the current window
and with no gap, and settles once the accepted rows fill it. The monitor is never blind meanwhile.
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tidegauge.config.monitor import Monitor
from tidegauge.config.timing import FixedDates
from tidegauge.errors import InputError
from tidegauge.monitor.store import Acceptance, editing_state
from tidegauge.windows import shift, to_utc


def accept(monitor: Monitor, since: datetime | None = None) -> datetime:
    """Accept the rows from ``since``, by default from the start of the drift. Gives that time."""
    with editing_state(monitor.name) as state:
        incident, now = state.incident, datetime.now(UTC)
        since = since or (incident.drifting_since if incident else None)
        if since is None:
            raise InputError(f"{monitor.name} has no drift to accept; give a time with --since")
        since = to_utc(since, monitor.windows.timezone)
        after = max([since, *(end for end in state.outcomes if end <= now)])
        state.acceptance = Acceptance(since=since, after=after, replaces=_reference_of(monitor))
        if incident and incident.status == "drift":
            closed = replace(incident, status="no_drift", alert_open=False, last_alert_at=after)
            owed = bool(incident.faults) and not incident.retrained
            state.incident = replace(closed, retrained=True, accepted=owed or incident.accepted)
    return since


def revoke(monitor: Monitor) -> None:
    """Go back to the config's reference."""
    with editing_state(monitor.name) as state:
        state.acceptance = None


def applies(accepted: Acceptance, monitor: Monitor, as_of: datetime) -> bool:
    """Windows already checked keep their reference, and so does a config that has been edited."""
    return accepted.replaces == _reference_of(monitor) and as_of > accepted.after


def with_accepted_reference(monitor: Monitor, as_of: datetime, accepted: Acceptance) -> Monitor:
    """The monitor as it checks that window."""
    windows = monitor.windows
    configured = windows.reference
    rolls = isinstance(configured, timedelta) and monitor.reference is None
    length = configured if isinstance(configured, timedelta) else configured.end - configured.start
    filled = shift(accepted.since, length, windows.timezone)
    reference: timedelta | FixedDates = length
    if filled <= monitor.bounds(as_of).current.start:
        if rolls:
            return monitor
        reference = FixedDates.parse({"from": accepted.since, "to": filled})
    windows = windows.model_copy(update={"reference": reference, "gap": timedelta(0)})
    return monitor.model_copy(update={"reference": None, "windows": windows})


def _reference_of(monitor: Monitor) -> str:
    source = monitor.reference and monitor.reference.describe()
    return f"{monitor.windows.reference} of {source or 'the source'}"
