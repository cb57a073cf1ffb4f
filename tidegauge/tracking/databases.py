"""MLflow's database, when there is no server in front of it.

MLflow's client migrates any older database that it opens, after which the server that owns it no
longer starts. So a database is looked at first, and only the one in the home folder is migrated.
"""

import sqlite3
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock

from tidegauge.errors import InputError

if TYPE_CHECKING:
    from sqlalchemy import Engine

SQLITE = "sqlite:///"


def sqlite_uri(file: Path) -> str:
    return SQLITE + quote(file.as_posix(), safe="/: ")


def require_current(uri: str, address: str) -> None:
    """Refuse a database that the installed MLflow would alter. An empty one is filled."""
    from mlflow import __version__
    from mlflow.store.db.utils import _all_tables_exist, _has_mlflow_tables

    engine, revision = _engine(uri), _revision(uri)
    if revision == _revisions()[0] and _all_tables_exist(engine):
        return
    if revision or _has_mlflow_tables(engine):
        remedy = "back it up and run `mlflow db upgrade` on it, which locks older servers out"
        if revision and revision not in _revisions():
            remedy = "install the version of mlflow that wrote it"
        raise InputError(
            f"the MLflow database at {address} is not at the revision of MLflow {__version__}, "
            f"and was left as it is; set tracking.uri to its server's http address, or {remedy}"
        )


def prepare(file: Path, artifact_root: Path, *, is_own: bool) -> None:
    """Create a SQLite database that is missing, and migrate one that ``is_own`` and behind.

    The work is done on a copy, since a second process or a kill would break MLflow's migrations.
    """
    from mlflow.store.db.utils import _initialize_tables
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    def is_ready() -> bool:
        return file.exists() and not (is_own and _revision(sqlite_uri(file)) in _revisions()[1:])

    if is_ready():
        return
    with FileLock(f"{file}.lock"):
        if is_ready():
            return
        draft = file.with_name(f"{file.name}.new")
        for leftover in (draft, Path(f"{draft}-journal")):
            leftover.unlink(missing_ok=True)
        if file.exists():
            _copy(file, draft)
            _initialize_tables(_engine(sqlite_uri(draft)))
            _copy(draft, file)
            draft.unlink()
        else:
            SqlAlchemyStore(sqlite_uri(draft), artifact_root.as_uri()).engine.dispose()
            draft.replace(file)


def load_definitions() -> None:
    """Load MLflow's migrations and set up its tables' classes now. It opens no database."""
    from sqlalchemy.orm import configure_mappers

    _revisions()
    configure_mappers()


def _copy(source: Path, target: Path) -> None:
    """In one transaction, which a server that has the target open sees too."""
    with closing(sqlite3.connect(source)) as read, closing(sqlite3.connect(target)) as written:
        read.backup(written)


def _engine(uri: str) -> "Engine":
    from sqlalchemy import NullPool, create_engine

    return create_engine(uri, poolclass=NullPool)


def _revision(uri: str) -> str | None:
    """This also fails at once if the database is down, where MLflow would try for two minutes."""
    from sqlalchemy import inspect, text

    with _engine(uri).connect() as connection:
        if not inspect(connection).has_table("alembic_version"):
            return None
        return connection.scalar(text("SELECT version_num FROM alembic_version"))


@cache
def _revisions() -> list[str]:
    """Those that the installed MLflow knows, the latest first."""
    from alembic.script import ScriptDirectory
    from mlflow.store.db.utils import _get_alembic_config

    scripts = ScriptDirectory.from_config(_get_alembic_config(db_url=""))
    return [script.revision for script in scripts.walk_revisions()]
