"""Read a table or a query through SQLAlchemy, with the window bound as parameters."""

import json
import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.config.source import Source
from tidegauge.encoding.epochs import ticks_a_second
from tidegauge.errors import InputError, TransientError
from tidegauge.sources.failures import explained, needing
from tidegauge.sources.names import unread
from tidegauge.sources.table import Table, flattened, fold, text_columns
from tidegauge.windows import Window

_BATCH_ROWS = 2000  # Many more outlive Python's quick garbage collections, and cost full ones.
_ALL_TIME = datetime(1900, 1, 1), datetime(2200, 1, 1)
_NATIVE = {bool, int, float, str, bytes, date, datetime, time, timedelta, list}

# Drivers raise one class both for a server that is down and for these, which no retry mends.
_LASTING = r"authentication failed|access denied|does not exist|no password supplied|pg_hba"


def open_database(source: Source, settings: Settings, window: Window | None) -> Table:
    """The rows near the window, without the ignored columns. Nothing is ever committed."""
    sql = needing("sqlalchemy", extra="sql")
    name = source.describe()
    with explained(name, source):
        engine = _engine(source)
        try:
            with engine.connect() as connection:
                connection.execution_options(postgresql_readonly=True)
                frame, mixed = _read(connection, source, settings, window)
        except sql.exc.DBAPIError as error:
            cause = source.redact(str(error.orig).strip())
            if engine.name == "sqlite":
                passing = "locked" in cause
            else:
                passing = isinstance(error, sql.exc.OperationalError | sql.exc.InterfaceError)
                passing &= not re.search(_LASTING, cause, re.IGNORECASE)
            raise (TransientError if passing else InputError)(
                f"cannot read {name}: {cause}"
            ) from None
    rows = flattened(frame.lazy())
    text = text_columns(rows.collect_schema())
    loose = text if engine.name == "sqlite" else text & mixed
    return Table(rows=rows, name=name, parsing=source, loose=loose)


def _engine(source: Source) -> Any:
    import sqlalchemy as sql

    assert source.url
    try:
        url = sql.make_url(re.sub(r"^postgres://", "postgresql://", source.url.get_secret_value()))
    except (sql.exc.ArgumentError, ValueError):
        raise InputError("url: write it like postgresql://user:password@host/database") from None
    if "@" in (url.host or ""):
        raise InputError("url: write an @ in the password as %40")
    options: dict[str, Any] = {}
    if url.get_backend_name() == "sqlite" and url.database:
        if not (file := source.folder / url.database).is_file():
            raise InputError(f"{source.describe()}: there is no such file; check the url")
        url = url.set(database=str(file))
    if url.drivername == "postgresql":
        needing("psycopg", extra="sql")
        url = url.set(drivername="postgresql+psycopg")
        options = {} if "connect_timeout" in url.query else {"connect_timeout": 10}
    return sql.create_engine(url, poolclass=sql.NullPool, connect_args=options)


def _read(
    connection: Any, source: Source, settings: Settings, window: Window | None
) -> tuple[pl.DataFrame, frozenset[str]]:
    import sqlalchemy as sql

    if source.query:
        query = sql.text(source.query.strip().rstrip(";") + "\n")
        bounds = dict(zip(("start", "end"), window.widened() if window else _ALL_TIME, strict=True))
        values: list[Any] = [
            sql.bindparam(k, v) for k, v in bounds.items() if k in query.compile().params
        ]
        origin: Any = query.bindparams(*values).columns().subquery("source_rows")
    else:
        schema, _, table = (source.table or "").rpartition(".")
        origin = sql.table(table, schema=schema or None)
    everything = sql.select(sql.text("*")).select_from(origin)
    names = list(connection.execute(everything.where(sql.false())).keys())
    skipped = {fold(name) for name in unread(settings)}
    columns = [
        (sql.null() if fold(name) in skipped else sql.column(name)).label(name) for name in names
    ]
    select = sql.select(*columns).select_from(origin)
    times: list[Any] = [
        sql.column(name) for name in names if fold(name) == fold(settings.time_column or "")
    ]
    if window and len(times) == 1:
        probe = sql.select(times[0]).select_from(origin).where(times[0].is_not(None)).limit(1)
        if limits := _limits(connection.scalar(probe), window):
            select = select.where(times[0] >= limits[0], times[0] < limits[1])
    result = connection.execute(select, execution_options={"yield_per": _BATCH_ROWS})
    frames = [pl.DataFrame(schema=dict.fromkeys(names, pl.Null))]
    mixed: set[str] = set()
    for batch in result.partitions():
        cells = zip(names, zip(*batch, strict=True), strict=True)
        frames.append(pl.DataFrame([_series(name, column, mixed) for name, column in cells]))
    return pl.concat(frames, how="vertical_relaxed"), frozenset(mixed)


def _limits(example: Any, window: Window) -> Sequence[Any] | None:
    """Bounds that hold the window, in the form of one value of the time column."""
    start, end = window.widened()
    match example:
        case datetime() if example.tzinfo:
            return window.start, window.end
        case datetime():
            return start.replace(tzinfo=None), end.replace(tzinfo=None)
        case date():
            return start.date(), end.date()
        case str() if re.match(r"\d{4}-\d\d-\d\d", example):
            return start.date().isoformat(), end.date().isoformat()
        case int() | float() | Decimal() if ticks := ticks_a_second(float(example)):
            return int(start.timestamp()) * ticks, int(end.timestamp()) * ticks
    return None


def _series(name: str, cells: Sequence[Any], mixed: set[str]) -> pl.Series:
    """One batch of a column. Its name is added to ``mixed`` if it has cells of several types."""
    types = set(map(type, cells)) - {type(None)}
    if len(types) <= 1 and types <= _NATIVE:
        return pl.Series(name, cells, strict=False)
    if types <= {int, float, Decimal}:
        return pl.Series(name, [None if cell is None else float(cell) for cell in cells])
    if len(types) > 1:
        mixed.add(name)
    spell = (lambda cell: json.dumps(cell, sort_keys=True)) if dict in types else str
    return pl.Series(name, [None if cell is None else spell(cell) for cell in cells])
