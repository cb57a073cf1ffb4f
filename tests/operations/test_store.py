"""The store on SQLite and on a real PostgreSQL."""

import os
import signal
import stat
import subprocess
import sys
import time
import traceback
from datetime import timedelta, timezone

import polars as pl
import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from mlflow import MlflowClient

from tests.operations.dying import exit_codes, start
from tests.operations.sites import day, sql, usually_on
from tests.operations.test_incidents import monitor_of, result_of
from tests.servers import eventually, prefect_running
from tests.sources.tables import PASSWORD
from tidegauge.config.ports import free_port
from tidegauge.errors import InputError, TidegaugeError, TransientError
from tidegauge.history import Mark
from tidegauge.monitor import store
from tidegauge.monitor.alerts.message import trial_alert
from tidegauge.monitor.database.connection import VARIABLE, Database
from tidegauge.monitor.database.upgrade import MIGRATIONS, REVISION, VERSION_TABLE
from tidegauge.monitor.incident import Incident
from tidegauge.monitor.memory import recall
from tidegauge.monitor.store.tables import metadata
from tidegauge.tracking.registry import Version
from tidegauge.tracking.training_data import Location

only_postgresql = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


def _add_check(name, end, outcome):
    with store.editing_state(name) as state:
        state.add(store.CheckRecord.of(end, outcome), None)


def _fill(name, folder):
    store.save_schema(name, "{}")
    _add_check(name, day(1), "it broke")
    store.save_report(name, day(1), "<p>report</p>")
    store.save_ranges(name, pl.DataFrame({"start": [day(0)]}), day(0))
    store.add_upload(name, day(1), folder)
    with store.editing_state(name) as state:
        state.incident = Incident(status="drift", last_alert_at=day(1))
        state.outbox.append(store.PendingAlert(alert=trial_alert(name)))


def _add_alerts(count):
    for _ in range(count):
        with store.editing_state("m") as state:
            state.outbox.append(store.PendingAlert(alert=trial_alert(str(len(state.outbox)))))


def _hold_lock(signal_file):
    with store.lock("shared"):
        signal_file.touch()
        time.sleep(600)


def test_each_monitor_has_its_latest_schema(database):
    assert store.load_schema("m") is None
    for text in ('{"âge": 1}', '{"âge": 2}', '{"âge": 2}'):
        store.save_schema("m", text)
        assert (store.load_schema("m"), store.load_schema("other")) == (text, None)
    assert sql("SELECT count(*) FROM tidegauge_schemas") == [(2,)]


def test_checks_come_back_whole_and_an_identical_rerun_adds_none(database):
    hostile = {"summary": "a NUL \0, 年龄, '; -- and %s :name"}
    result = result_of("D", day(2), monitor_of()).model_copy(update=hostile)
    in_tokyo = day(2).astimezone(timezone(timedelta(hours=9)))
    for end, outcome in [(day(2), "a NUL \0"), (day(2), result), (in_tokyo, result), (day(1), "x")]:
        _add_check("m", end, outcome)
    found = [(each.window_end, each.result or each.error) for each in store.read_checks("m")]
    assert found == [(day(1), "x"), (day(2), "a NUL \0"), (day(2), result)]
    assert len(store.read_checks("m", first=day(2))) == 2
    assert len(store.read_checks("m", last=day(1))) == 1


def test_a_change_that_fails_halfway_is_not_saved(database):
    with pytest.raises(ZeroDivisionError), store.editing_state("m") as state:  # noqa: PT012
        state.last_notice_at = day(1)
        raise ZeroDivisionError
    assert store.read_state("m") == store.MonitorState()


def test_forgetting_a_monitor_leaves_the_others(database, tmp_path):
    (tmp_path / "check").mkdir()
    for name in ("gone", "kept"):
        _fill(name, tmp_path / "check")
        store.save_profiles(name, "config", {day(0): None})
        store.add_mark(name, Mark(day(0), day(1), "faulty"))
        store.read_backlog(name, ["a channel"])
        store.save_pending(name, {day(2): store.Attempts()})
        store.save_promotion(name, store.Promotion(Version("churn/1", Location("a.csv")), day(0)))
    store.forget("gone")
    tables = set(metadata.tables) - {"tidegauge_imports"}
    assert all(sql(f"SELECT monitor FROM {table}") == [("kept",)] for table in tables)


def test_damaged_rows_are_not_taken_for_an_empty_store(database, tmp_path):
    (tmp_path / "check").mkdir()
    _fill("m", tmp_path / "check")
    sql("UPDATE tidegauge_states SET incident = '{'")
    with pytest.raises(InputError, match="damaged Incident"):
        store.read_state("m")
    sql("UPDATE tidegauge_uploads SET bundle = substr(bundle, 1, 3)")
    [upload] = store.pending_uploads("m")
    with pytest.raises(InputError, match="damaged; delete it"), store.unpacked("m", upload):
        pass


@pytest.mark.parametrize("text", ['{"status": "dri', '{"columns": 1, "reference": []}', "[]"])
def test_a_damaged_result_or_schema_ends_in_our_own_error(text, home):
    monitor = monitor_of()
    _add_check("m", day(1), result_of("D", day(1), monitor))
    store.save_schema("m", text)
    with pytest.raises(InputError, match="damaged schema of m; delete"):
        recall(monitor, day(2))
    sql(f"UPDATE tidegauge_checks SET result = '{text}'")
    for read in (lambda: store.read_checks("m"), lambda: _add_check("m", day(2), "it broke")):
        with pytest.raises(InputError, match="damaged Result"):
            read()


def test_a_file_that_is_no_database_is_left_as_it_is(home):
    home.mkdir()
    (home / "tidegauge.db").write_text("not a database")
    with pytest.raises(InputError, match="cannot be used: file is not a database"):
        store.read_state("m")
    assert (home / "tidegauge.db").read_text() == "not a database"


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    config = Config()
    config.set_main_option("script_location", MIGRATIONS)
    assert ScriptDirectory.from_config(config).get_current_head() == REVISION
    store.read_state("m")
    with Database.configured().transaction() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_a_store_from_a_newer_version_is_refused(database):
    store.save_schema("m", "{}")
    sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    with pytest.raises(InputError, match=r"written by a newer tidegauge .* upgrade tidegauge"):
        store.save_schema("m", "[]")
    assert sql("SELECT definition FROM tidegauge_schemas") == [("{}",)]


@usually_on("sqlite")
@pytest.mark.slow
def test_alembic_is_not_imported_for_a_store_that_is_current(database):
    store.save_schema("m", "{}")
    script = (
        "import sys; from tidegauge.monitor import store; "
        "print(store.load_schema('m'), 'alembic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{} False\n"


@pytest.mark.slow
def test_processes_that_start_together_on_a_half_made_store_lose_no_change(database):
    killed = start(_add_alerts, 1, killed_after="alembic.op.create_index")
    assert exit_codes(killed) == [-signal.SIGKILL]
    assert exit_codes(*[start(_add_alerts, 10) for _ in range(4)]) == [0] * 4
    numbers = [pending.alert.monitor for pending in store.read_state("m").outbox]
    assert numbers == [str(number) for number in range(40)]


@pytest.mark.slow
def test_a_lock_keeps_others_out_until_its_holder_is_killed(database, tmp_path):
    if database == "postgresql":  # A server's own limits must neither end the wait nor the hold.
        name = Database.configured().url.database
        for limit in ("statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"):
            sql(f"ALTER DATABASE {name} SET {limit} = '1s'")
    first = start(_hold_lock, tmp_path / "first")
    eventually((tmp_path / "first").exists)
    second = start(_hold_lock, tmp_path / "second")
    try:
        second.join(2)
        assert not (tmp_path / "second").exists()
        first.kill()
        eventually((tmp_path / "second").exists, 60)
    finally:
        for process in (first, second):
            process.kill()
    assert exit_codes(first, second) == [-signal.SIGKILL] * 2


@pytest.mark.parametrize(("existing", "mode"), [(False, 0o700), (True, 0o755)])
def test_a_new_home_and_every_new_store_are_private(home, existing, mode):
    if existing:
        home.mkdir()
        home.chmod(0o755)
    store.save_schema("m", "{}")
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (home, home / "tidegauge.db")]
    assert modes == [mode, 0o600]


@only_postgresql
@pytest.mark.parametrize(
    ("url", "kind", "words"),
    [
        ("postgresql://monitor:{password}@127.0.0.1:{closed}/a", TransientError, "refused"),
        ("postgres://127.0.0.1:{closed}/a?password={password}", TransientError, "refused"),
        ("postgresql://monitor:{password}x@{server}/a", TidegaugeError, "authentication failed"),
        ("postgresql://monitor:{password}@{server}/a", TidegaugeError, '"a" does not exist'),
        ("postgresql://monitor:{password}@{server}/a?b=c", InputError, "invalid connection option"),
        ("postgresql://monitor:a@{password}@{server}/a", InputError, "as %40"),
        ("postgresql://monitor:{password}/a", InputError, "is not a URL"),
        ("monitor:{password}@{server}/a", InputError, "is not a URL"),
        ("mysql://monitor:{password}@{server}/a", InputError, "neither PostgreSQL nor"),
        ("sqlite:///{password}.db", InputError, "by its full path"),
    ],
)
def test_a_url_that_cannot_work_is_explained_without_its_password(
    database, monkeypatch, caplog, url, kind, words
):
    caplog.set_level("DEBUG")
    server = f"127.0.0.1:{Database.configured().url.port}"
    monkeypatch.setenv(VARIABLE, url.format(password=PASSWORD, server=server, closed=free_port()))
    with pytest.raises(kind, match=words) as caught:
        store.read_state("m")
    assert PASSWORD not in "".join(traceback.format_exception(caught.value)) + caplog.text


@only_postgresql
def test_it_shares_a_database_with_mlflow(database, tmp_path):
    store.save_schema("m", "{}")
    client = MlflowClient(os.environ[VARIABLE].replace("postgresql", "postgresql+psycopg"))
    client.create_experiment("m", tmp_path.as_uri())
    assert (store.load_schema("m"), client.get_experiment_by_name("m").name) == ("{}", "m")


@pytest.mark.slow
@only_postgresql
def test_it_shares_a_database_with_prefect(database, tmp_path):
    url = os.environ[VARIABLE].replace("postgresql", "postgresql+asyncpg")
    with prefect_running(tmp_path, PREFECT_SERVER_DATABASE_CONNECTION_URL=url):
        store.save_schema("m", "{}")
    assert (store.load_schema("m"), sql("SELECT count(*) FROM flow_run")) == ("{}", [(0,)])
