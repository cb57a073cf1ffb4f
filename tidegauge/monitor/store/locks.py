"""Locks between all processes that share a store. A killed process releases its locks."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta

from filelock import FileLock

from tidegauge.errors import TransientError
from tidegauge.monitor.database.connection import Database, lock_digest


@contextmanager
def lock(name: str, *, wait: timedelta | None = None) -> Iterator[None]:
    """Wait for the lock of this name, and hold it until the block ends. It is not reentrant.

    It is a file lock beside SQLite, and an advisory lock in PostgreSQL. If it is not free within
    ``wait``, that is a ``TransientError``.
    """
    database, held = Database.configured(), ExitStack()
    if database.file:
        path = database.file.parent / "locks" / f"{lock_digest(name).hex()}.lock"
        try:
            held.enter_context(FileLock(path, timeout=wait.total_seconds() if wait else -1))
        except OSError as error:
            raise database.unusable(error.strerror or "a lock is held", transient=True) from None
    else:
        held.enter_context(database.transaction(lock=name, wait=wait))
    try:
        yield
    finally:
        with suppress(TransientError):  # A server that has restarted has let the lock go already.
            held.close()  # Unlike `with`, this does not blame the store for the block's own errors.
