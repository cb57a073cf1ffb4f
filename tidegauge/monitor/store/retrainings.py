"""The retraining that is due for a monitor. ``editing_state`` sets it."""

from sqlalchemy import select

from tidegauge.monitor.store.records import Retraining
from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import states, uploads


def ready_retraining(monitor_name: str) -> Retraining | None:
    """The retraining that is due, unless its check still waits for MLflow."""
    waiting = select(uploads.c.window_end).where(uploads.c.monitor == monitor_name)
    with transaction(monitor_name, exclusive=True) as connection:
        due = connection.scalar(select(states.c.retraining).filter_by(monitor=monitor_name))
        return None if due and due.current_end in connection.scalars(waiting).all() else due


def remove_retraining(monitor_name: str, started: Retraining) -> None:
    """Record that a retraining has started. A newer one that replaced it stays due."""
    own = states.c.monitor == monitor_name
    with transaction(monitor_name, exclusive=True) as connection:
        if connection.scalar(select(states.c.retraining).where(own)) == started:
            connection.execute(states.update().where(own).values(retraining=None))
