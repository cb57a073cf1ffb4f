"""A home, an MLflow store, configs and results that version 1 wrote; see make_home.py."""

import json
import shutil
import signal
import sqlite3
import tarfile
from contextlib import closing

import httpx
import pytest
from mlflow import MlflowClient

from tests.operations.conftest import _restore_process, prefect, trainer, webhook  # noqa: F401
from tests.operations.dying import exit_codes, start, start_check
from tests.operations.sites import Site, day, flow_runs, usually_on
from tests.upgrade.make_home import ARCHIVE, MONITORS, PLACEHOLDER, replace_in_files
from tidegauge.config.addresses import check_path, monitor_path
from tidegauge.config.load import load_monitor
from tidegauge.errors import InputError
from tidegauge.monitor import store
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.memory import recall
from tidegauge.monitor.statuses import read_statuses
from tidegauge.results import Backtest, Result
from tidegauge.tasks.routes import all_routes
from tidegauge.ui.server import serving

# ruff: noqa: F811


@pytest.fixture
def old(tmp_path, home, webhook, monkeypatch):
    """The folder that version 1 left, whose ``home`` is this test's."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    replace_in_files(tmp_path, PLACEHOLDER, str(tmp_path))
    with closing(sqlite3.connect(home / "mlflow.db")) as mlflow:
        mlflow.executescript((tmp_path / "mlflow.sql").read_text("utf-8"))
    for name in ("ALERT_URL", "SECOND_URL"):
        monkeypatch.setenv(name, webhook.url)
    monkeypatch.setenv("TRAINER", "fit/orders")
    return tmp_path


@pytest.fixture
def site_of(old, home, webhook, trainer, monkeypatch):
    monkeypatch.setenv("TRAINER", trainer[0])
    return lambda name: Site(old, name, webhook, f"sqlite:///{home}/mlflow.db")


def _assert_imported_once(home):
    state = store.read_state("owing")
    assert (state.incident.status, state.outcomes) == ("drift", {day(1): {"drift"}})
    assert (len(state.outbox), state.retraining.current_end) == (1, day(1))
    assert [upload.window_end for upload in store.pending_uploads("owing")] == [day(1)]
    assert [check.status for check in store.read_checks("drifting")] == ["no_drift", "drift"]
    assert list((home / "monitors").iterdir()) == []
    assert len(list(home.glob("imported/*/state.json"))) == len(MONITORS)


def test_the_status_pages_show_an_old_home_before_its_next_check(old):
    statuses = {each.monitor: each for each in read_statuses()}
    assert statuses.keys() == set(MONITORS)
    drifting = statuses["drifting"]
    assert (drifting.status, drifting.alerting, drifting.since) == ("drift", True, day(0))
    with serving(port=0) as url:
        paths = ["", *map(monitor_path, MONITORS), check_path("drifting", day(1))]
        pages = [httpx.get(f"{url}/{path}").raise_for_status().text for path in paths]
    assert "Its result is in MLflow" in pages[-1]


def test_an_open_incident_carries_on_to_its_retraining(site_of, database, prefect, trainer):
    site = site_of("drifting")
    before = [run.info.run_id for run in site.runs()]
    site.check(2)
    assert site.webhook.received == []
    assert site.logged() == ["no_drift", "drift", "drift"]
    assert [run.info.run_id for run in site.runs()][:2] == before
    [retraining] = flow_runs(prefect, trainer[1])
    assert retraining.parameters["drift_start"] == "2025-04-01T00:00:00Z"
    site.check(1)
    site.check(0)
    assert site.webhook.received == []
    assert site.logged() == ["no_drift", "drift", "drift"]


@usually_on("sqlite")
def test_an_open_incident_of_invalid_data_carries_on(site_of, database):
    site = site_of("invalid")
    assert [site.check(number).result.status for number in (2, 3)] == ["invalid_data"] * 2
    assert site.webhook.received == []
    assert store.read_state("invalid").incident.broken_columns is not None


@pytest.mark.slow
def test_what_was_owed_goes_out_once_when_two_checks_start_together(
    site_of, old, database, prefect, trainer
):
    site = site_of("owing")
    site.config.write_text(site.config.read_text().replace("detectors: null", "detectors: [scan]"))
    assert exit_codes(*[start_check(site.config, day(2)) for _ in range(2)]) == [0, 0]

    owed = json.loads((old / "webhook.json").read_bytes())["got"][-1]
    [alert] = site.webhook.received
    assert {name: alert[name] for name in owed} == owed
    assert site.logged() == ["drift", "drift"]
    client, run = MlflowClient(site.mlflow), site.runs()[0].info
    client.download_artifacts(run.run_id, "result.json", str(old))
    logged, printed = ((old / name).read_bytes() for name in ("result.json", "owing.json"))
    assert json.loads(logged) == json.loads(printed)
    models = client.search_logged_models([run.experiment_id])
    assert sorted(model.name for model in models) == ["autoencoder", "classifier"]
    [retraining] = flow_runs(prefect, trainer[1])
    assert retraining.parameters["mlflow_run_id"] == run.run_id


def test_a_channel_that_had_its_alert_is_still_known_to_have_it(old, monkeypatch):
    monkeypatch.setenv("ALERT_URL", json.loads((old / "webhook.json").read_bytes())["url"])
    [pending] = store.read_state("owing").outbox
    routes = all_routes(load_monitor(old / "owing.yaml"))
    assert [route.name for route in routes if route.key not in pending.reached] == [
        "alerts.1 (webhook)"
    ]


@pytest.mark.parametrize(("name", "days"), [("fixed", 28), ("trained", 42)])
def test_an_accepted_reference_holds(old, database, name, days):
    monitor = recall(load_monitor(old / f"{name}.yaml"), day(100)).monitor
    assert monitor.reference is None
    assert monitor.bounds(day(100)).reference.spans == ((day(1), day(1 + days)),)


@pytest.mark.parametrize(
    "function",
    [
        "tidegauge.monitor.store.version1.replace_state",
        "tidegauge.monitor.store.version1.insert_upload",
        "pathlib.Path.rename",
    ],
)
def test_an_import_that_is_killed_loses_and_repeats_nothing(old, home, database, function):
    assert exit_codes(start(store.read_state, "owing", killed_after=function)) == [-signal.SIGKILL]
    _assert_imported_once(home)


def test_a_folder_that_stays_after_its_import_is_not_imported_again(old, home, database):
    """As after a kill just before the move, or in a home that is mounted read-only."""
    (home / "imported").touch()
    with store.editing_state("owing") as state:
        state.outbox.clear()
    assert (home / "monitors/owing/state.json").exists()
    assert (store.read_state("owing").outbox, len(store.pending_uploads("owing"))) == ([], 1)


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_workers_that_each_have_a_copy_of_the_home_import_it_once(old, home, database, monkeypatch):
    processes = []
    for copy in (shutil.copytree(home, old / "copy"), home):
        monkeypatch.setenv("TIDEGAUGE_HOME", str(copy))
        processes.append(start(store.read_state, "owing"))
    assert exit_codes(*processes) == [0, 0]
    _assert_imported_once(home)


def test_a_damaged_monitor_is_an_error_and_holds_up_no_other(old, home):
    (home / "monitors/drifting/state.json").write_text("{")
    with pytest.raises(InputError, match=r"state\.json is damaged; restore it"):
        store.read_state("drifting")
    assert store.read_state("owing").incident.status == "drift"
    shown = {each.monitor: each for each in read_statuses()}
    assert (shown["drifting"].status, shown["owing"].status) == ("check_failed", "drift")
    assert "state.json is damaged" in shown["drifting"].cause


def test_results_backtests_and_alerts_open_whole(old, home):
    results = [old / "owing.json", old / "invalid.json", *home.glob("mlartifacts/**/result.json")]
    documents = [(Result, json.loads(file.read_bytes())) for file in results]
    documents += [(Alert, got) for got in json.loads((old / "webhook.json").read_bytes())["got"]]
    documents.append((Backtest, json.loads((old / "backtest.json").read_bytes())))
    assert len(documents) == 13
    for model, document in documents:
        assert (
            model.model_validate(document).model_dump(mode="json", exclude_unset=True) == document
        )


def test_configs_load(old, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{old}/shop.db")
    monkeypatch.setenv("SLACK_URL", "json://127.0.0.1")
    names = {load_monitor(file).name for file in old.glob("**/*.yaml")}
    examples = {"orders", "orders-on-gpu", "orders-production", "orders-since-training"}
    assert names == {*MONITORS, *examples, "orders-weekly"}


@usually_on("sqlite")
def test_a_config_that_init_wrote_still_finds_the_drift(site_of, database):
    site = site_of("init")
    result = site.check(4).result  # Its window is a week, of which four days have drifted.
    assert (result.status, result.findings[0].columns) == ("drift", ("distance_km",))
