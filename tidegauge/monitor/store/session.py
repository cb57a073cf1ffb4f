"""Opening a transaction on the store, after creating or upgrading it or importing an old home."""

from contextlib import AbstractContextManager

from sqlalchemy import Connection

from tidegauge.errors import InputError
from tidegauge.monitor.database.connection import Database
from tidegauge.monitor.database.upgrade import upgraded_transaction
from tidegauge.monitor.store.version1 import import_home


def transaction(
    monitor_name: str, *, exclusive: bool = False
) -> AbstractContextManager[Connection]:
    """Open a transaction on a monitor's rows. ``exclusive`` ones run one at a time."""
    database = Database.configured()
    if problem := import_home(database).get(monitor_name):
        raise InputError(problem)
    return upgraded_transaction(database, lock=f"state {monitor_name}" if exclusive else None)
