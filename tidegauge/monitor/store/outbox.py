"""Alerts that have not reached all of their channels. ``editing_state`` adds them."""

from collections.abc import Collection
from uuid import UUID

from tidegauge.monitor.store.recipients import update_told
from tidegauge.monitor.store.records import PendingAlert
from tidegauge.monitor.store.rows import replace_outbox, select_outbox
from tidegauge.monitor.store.session import transaction


def mark_sent(
    monitor_name: str, channel: str, sent: UUID, *, lost: Collection[UUID], told: bool
) -> None:
    """Record that a channel received one alert, and will never get those that are ``lost``.

    ``told`` is whether the last alert that the channel got reported an open incident.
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
    """Record that a channel's filters excluded an alert."""
    with transaction(monitor_name, exclusive=True) as connection:
        outbox = select_outbox(connection, monitor_name)
        for pending in outbox:
            if pending.alert.id == skipped:
                pending.reached.add(channel)
                pending.skipped.add(channel)
        replace_outbox(connection, monitor_name, outbox)


def remove_sent(monitor_name: str, channels: set[str]) -> list[PendingAlert]:
    """Remove the alerts that all these channels are done with. Return those that none rejected."""
    with transaction(monitor_name, exclusive=True) as connection:
        outbox = select_outbox(connection, monitor_name)
        replace_outbox(connection, monitor_name, [p for p in outbox if channels - p.reached])
    return [pending for pending in outbox if channels <= pending.reached and not pending.lost]
