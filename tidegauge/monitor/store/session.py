"""The one way into the store, which first creates it, upgrades it or imports an old home."""

from contextlib import AbstractContextManager

from sqlalchemy import Connection

from tidegauge.monitor.database.connection import Database
from tidegauge.monitor.database.upgrade import upgraded_transaction
from tidegauge.monitor.store.version1 import import_home


def transaction(
    monitor_name: str, *, exclusive: bool = False
) -> AbstractContextManager[Connection]:
    """A transaction on a monitor's rows. Those that are ``exclusive`` take turns."""
    database = Database.configured()
    import_home(database, needed=monitor_name)
    return upgraded_transaction(database, lock=f"state {monitor_name}" if exclusive else None)
