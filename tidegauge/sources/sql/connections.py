"""Connect to a source's database for reading only, and explain what goes wrong."""

import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sql

from tidegauge.config.source import Source
from tidegauge.errors import InputError, TransientError
from tidegauge.sources.failures import needing, without_values

MYSQL = ("mysql", "mariadb")
_CONNECT_SECONDS = 10
_NO_FILE = ("", ":memory:")

# Drivers raise the same class for a server that is down and for these, which no retry can fix.
_LASTING = r"authentication failed|access denied|does not exist|no password supplied|pg_hba"
# MySQL's drivers raise it for most mistakes too, so transient errors go by number: too many
# connections, a shutdown, a lock's timeout, a deadlock, a killed or lost connection, or none.
_PASSING_IN_MYSQL = {1040, 1053, 1203, 1205, 1213, 1927, 2002, 2003, 2005, 2006, 2013, 2055, 4031}


@contextmanager
def connected(source: Source) -> Iterator[sql.Connection]:
    """Yield a connection that never commits, and is read-only if the database supports that."""
    engine = _engine(source)
    try:
        with engine.connect() as connection:
            _prepare(connection)
            yield connection
    except (sql.exc.DBAPIError, engine.dialect.loaded_dbapi.Error) as error:
        fault = getattr(error, "orig", error)
        cause = source.redact(str(fault).strip()).split("\n\n")[0]
        kind = TransientError if _is_passing(fault, engine.name) else InputError
        if _is_a(fault, "DataError"):
            cause = without_values(cause)
        elif "partition elimination" in cause:
            cause += "; use a query that filters that column by :start and :end"
        raise kind(f"cannot read {source.describe()}: {cause}") from None


def _engine(source: Source) -> sql.Engine:
    url, options = _url(source), dict[str, Any]()
    backend = url.get_backend_name()
    if backend == "duckdb":
        needing("duckdb_engine", extra="duckdb")
    is_file = (url.database or "") not in _NO_FILE and not str(url.database).startswith("md:")
    if backend in ("sqlite", "duckdb") and is_file:
        if not (file := source.folder / str(url.database)).is_file():
            raise InputError(f"{source.describe()}: there is no such file; check the url")
        url = url.set(database=str(file))
        options = {"read_only": True} if backend == "duckdb" else {}
    elif url.drivername == "postgresql":
        needing("psycopg", extra="sql")
        url = url.set(drivername="postgresql+psycopg")
    elif url.drivername in MYSQL and not importlib.util.find_spec("MySQLdb"):
        needing("pymysql", extra="sql")
        url = url.set(drivername="mysql+pymysql")
    if url.drivername == "postgresql+psycopg" and "connect_timeout" not in url.query:
        options = {"connect_timeout": _CONNECT_SECONDS}
    try:
        return sql.create_engine(url, poolclass=sql.NullPool, connect_args=options)
    except (sql.exc.NoSuchModuleError, ImportError) as error:
        raise InputError(
            f"url: there is no driver for {url.drivername}:// ({error}); install the SQLAlchemy "
            "dialect and driver of that database"
        ) from None


def _url(source: Source) -> sql.URL:
    assert source.url
    try:
        url = sql.make_url(re.sub(r"^postgres\b", "postgresql", source.url.get_secret_value()))
    except (sql.exc.ArgumentError, ValueError):
        raise InputError("url: write it like postgresql://user:password@host/database") from None
    if "@" in (url.host or ""):
        raise InputError("url: write an @ in the password as %40")
    return url


def _prepare(connection: sql.Connection) -> None:
    dialect = connection.dialect
    if dialect.name in MYSQL:
        # A TIMESTAMP is returned in the session's time zone, without saying which that is.
        connection.exec_driver_sql("SET time_zone = '+00:00'")
        with suppress(sql.exc.DBAPIError):  # Other servers that speak MySQL's protocol lack it.
            connection.exec_driver_sql("SET SESSION TRANSACTION READ ONLY")
    elif dialect.name == "duckdb":
        connection.exec_driver_sql("SET TimeZone = 'UTC'")  # It would follow the host's.
    elif dialect.name == "postgresql":
        connection.execution_options(postgresql_readonly=True)
        if dialect.driver == "psycopg":
            _load_infinity_as_null(connection.connection.driver_connection)


def _load_infinity_as_null(connection: Any) -> None:
    """Load as null the dates that Python lacks: infinity, and years outside 1 to 9999."""
    from psycopg import DataError, adapters
    from psycopg.adapt import Loader
    from psycopg.pq import Format

    class Lenient(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            strict: Any = adapters.get_loader(oid, Format.TEXT)
            self._load = strict(oid, context).load

        def load(self, data: Any) -> Any:
            try:
                return self._load(data)
            except DataError:
                return None

    for name in ("date", "timestamp", "timestamptz"):
        connection.adapters.register_loader(name, Lenient)


def _is_passing(fault: Any, dialect: str) -> bool:
    if dialect in ("sqlite", "duckdb"):
        return bool(re.search(r"is locked|Could not set lock|used by another process", str(fault)))
    if dialect in MYSQL:
        return bool(fault.args) and fault.args[0] in _PASSING_IN_MYSQL
    is_down = _is_a(fault, "OperationalError") or _is_a(fault, "InterfaceError")
    return is_down and not re.search(_LASTING, str(fault), re.IGNORECASE)


def _is_a(fault: Any, name: str) -> bool:
    """Whether an error has this PEP 249 class name. Each driver defines its own classes."""
    return any(kind.__name__ == name for kind in type(fault).__mro__)
