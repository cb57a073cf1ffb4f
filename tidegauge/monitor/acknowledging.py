"""Silencing a monitor's open incident, and taking a monitor off the status pages."""

import math
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tidegauge.errors import InputError
from tidegauge.monitor.incident import Acknowledgement
from tidegauge.monitor.store import editing_state


def acknowledge(monitor_name: str, duration: timedelta | None = None) -> None:
    """Stop reminders until the incident worsens or ends, or for at most ``duration``."""
    now = datetime.now(UTC)
    with editing_state(monitor_name) as state:
        if not (state.incident and state.incident.is_open):
            raise InputError(f"{monitor_name} has no open incident, so there is nothing to silence")
        latest = max((end for end in state.outcomes if end <= now), default=now)
        silence = Acknowledgement(at=now)
        if duration:
            period = state.listing.period
            last_window = latest + math.ceil(duration / period) * period
            silence = Acknowledgement(at=now, until=now + duration, last_window=last_window)
        state.incident = replace(state.incident, acknowledgement=silence)


def revoke(monitor_name: str) -> None:
    """Let the open incident send reminders again."""
    with editing_state(monitor_name) as state:
        state.incident = state.incident and replace(state.incident, acknowledgement=None)


def retire(monitor_name: str) -> None:
    """Hide a monitor until it is checked or scheduled again. Nothing is deleted."""
    with editing_state(monitor_name) as state:
        update = {"retired": True, "next_check": None, "overdue_at": None}
        state.listing = state.listing.model_copy(update=update)
