"""Carrying a renamed monitor's stored state over to its new name."""

from sqlalchemy import Connection, literal, select

from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import imports, metadata, monitors, outbox, states, uploads
from tidegauge.status import MonitorStatus

_RENAMED = "renamed"  # The fingerprint of an old name, after its rows were copied to a new one.


def read_fingerprint(monitor_name: str) -> str | None:
    with transaction(monitor_name) as connection:
        return connection.scalar(select(states.c.fingerprint).filter_by(monitor=monitor_name))


def other_monitors(monitor_name: str) -> list[tuple[MonitorStatus, str | None]]:
    """Return every monitor with its fingerprint, or nothing if this name is already in use."""
    both = monitors.join(states, states.c.monitor == monitors.c.monitor)
    everyone = select(monitors.c.status, states.c.fingerprint).select_from(both)
    with transaction(monitor_name) as connection:
        if _is_taken(connection, monitor_name):
            return []
        return [(status, fingerprint) for status, fingerprint in connection.execute(everyone)]


def carry_over(old: str, new: str) -> bool:
    """Copy the old monitor's rows, and move its unsent alerts and uploads.

    Return False if another process did so first.
    """
    with transaction(new, exclusive=True) as connection:
        if _is_taken(connection, new):
            return False
        for table in metadata.sorted_tables:
            if table in (outbox, uploads):
                connection.execute(table.update().filter_by(monitor=old).values(monitor=new))
            elif table is not imports:
                connection.execute(table.delete().filter_by(monitor=new))
                columns = [each for each in table.c if each.name not in ("id", "monitor")]
                rows = select(literal(new), *columns).where(table.c.monitor == old)
                copied = [table.c.monitor, *columns]
                connection.execute(table.insert().from_select(copied, rows.order_by(table.c.id)))
        left = {"retraining": None, "fingerprint": _RENAMED}
        connection.execute(states.update().filter_by(monitor=old).values(left))
    return True


def _is_taken(connection: Connection, monitor_name: str) -> bool:
    """Whether a name is in use. A renamed monitor's old name is free, so a rename can be undone."""
    fingerprint = connection.scalar(select(states.c.fingerprint).filter_by(monitor=monitor_name))
    is_listed = connection.scalar(select(monitors.c.id).filter_by(monitor=monitor_name))
    return bool(is_listed) and fingerprint != _RENAMED
