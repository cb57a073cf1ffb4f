"""Alerts that some channel has yet to get. ``editing_state`` adds them."""

from collections.abc import Collection
from uuid import UUID

from tidegauge.monitor.store.recipients import update_told
from tidegauge.monitor.store.records import PendingAlert
from tidegauge.monitor.store.rows import replace_outbox, select_outbox
from tidegauge.monitor.store.session import transaction


def mark_sent(
    monitor_name: str, channel: str, sent: UUID, *, lost: Collection[UUID], told: bool
) -> None:
    """Record that a channel has one alert, and that it will never get those that are ``lost``.

    ``told`` is whether it now knows of an incident, and not of its end.
    """
    with transaction(monitor_name, exclusive=True) as connection:
        outbox = select_outbox(connection, monitor_name)
        for pending in outbox:
            if pending.alert.id == sent or pending.alert.id in lost:
                pending.reached.add(channel)
                pending.lost |= pending.alert.id in lost
        replace_outbox(connection, monitor_name, outbox)
        update_told(connection, monitor_name, channel, told=told)


def mark_skipped(monitor_name: str, channel: str, skipped: UUID) -> None:
    """Record that an alert was routed away from a channel."""
    with transaction(monitor_name, exclusive=True) as connection:
        outbox = select_outbox(connection, monitor_name)
        for pending in outbox:
            if pending.alert.id == skipped:
                pending.reached.add(channel)
                pending.skipped.add(channel)
        replace_outbox(connection, monitor_name, outbox)


def remove_sent(monitor_name: str, channels: set[str]) -> list[PendingAlert]:
    """Remove the alerts that none of these channels is owed. Gives those that none has lost."""
    with transaction(monitor_name, exclusive=True) as connection:
        outbox = select_outbox(connection, monitor_name)
        replace_outbox(connection, monitor_name, [p for p in outbox if channels - p.reached])
    return [pending for pending in outbox if channels <= pending.reached and not pending.lost]
