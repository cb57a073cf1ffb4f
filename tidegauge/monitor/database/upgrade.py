"""Migrating a database to this version's tables."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, inspect, text

from tidegauge.errors import InputError
from tidegauge.monitor.database.connection import VARIABLE, Database

REVISION = "0008"  # The last in migrations/versions. They are numbered, so they sort as text.
VERSION_TABLE = "tidegauge_version"
MIGRATIONS = "tidegauge.monitor.database:migrations"


@contextmanager
def upgraded_transaction(database: Database, *, lock: str | None) -> Iterator[Connection]:
    """A transaction on this version's tables, which are first created or upgraded if need be."""
    with database.transaction(lock=lock) as connection:
        if _is_current(database, connection):
            yield connection
            return
    _upgrade(database)
    with database.transaction(lock=lock) as connection:
        yield connection


def _is_current(database: Database, connection: Connection) -> bool:
    """Whether no migration is due. A database from a newer version is refused."""
    if not inspect(connection).has_table(VERSION_TABLE):
        return False
    found = connection.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if found and found > REVISION:
        raise InputError(
            f"the store at {database} was written by a newer tidegauge (revision {found}, and this "
            f"one knows up to {REVISION}); upgrade tidegauge, or set {VARIABLE} to another database"
        )
    return found == REVISION


def _upgrade(database: Database) -> None:
    """Run the migrations that are due in one transaction, while other processes wait."""
    from alembic import command
    from alembic.config import Config

    with database.transaction(lock="upgrade") as connection:
        if not _is_current(database, connection):
            config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
            config.set_main_option("script_location", MIGRATIONS)
            command.upgrade(config, REVISION)
