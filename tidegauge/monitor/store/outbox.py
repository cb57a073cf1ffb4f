"""Alerts that some channel has yet to get. ``editing_state`` adds them."""

from collections.abc import Collection
from uuid import UUID

from tidegauge.monitor.alerts.message import Alert
from tidegauge.monitor.store.records import PendingAlert
from tidegauge.monitor.store.rows import replace_outbox, select_outbox
from tidegauge.monitor.store.session import transaction


def pending_alerts(monitor_name: str) -> list[PendingAlert]:
    """The outbox, oldest first."""
    with transaction(monitor_name) as connection:
        return select_outbox(connection, monitor_name)


def mark_sent(monitor_name: str, channel: str, sent: UUID, *, lost: Collection[UUID]) -> None:
    """Record that a channel has one alert, and that it will never get those that are ``lost``."""
    with transaction(monitor_name, exclusive=True) as connection:
        outbox = select_outbox(connection, monitor_name)
        for pending in outbox:
            if pending.alert.id == sent or pending.alert.id in lost:
                pending.reached.add(channel)
                pending.lost |= pending.alert.id in lost
        replace_outbox(connection, monitor_name, outbox)


def remove_sent(monitor_name: str, channels: set[str]) -> list[Alert]:
    """Remove the alerts that none of these channels is owed. Gives those that they all got."""
    with transaction(monitor_name, exclusive=True) as connection:
        outbox = select_outbox(connection, monitor_name)
        replace_outbox(connection, monitor_name, [p for p in outbox if channels - p.reached])
    return [pending.alert for pending in outbox if channels <= pending.reached and not pending.lost]
