"""Which channels were alerted about a monitor's open incident, and so need its recovery."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, select

from tidegauge.monitor.store.records import PendingAlert
from tidegauge.monitor.store.rows import select_outbox
from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import recipients, states
from tidegauge.results import Severity


@dataclass(frozen=True, kw_only=True)
class Backlog:
    """The stored state that a delivery of alerts starts from.

    Attributes
    ----------
    told
        The keys of the channels that were alerted about an incident, and not yet about its end.
    is_open
        True if an incident is still open after the last alert in the outbox.
    drift
        If that incident's status is drift, the highest severity that it has had.
    """

    outbox: list[PendingAlert]
    told: set[str]
    is_open: bool
    drift: Severity | None


def read_backlog(monitor_name: str, channels: Collection[str]) -> Backlog:
    """Store these as the monitor's channels, and return their backlog."""
    with transaction(monitor_name, exclusive=True) as connection:
        outbox = select_outbox(connection, monitor_name)
        incident = connection.scalar(select(states.c.incident).filter_by(monitor=monitor_name))
        is_open = bool(incident and incident.alert_open)
        query = select(*recipients.c["channel", "told"]).filter_by(monitor=monitor_name)
        known: dict[str, bool] = {row.channel: row.told for row in connection.execute(query)}
        if known:  # A new channel that replaces an alerted one counts as the same, at a new URL.
            replaces = any(told for key, told in known.items() if key not in channels)
            now = {key: known.get(key, replaces) for key in channels}
        else:
            now = {key: _was_told(key, outbox, is_open) for key in channels}
        if now != known:
            connection.execute(recipients.delete().filter_by(monitor=monitor_name))
            for key, told in now.items():
                row = {"monitor": monitor_name, "channel": key, "told": told}
                connection.execute(recipients.insert(), row)
    drift = incident.severity if incident and incident.status == "drift" else None
    told_keys = {key for key in now if now[key]}
    return Backlog(outbox=outbox, told=told_keys, is_open=is_open, drift=drift)


def mark_untold(monitor_name: str, channel: str) -> None:
    """Record that a channel needs no further alert about an incident that has ended."""
    with transaction(monitor_name, exclusive=True) as connection:
        update_told(connection, monitor_name, channel, told=False)


def update_told(connection: Connection, monitor_name: str, channel: str, *, told: bool) -> None:
    own = recipients.update().filter_by(monitor=monitor_name, channel=channel)
    connection.execute(own.values(told=told))


def _was_told(channel: str, outbox: list[PendingAlert], is_open: bool) -> bool:
    """Infer whether a channel knows of the incident, in a store from before alert routing.

    Back then, every channel got each alert that has left the outbox.
    """
    steps = [pending for pending in outbox if pending.alert.is_step]
    if reached := [pending for pending in steps if channel in pending.reached]:
        return reached[-1].alert.kind != "recovered"
    return steps[0].alert.kind != "opened" if steps else is_open
