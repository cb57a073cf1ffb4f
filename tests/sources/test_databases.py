"""One set of expectations for PostgreSQL, MariaDB, DuckDB and SQLite."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import polars as pl
import pytest
import sqlalchemy as sql
from sqlalchemy.dialects import mssql, registry
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from tests.servers import mariadb_running, mariadbd
from tests.sources.daily import Daily
from tests.sources.tables import PASSWORD, START, events, monitor
from tidegauge.config.ports import free_port
from tidegauge.config.source import Source
from tidegauge.errors import InputError, TransientError
from tidegauge.reading.opening import Reader, open_source
from tidegauge.sources.databases import open_database
from tidegauge.sources.sql import fingerprints
from tidegauge.sources.sql.statements import origin_of
from tidegauge.windows import Window

# Berlin's 27 October 2024, which lasts 25 hours, in the middle of 20 days of hourly rows.
WINDOW = Window(((datetime(2024, 10, 26, 22, tzinfo=UTC), datetime(2024, 10, 27, 23, tzinfo=UTC)),))
HOURS = pl.Series([WINDOW.start + timedelta(hours=k) for k in range(-240, 240)])
BERLIN = HOURS.dt.convert_time_zone("Europe/Berlin")
WANTED = list(range(240, 265))
SERVERS = ["postgresql", "mariadb"]
ALL = [*SERVERS, "duckdb", "sqlite"]


@dataclass
class Database:
    kind: str
    url: str

    def run(self, *statements):
        url = self.url.replace("mysql:", "mysql+pymysql:")
        engine = sql.create_engine(url, poolclass=sql.NullPool)
        with engine.begin() as connection:
            if self.kind == "mariadb":
                connection.exec_driver_sql("set time_zone = '+00:00', sql_mode = 'ANSI_QUOTES'")
            for statement in statements:
                connection.execute(sql.text(statement.replace(":", r"\:")))

    def table(self, columns, rows, name=None):
        name = name or f"t{uuid4().hex}"
        values = ", ".join(f"({row})" for row in rows)
        self.run(f"create table {name} ({columns})", f"insert into {name} values {values}")
        return name

    def hourly(self, dtype="varchar(30)", cells=None, first=()):
        cells = BERLIN.dt.strftime("'%F %T'") if cells is None else cells
        rows = [f"-1, {cell}" for cell in first] + [f"{k}, {cell}" for k, cell in enumerate(cells)]
        return self.table(f"k integer, ts {dtype}", rows)

    def monitor(self, **source):
        windows = {"timezone": "Europe/Berlin"}
        return monitor({"url": self.url} | source, time_column="ts", windows=windows)

    def read(self, window=WINDOW, **source):
        config = self.monitor(**source)
        return open_source(config.source, config, window).collect()

    def fetched(self, **source):
        config = self.monitor(**source)
        return open_database(config.source, config, WINDOW).size


@pytest.fixture(scope="module")
def mariadb():
    pytest.importorskip("pymysql")
    if not mariadbd():
        pytest.skip("MariaDB is not installed; .ci/services installs it")
    with mariadb_running(PASSWORD) as url:
        yield url


@pytest.fixture(params=ALL)
def db(request, tmp_path):
    kind = request.param
    if kind in SERVERS:
        return Database(kind, request.getfixturevalue(kind.removesuffix("ql")))
    if kind == "duckdb":
        pytest.importorskip("duckdb_engine")
    return Database(kind, f"{kind}:///{tmp_path}/shop.db")


def on(*kinds):
    return pytest.mark.parametrize("db", kinds, indirect=True)


def _instants(db):
    if db.kind == "mariadb":
        return "timestamp null", HOURS.dt.strftime("'%F %T'")
    return "timestamptz", BERLIN.dt.strftime("'%F %T%:z'")


def _naive(db):
    return "datetime" if db.kind == "mariadb" else "timestamp", BERLIN.dt.strftime("'%F %T'")


def _spelt(dtype, layout):
    return lambda db: (dtype, BERLIN.dt.strftime(layout))


FORMS = {
    "instant": (_instants, None),
    "naive": (_naive, None),
    "date": (_spelt("date", "'%F'"), None),
    "epoch": (lambda db: ("bigint", HOURS.dt.epoch("ms")), None),
    "epoch whose unit changes": (
        lambda db: ("bigint", HOURS.dt.epoch("s") * pl.Series([1] * 250 + [1000] * 230)),
        None,
    ),
    "epoch in 32 bits": (lambda db: ("integer", HOURS.dt.epoch("s")), None),
    "20241027": (_spelt("integer", "%Y%m%d"), None),
    "20241027 as text": (_spelt("varchar(8)", "'%Y%m%d'"), None),
    "20241027 as a decimal": (_spelt("decimal(8, 0)", "%Y%m%d"), None),
    "202410271300": (_spelt("bigint", "%Y%m%d%H%M"), "%Y%m%d%H%M"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_time_is_filtered_in_the_database_and_cut_exactly(db, form):
    column, date_format = FORMS[form]
    source = {"table": db.hourly(*column(db), first=["null"]), "date_format": date_format}
    assert sorted(db.read(**source)["k"]) == WANTED
    assert db.fetched(**source) <= 6 * 24


@pytest.mark.parametrize("form", FORMS)
def test_a_corrected_row_changes_only_the_part_that_holds_its_time(db, form, monkeypatch):
    monkeypatch.setattr(fingerprints, "FEWEST_CELLS", 0)
    column, date_format = FORMS[form]
    config = db.monitor(table=(table := db.hourly(*column(db))), date_format=date_format)
    span = Window(((HOURS[72], HOURS[432]),))
    before = Reader(config.source, config).parts(span)
    db.run(f"update {table} set k = -5 where k = 255")
    after = Reader(config.source, config).parts(span)
    (changed,) = (part for part in after if part.version not in {p.version for p in before})
    time = db.read(table=table, date_format=date_format).filter(k=-5)["ts"].dt.epoch("us").item()
    assert changed.first <= time <= changed.last
    assert changed.rows <= 25


def test_a_check_fetches_only_the_days_that_changed(db, home, monkeypatch):
    monkeypatch.setattr(fingerprints, "FEWEST_CELLS", 0)
    moment = "datetime" if db.kind == "mariadb" else "timestamp"
    rows = events(days=12, a_day=24).fill_null(0).drop_nulls().rows()
    table = db.table(
        f"at {moment}, amount float, units integer, city varchar(30), paid boolean".replace(
            "at ", '"at" ', 1
        ),
        [f"'{at:%F %T}', {a}, {units}, '{city}', {paid}" for at, a, units, city, paid in rows],
    )
    daily = Daily(
        {"url": db.url, "table": table}, monkeypatch, windows={"reference": "7d"}, alpha=0.2
    )
    daily.check(10)
    daily.assert_reads(11, [10])
    for change in ("paid = not paid", "city = 'Bern'", "amount = null", "units = units + 1"):
        db.run(f"""update {table} set {change} where "at" = '{rows[100][0]:%F %T}'""")
        nearby = [3, 4, 5] if db.kind == "sqlite" else [4]  # Text tells its time less exactly.
        daily.assert_reads(11, [(rows[100][0] - START).days + k - 4 for k in nearby] + [10])


@on("duckdb")
def test_a_zoned_date_with_its_hour_in_another_column(db):
    cells = BERLIN.dt.strftime("'%F 00:00:00+00', %-H")
    table = db.table("ts timestamptz, hour integer", cells)
    afternoon = Window(((WINDOW.end - timedelta(hours=6), WINDOW.end),))
    assert len(db.read(afternoon, table=table, time_of_day="hour")) == 6


def test_dates_that_do_not_sort_are_not_filtered_as_if_they_did(db):
    table = db.hourly(cells=BERLIN.dt.strftime("'%Y-%d-%m'"))
    assert sorted(db.read(table=table, date_format="%Y-%d-%m")["k"]) == WANTED


def test_a_placeholder_in_the_first_row_does_not_fetch_the_table(db):
    table = db.hourly("integer", BERLIN.dt.strftime("%Y%m%d"), first=[0])
    assert db.fetched(table=table) == 5 * 24 + 1


def test_instants_are_the_same_whatever_the_sessions_zone(db):
    table = db.hourly(*_instants(db))
    if db.kind == "postgresql":
        db.url += "?options=-c%20timezone%3DEurope/Berlin"
    assert db.read(table=table).sort("k")["ts"].to_list() == HOURS[WANTED].to_list()


@on("postgresql", "mariadb", "duckdb")
@pytest.mark.parametrize("form", ["instant", "naive", "date"])
def test_infinity_and_zero_dates_are_nulls(db, form):
    dtype, cells = FORMS[form][0](db)
    odd = ["'0000-00-00'"] * 2 if db.kind == "mariadb" else ["'infinity'", "'-infinity'"]
    rows = [f"{odd[0]}, {cells[0]}", *(f"{cells[250]}, {cell}" for cell in (*odd, cells[0]))]
    until = db.read(table=db.table(f"ts {dtype}, ends {dtype}", rows))["ends"]
    assert (until.dtype.is_temporal(), len(until), until.null_count()) == (True, 3, 2)


def test_decimals_are_numbers(db):
    rows = ["'2024-10-27', 12.50", "'2024-10-27', null", "'2024-10-27', -3"]
    amounts = db.read(table=db.table("ts date, amount decimal(12, 2)", rows))["amount"]
    assert (amounts.dtype, set(amounts)) == (pl.Float64, {12.5, None, -3})


def test_names_that_need_quotes(db):
    name, odd = f"Order {uuid4().hex[:8]}", ["at", "Größe (cm)", "rate %", "a:b"]
    columns = ", ".join(f'"{each}" integer' for each in odd)
    for given, made in ((name, name), (f'"{name}.v2"', f"{name}.v2")):
        db.table(f'"TS" date, {columns}', ["'2024-10-27', 1, 2, 3, 4"], f'"{made}"')
        assert db.read(table=given).select(odd).rows() == [(1, 2, 3, 4)]


def test_a_table_under_its_whole_name(db):
    above = {"postgresql": "postgres.public", "mariadb": "shop", "duckdb": "shop.main"}
    assert sorted(db.read(table=f"{above.get(db.kind, 'main')}.{db.hourly()}")["k"]) == WANTED


def test_a_query_as_people_write_it(db):
    query = f"""
        with recent as (select * from {db.hourly(*_naive(db))} where ts >= :start and ts < :end)
        select k, ts, '5% {{"a":1}} :b \\:c' as note from recent  -- it's 100%: all
        where k % 2 = 0 and 'abc' like '%b%' order by k;  -- done
    """
    rows = db.read(query=query)
    assert sorted(rows["k"]) == WANTED[::2]
    assert set(rows["note"]) == {'5% {"a":1} :b :c'}


@on("postgresql", "duckdb")
def test_a_cast_of_start_and_end(db):
    table = db.hourly(*FORMS["date"][0](db))
    query = f"select * from {table} where ts between :start::date and :end::date"
    assert sorted(db.read(query=query)["k"]) == WANTED


@on(*SERVERS)
def test_the_spellings_of_a_url(db):
    table, rest = db.hourly(), db.url.partition("://")[2]
    schemes = ["postgres", "postgresql+psycopg", "postgres+psycopg"]
    for scheme in ["mariadb", "mysql+pymysql"] if db.kind == "mariadb" else schemes:
        assert len(db.read(table=table, url=f"{scheme}://{rest}")) == len(WANTED)


@on(*SERVERS)
def test_only_a_server_that_is_down_is_retried_and_no_password_is_shown(db):
    for url, error, words in [
        (re.sub(r":\d+/", f":{free_port()}/", db.url), TransientError, "refused"),
        (db.url.replace("@", "x@"), InputError, "authentication failed|Access denied"),
        (f"{db.url}x", InputError, "does not exist|Unknown database"),
        (db.url.replace("://", "+absent://"), InputError, "install the SQLAlchemy dialect"),
        (f"jdbc:{db.url}", InputError, "write it like"),
    ]:
        with pytest.raises(error, match=words) as caught:
            db.read(table="events", url=url)
        assert PASSWORD not in str(caught.value)


def test_a_faulty_query_is_not_retried(db):
    table = db.hourly()
    for query in (f"select absent from {table}", "select * from absent", "select absent(1)"):
        with pytest.raises(InputError, match="absent"):
            db.read(query=query)


@on("postgresql", "duckdb")
def test_a_cell_that_cannot_be_cast_is_not_shown(db):
    table = db.table("ts date, name text", ["'2024-10-27', 'Ann Smith'"])
    with pytest.raises(InputError, match=r"invalid input|Could not convert") as caught:
        db.read(query=f"select ts, cast(name as integer) as n from {table}")
    assert "Ann" not in str(caught.value)


@on("mariadb")
def test_a_query_cannot_write(db):
    table = db.hourly()
    db.run(f"create function wipe() returns int begin delete from {table}; return 1; end")
    with pytest.raises(InputError, match="READ ONLY"):
        db.read(query="select date '2024-10-27' as ts, wipe() as wiped")


@on("duckdb", "sqlite")
def test_a_missing_file_is_not_created(db, tmp_path):
    with pytest.raises(InputError, match="no such file"):
        db.read(table="events")
    assert not os.listdir(tmp_path)  # noqa: PTH208


@on("duckdb")
def test_a_duckdb_file_is_shared_with_readers_and_left_to_writers(db, tmp_path):
    table = db.hourly()
    script = (
        "import duckdb, sys; held = duckdb.connect(sys.argv[1], 'r' in sys.argv); print(); input()"
    )

    def held(stack, mode):
        command = [sys.executable, "-uc", script, tmp_path / "shop.db", mode]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = stack.enter_context(subprocess.Popen(command, **pipes))
        stack.callback(process.communicate, b"\n")
        assert process.stdout.readline()

    with ExitStack() as stack:
        held(stack, "r")
        assert len(db.read(table=table)) == len(WANTED)
    with ExitStack() as stack:
        held(stack, "w")
        with pytest.raises(TransientError, match="lock"):
            db.read(table=table)


class NamedBigQuery(SQLiteDialect_pysqlite):
    name, supports_statement_cache = "bigquery", False


@on("sqlite")
def test_every_statement_for_bigquery_filters_the_time_column(db):
    """SQLite stands in for it, so this shows what is asked and not how BigQuery answers."""
    table, asked = db.hourly(), []
    registry.impls["bigquery"] = lambda: NamedBigQuery

    def record(connection, cursor, statement, *rest):
        asked.append(statement)

    sql.event.listen(sql.Engine, "before_cursor_execute", record)
    try:
        rows = db.read(table=table, url=db.url.replace("sqlite", "bigquery", 1))
    finally:
        sql.event.remove(sql.Engine, "before_cursor_execute", record)
        del registry.impls["bigquery"]
    assert sorted(rows["k"]) == WANTED
    assert [bool(re.search(r'WHERE "?ts"? (IS NOT NULL|>=)', each)) for each in asked] == [True] * 3


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (
            ";WITH a (k) AS (SELECT k FROM t WHERE ts >= :start), b AS (SELECT ')' AS [select]) "
            "SELECT * FROM a, b ORDER  BY k;",
            "WITH a (k) AS (SELECT k FROM t WHERE ts >= :start), b AS (SELECT ')' AS [select]) "
            "SELECT k FROM (SELECT * FROM a, b ORDER BY k OFFSET 0 ROWS ) AS source_rows",
        ),
        ("select top 5 k from t order by k", None),
        ("select k from t order by k offset 3 rows", None),
        ("select rank() over (order by k) k from t with (nolock) /* order by */", None),
    ],
)
def test_sql_server_gets_no_with_or_bare_order_by_in_a_subquery(query, expected):
    dialect = mssql.dialect()
    origin = origin_of(Source(url="mssql://", query=query), WINDOW, dialect)
    compiled = " ".join(str(origin.select(sql.column("k")).compile(dialect=dialect)).split())
    assert compiled == (expected or f"SELECT k FROM ({query} ) AS source_rows")


@on("postgresql")
def test_what_is_written_for_sql_server_runs(db):
    """PostgreSQL takes the same standard syntax."""
    query = f"with a as (select k from {db.hourly(*_naive(db))} where ts < :end) select * from a"
    origin = origin_of(Source(url="mssql://", query=f"{query} order by k"), WINDOW, mssql.dialect())
    with sql.create_engine(db.url, poolclass=sql.NullPool).connect() as connection:
        assert connection.scalar(origin.select(sql.column("k"), limit=1)) == 0
