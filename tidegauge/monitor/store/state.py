"""A monitor's state, read and changed as a whole."""

from collections.abc import Iterator
from contextlib import contextmanager

from tidegauge.monitor.store.records import MonitorState
from tidegauge.monitor.store.rows import replace_state, select_state
from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import imports, metadata


def read_state(monitor_name: str) -> MonitorState:
    """The state as it is now. Changes to it are not saved."""
    with transaction(monitor_name, exclusive=True) as connection:
        return select_state(connection, monitor_name)


@contextmanager
def editing_state(monitor_name: str) -> Iterator[MonitorState]:
    """Yield the state, and save it atomically when the block ends.

    Other processes wait meanwhile, so the block must not do I/O or call the store.
    """
    with transaction(monitor_name, exclusive=True) as connection:
        state = select_state(connection, monitor_name)
        yield state
        replace_state(connection, monitor_name, state)


def forget(monitor_name: str) -> None:
    """Delete a monitor's state, schemas, history, checks and pending uploads."""
    with transaction(monitor_name, exclusive=True) as connection:
        for table in metadata.sorted_tables:
            if table is not imports:  # Or a home that could not be moved would be imported again.
                connection.execute(table.delete().where(table.c.monitor == monitor_name))
