"""Locks among all who share a store. A holder that is killed gives its locks up."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock

from tidegauge.monitor.database.connection import Database, lock_digest


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Wait for the lock of this name, and hold it until the block ends. It is not reentrant.

    It is a file lock beside SQLite, and an advisory lock in PostgreSQL.
    """
    database, held = Database.configured(), ExitStack()
    if database.file:
        path = database.file.parent / "locks" / f"{lock_digest(name).hex()}.lock"
        held.enter_context(FileLock(path))
    else:
        held.enter_context(database.transaction(lock=name))
    try:
        yield
    finally:
        held.close()  # Unlike `with`, this does not blame the store for the block's own errors.
