"""Deployments on a real server, run by a real worker or by ``tidegauge serve``."""

import os
import runpy
import signal
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx
import psutil
import pytest
from mlflow import MlflowClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate, WorkPoolCreate
from prefect.deployments.runner import RunnerDeployment
from prefect.states import Pending, Scheduled

from tests.operations.sites import (
    ROOT,
    TOKEN,
    Site,
    Webhook,
    command,
    day,
    flow_runs,
    table,
    usually_on,
)
from tests.operations.test_incidents import monitor_of
from tests.servers import eventually, running
from tidegauge.config.load import parse_monitor
from tidegauge.config.ports import free_port
from tidegauge.errors import InputError
from tidegauge.flows import watchdog
from tidegauge.flows.scheduling import schedule_of
from tidegauge.windows import DAY

RARELY = "0 6 29 2 *"  # So that the only runs are those that a test makes due.
QUICK = {"PREFECT_WORKER_QUERY_SECONDS": "1", "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
STUCK = """
import os, pathlib, time

def rows(start, end):
    pathlib.Path(__file__).with_name(f"{os.getpid()}.pid").touch()
    time.sleep(600)
"""


@pytest.fixture
def pool(site, prefect):
    """A process pool of this test's own, from the template in deployments/."""
    template = runpy.run_path(f"{ROOT}/deployments/pools.py")["process"]("cpu")
    prefect.create_work_pool(
        WorkPoolCreate(name=site.name, type="process", base_job_template=template)
    )
    return site.name


@contextmanager
def _worker(site, pool):
    start = [sys.executable, "-m", "prefect", "worker", "start", "--pool", pool]
    env = QUICK | {"MLFLOW_TRACKING_URI": site.mlflow}
    with running(start, env=env, log=site.folder / "worker.log") as process:
        yield process


def due(prefect, deployment, number):
    """A run that fell due at 06:00 on the day after that window."""
    state = Scheduled(scheduled_time=day(number) + timedelta(hours=6))
    return prefect.create_flow_run_from_deployment(deployment.id, state=state).id


def final_state(prefect, run_id):
    return eventually(lambda: (s := prefect.read_flow_run(run_id).state).is_final() and s)


def reader(site) -> int:
    """The process of the next check to reach the source ``STUCK``."""
    file = eventually(lambda: next(site.folder.glob("*.pid"), None))
    file.unlink()
    return int(file.stem)


@pytest.mark.slow
@usually_on("postgresql")
def test_a_deployment_goes_quiet_drift_drift_with_one_alert_and_one_retraining(site, prefect, pool):
    train = RunnerDeployment.from_entrypoint(
        f"{ROOT}/examples/retrain.py:train",
        name=site.name,
        parameters={"data": str(site.data)},
        work_pool_name=pool,
    )
    train.entrypoint, train._path = "retrain.py:train", str(ROOT / "examples")
    train_id = train.apply()
    site.configure(retrain={"deployment": f"train/{site.name}"}, schedule=RARELY)
    assert command("deploy", site.config, "--pool", pool) == 0
    deployment = prefect.read_deployment_by_name(f"tidegauge/{site.name}")

    with _worker(site, pool):
        for number in (0, 1, 2):
            assert final_state(prefect, due(prefect, deployment, number)).is_completed()
        [retraining] = flow_runs(prefect, train_id)
        assert final_state(prefect, retraining.id).is_completed()

    assert site.logged() == ["no_drift", "drift", "drift"]
    assert site.webhook.news == [("opened", "drift")]
    assert len({run.data.params["reference.end"] for run in site.runs()}) == 3
    client = MlflowClient(site.mlflow)
    model = client.get_model_version_by_alias("delivery-time", "candidate")
    assert client.get_run(model.run_id).data.tags["drift_run_id"] == site.runs()[2].info.run_id
    assert [(each.schedule.cron, each.active) for each in deployment.schedules] == [(RARELY, True)]
    assert TOKEN not in (site.folder / "worker.log").read_text() + deployment.model_dump_json()


@usually_on("postgresql")
@pytest.mark.slow
def test_a_killed_check_and_a_dead_worker_are_each_told_once(site, prefect, pool, monkeypatch):
    (site.folder / "stuck.py").write_text(STUCK)

    with Webhook() as apprise:
        channels = [{"webhook": site.webhook.url}, {"notify": apprise.url.replace("http", "json")}]
        site.configure(source={"function": "stuck.py:rows"}, alerts=channels, schedule=RARELY)
        command("deploy", site.config, "--pool", pool)
        deployment = prefect.read_deployment_by_name(f"tidegauge/{site.name}")
        with _worker(site, pool) as worker:
            killed = due(prefect, deployment, 1)
            os.kill(reader(site), signal.SIGKILL)
            assert final_state(prefect, killed).name == "Crashed"
            [crash] = eventually(lambda: site.webhook.received)
            assert (crash["status"], crash["window_end"]) == (
                "check_failed",
                "2025-04-02T00:00:00Z",
            )
            eventually(lambda: [run for run in site.runs() if run.info.status == "FAILED"])
            assert prefect.read_flow_run(killed).name == f"Check failed: {site.name} 2025-04-01"

            monkeypatch.setattr("tidegauge.flows.watchdog._MISSED_HEARTBEATS", 15 / 180)
            command("deploy", site.config, "--pool", pool)
            lost = due(prefect, deployment, 2)
            reader(site)
            eventually(lambda: _events(prefect, "prefect.flow-run.heartbeat", lost))
            for process in [psutil.Process(worker.pid), *psutil.Process(worker.pid).children(True)]:
                process.kill()
        assert final_state(prefect, lost).name == "Lost"
        eventually(lambda: len(site.webhook.received) == len(apprise.received) == 3)

    assert _events(prefect, "tidegauge.failure-reported", killed)
    firings = eventually(lambda: _events(prefect, "prefect.automation.triggered"))
    assert all(firing["payload"]["triggering_event"] for firing in firings)
    for hook in (site.webhook, apprise):
        titles = {alert["title"] for alert in hook.received[1:]}
        assert titles == {f"{site.name}: a check was lost", f"{site.name}: no worker"}
    assert len({alert["id"] for alert in site.webhook.received}) == 3


@pytest.mark.slow
@usually_on("sqlite")
def test_a_slot_with_no_lease_frees_itself_and_an_absent_worker_is_told(
    site, prefect, pool, monkeypatch
):
    monkeypatch.setattr("tidegauge.flows.watchdog._MISSED_HEARTBEATS", 10 / 180)
    flow_id = prefect.create_flow_from_name("tidegauge")
    deployment = prefect.read_deployment(
        prefect.create_deployment(flow_id, site.name, concurrency_limit=1)
    )

    def take_slot() -> None:
        """As a run's slot is after a restart of a server that keeps leases in memory."""
        name = deployment.global_concurrency_limit.name
        prefect.update_global_concurrency_limit(name, GlobalConcurrencyLimitUpdate(active_slots=1))

    def starts(run) -> bool:
        return prefect.set_flow_run_state(run, Pending()).state.is_pending()

    take_slot()
    run = due(prefect, deployment, 0)
    assert not starts(run)
    command("deploy", site.configure(schedule=RARELY), "--pool", pool)
    assert prefect.read_deployment(deployment.id).global_concurrency_limit.active_slots == 0
    take_slot()
    eventually(lambda: starts(run), 60)
    assert prefect.read_deployment(deployment.id).global_concurrency_limit.limit == 1
    [alert] = eventually(lambda: site.webhook.received)
    assert alert["title"] == f"{site.name}: no worker"


@usually_on("sqlite")
@pytest.mark.slow
def test_deploying_again_replaces_only_the_automations_that_changed(site, prefect, pool):
    def deployed(**settings) -> set:
        command("deploy", site.configure(schedule=RARELY, **settings), "--pool", pool)
        found = [each for each in prefect.read_automations() if site.name in each.name]
        return {(each.name.partition(": ")[2], each.id) for each in found}

    first = deployed()
    assert len(first) == 4
    assert deployed() == first
    after = deployed(timeout="1h")
    assert len(after) == 4
    assert {name for name, *_ in after - first} == {"a check is stuck", "a check did not start"}


@usually_on("sqlite")
@pytest.mark.slow
def test_a_run_that_a_worker_took_and_never_started_is_ended(site, prefect, pool):
    command("deploy", site.configure(schedule=RARELY, timeout="10s"), "--pool", pool)
    run = due(prefect, prefect.read_deployment_by_name(f"tidegauge/{site.name}"), 0)
    prefect.set_flow_run_state(run, Pending())
    assert final_state(prefect, run).name == "Lost"
    [alert] = eventually(lambda: site.webhook.received)
    assert alert["title"] == f"{site.name}: a check did not start"


def test_a_run_that_has_reported_a_failure_can_still_time_out(monkeypatch):
    timers = {}
    monkeypatch.setattr(watchdog, "_put", lambda name, trigger, _: timers.update({name: trigger}))
    watchdog.watch(parse_monitor({"name": "m", "time_column": "at"}), uuid4())
    stopped = [name for name, trigger in timers.items() if watchdog.REPORTED in trigger.expect]
    assert stopped == ["tidegauge m: a check was lost"]


def _events(prefect, name, run_id=None) -> list:
    about = {"event": {"name": [name]}}
    if run_id:
        about["resource"] = {"id": [f"prefect.flow-run.{run_id}"]}
    return prefect._client.post("/events/filter", json={"filter": about}).json()["events"]


@pytest.mark.slow
def test_the_server_reports_only_the_failures_that_no_check_could(site, prefect, pool, monkeypatch):
    monkeypatch.setattr("tidegauge.flows.watchdog._MISSED_HEARTBEATS", 40 / 180)
    command("deploy", site.configure(schedule=RARELY), "--pool", pool)
    deployment = prefect.read_deployment_by_name(f"tidegauge/{site.name}")
    with _worker(site, pool):
        assert final_state(prefect, due(prefect, deployment, 0)).is_completed()
        site.configure(columns={"key": "absent"})
        assert final_state(prefect, due(prefect, deployment, 1)).is_failed()
        site.config.write_text("not: [yaml")
        assert final_state(prefect, due(prefect, deployment, 2)).is_failed()
        eventually(lambda: len(site.webhook.received) >= 2)
    told = [alert["title"].partition(": ")[2] for alert in site.webhook.received]
    assert told == ["the check failed", "a check was lost"]


@pytest.mark.slow
def test_a_long_check_is_left_alone_until_its_timeout(site, prefect, pool, monkeypatch):
    monkeypatch.setenv("PREFECT_FLOWS_HEARTBEAT_FREQUENCY", "30")
    monkeypatch.setattr("tidegauge.flows.watchdog._MISSED_HEARTBEATS", 40 / 180)
    (site.folder / "stuck.py").write_text(STUCK)
    site.configure(source={"function": "stuck.py:rows"}, schedule=RARELY, timeout="100s")
    command("deploy", site.config, "--pool", pool)
    deployment = prefect.read_deployment_by_name(f"tidegauge/{site.name}")
    with _worker(site, pool):
        assert final_state(prefect, due(prefect, deployment, 1)).is_cancelled()
        [alert] = eventually(lambda: site.webhook.received)
        [reading] = site.folder.glob("*.pid")
        eventually(lambda: not psutil.pid_exists(int(reading.stem)))
    assert alert["title"] == f"{site.name}: a check is stuck"


@pytest.mark.slow
@usually_on("sqlite")
def test_serve_starts_a_server_follows_the_clock_and_stops_it(
    tmp_path, database, webhook, mlflow_server
):
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    sites = [Site(tmp_path, name, webhook, mlflow_server) for name in ("often", "seldom")]
    table(today - DAY).write_parquet(sites[0].data)
    configs = [sites[0].configure(schedule="10s"), sites[1].configure(schedule=RARELY)]
    port = free_port()
    api = f"http://127.0.0.1:{port}/api"
    serve = [sys.executable, "-m", "tidegauge", "serve", *configs, "--port", port, "--limit", 1]
    env = QUICK | {"PREFECT_HOME": str(tmp_path / "prefect"), "PREFECT_SERVER_UI_ENABLED": "false"}
    with running(serve, ready=f"{api}/health", env=env, log=tmp_path / "serve.log") as process:
        family = psutil.Process(process.pid).children(recursive=True)
        try:
            eventually(lambda: webhook.received)
            names = {each["name"] for each in httpx.post(f"{api}/deployments/filter").json()}
            report = httpx.get(webhook.received[0]["url"])
            overview = httpx.get(str(report.url.join("/"))).text
        finally:
            process.terminate()
            process.wait(120)
    assert names == {"often", "seldom"}
    assert (webhook.received[0]["monitor"], webhook.news[0]) == ("often", ("opened", "drift"))
    assert "distance_km" in report.text
    assert all(words in overview for words in ("seldom", "Not checked yet", "1 of 2 monitors"))
    assert family
    eventually(lambda: not any(each.is_running() for each in family), 60)  # They follow it out.


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"schedule": "@daily"}, "@daily"),
        ({"schedule": "1d", "windows": {"delay": "150m"}}, "30 2 * * *"),
        ({"schedule": "1 hour", "windows": {"delay": "10m"}}, "1:00:00 from 00:10"),
    ],
)
def test_schedules(settings, expected):
    made = schedule_of(monitor_of(**settings))
    assert expected == (
        getattr(made, "cron", None) or f"{made.interval} from {made.anchor_date:%H:%M}"
    )


def test_what_cannot_be_scheduled_is_refused(site):
    with pytest.raises(InputError, match="no work pool 'absent'"):
        command("deploy", site.config, "--pool", "absent")
    with pytest.raises(InputError, match="not valid cron"):
        command("serve", site.configure(schedule="0 25 * * *"))
    with pytest.raises(InputError, match="has no schedule"):
        command("serve", site.configure(schedule=None))
