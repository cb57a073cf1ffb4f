"""The configured database, its transactions, and errors that never show its password."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Self

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from tidegauge.config.home import home
from tidegauge.errors import InputError, TidegaugeError, TransientError

VARIABLE = "TIDEGAUGE_DATABASE_URL"
_SQLITE_BUSY_SECONDS = 120
_LIBPQ_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "60",
    "application_name": "tidegauge",
}
# A server's own timeouts would end the wait for a lock, or take the lock from its holder. The
# keepalives free it within two minutes if the holder's machine vanishes without closing the socket.
_LOCK_SETTINGS = text(
    "SELECT set_config('statement_timeout', '0', true), set_config('lock_timeout', :wait, true),"
    " set_config('idle_in_transaction_session_timeout', '0', true),"
    " set_config('tcp_keepalives_idle', '60', true),"
    " set_config('tcp_keepalives_interval', '10', true),"
    " set_config('tcp_keepalives_count', '6', true)"
)


@dataclass(frozen=True)
class Database:
    """A SQLite file or a PostgreSQL database."""

    url: URL

    @classmethod
    def configured(cls) -> Self:
        """Return the database that ``TIDEGAUGE_DATABASE_URL`` names, or the home folder's."""
        given = os.environ.get(VARIABLE, "").strip()
        if given:
            return cls(_parse(given))
        return cls(URL.create("sqlite", database=str(home() / "tidegauge.db")))

    def __repr__(self) -> str:
        """Leave out the user, the password and the query, which may hold another password."""
        url = self.url
        server = URL.create("postgresql", host=url.host, port=url.port, database=url.database)
        return str(self.file or server)

    @property
    def file(self) -> Path | None:
        """The path of a SQLite database, or None for PostgreSQL."""
        return Path(str(self.url.database)) if self.url.drivername == "sqlite" else None

    @contextmanager
    def transaction(
        self, *, lock: str | None = None, wait: timedelta | None = None
    ) -> Iterator[Connection]:
        """Commit when the block ends. Transactions with the same ``lock`` run one at a time.

        On SQLite all locked transactions run one at a time, so keep them short and never nest them.
        On PostgreSQL it is an error if the lock is not free within ``wait``.
        """
        if self.file:
            with suppress(OSError):  # It exists already, or connecting will say what is wrong.
                self.file.touch(mode=0o600, exist_ok=False)
        try:
            with _engine(self.url).begin() as connection:
                if lock and self.file:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                elif lock:
                    key = int.from_bytes(lock_digest(lock), signed=True)
                    connection.execute(
                        _LOCK_SETTINGS, {"wait": f"{wait.total_seconds() if wait else 0}s"}
                    )
                    connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": key})
                yield connection
        except DBAPIError as error:
            reason = str(error.orig).strip().partition("\n")[0]  # Later lines may quote a row.
            transient = isinstance(error, OperationalError | InterfaceError)
            raise self.unusable(reason, transient=transient) from None

    def unusable(self, reason: str, *, transient: bool) -> TidegaugeError:
        """The error that says why the store cannot be used, and what to look at."""
        remedy = (
            "check the file, its permissions and the free disk space"
            if self.file
            else f"check that PostgreSQL is running, {VARIABLE}, and its user's privileges"
        )
        return (TransientError if transient else InputError)(
            f"the store at {self} cannot be used: {reason}; {remedy}"
        )


def lock_digest(name: str) -> bytes:
    """Hash a lock's name to eight bytes, the size of PostgreSQL's advisory lock keys."""
    return hashlib.sha256(f"tidegauge {name}".encode()).digest()[:8]


def _parse(given: str) -> URL:
    example = "write it like postgresql://user:password@host/database"
    try:
        url = make_url(re.sub(r"^postgres://", "postgresql://", given))
    except (ArgumentError, ValueError):
        raise InputError(f"{VARIABLE} is not a URL; {example}") from None
    if url.get_backend_name() == "sqlite" and Path(url.database or "").is_absolute():
        return URL.create("sqlite", database=url.database)
    if url.get_backend_name() != "postgresql":
        raise InputError(
            f"{VARIABLE} names neither PostgreSQL nor a SQLite file by its full path; {example}"
        )
    if re.match(r"[^:]*://[^:/]*:[^@]*@.*@", given):
        # The rest of the password would be taken for the host, and shown in errors.
        raise InputError(f"{VARIABLE} has a second @; write an @ in the password as %40")
    return url.set(drivername="postgresql+psycopg", query=_LIBPQ_DEFAULTS | dict(url.query))


@lru_cache(maxsize=8)
def _engine(url: URL) -> Engine:
    """Return an engine without a pool, so that no connection goes stale after a fork or restart."""
    if url.drivername == "sqlite":
        return create_engine(
            url,
            poolclass=NullPool,
            hide_parameters=True,
            connect_args={"timeout": _SQLITE_BUSY_SECONDS},
        )
    try:
        # At a stricter level, a transaction would not see what was written while it waited.
        return create_engine(
            url, poolclass=NullPool, hide_parameters=True, isolation_level="READ COMMITTED"
        )
    except ImportError:
        raise InputError(f"{VARIABLE} needs PostgreSQL's driver; install tidegauge[sql]") from None
