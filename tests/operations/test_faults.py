"""Nothing is lost, and nothing happens twice, whatever breaks."""

import signal
import socket
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
from mlflow import MlflowClient

from tests.operations.dying import exit_codes, start_check
from tests.operations.sites import Site, Webhook, command, day, flow_runs, sql, table, usually_on
from tests.sources.tables import PASSWORD
from tidegauge.config.ports import free_port
from tidegauge.errors import MissingSource, TransientError
from tidegauge.monitor import store
from tidegauge.monitor.receipt import Unfinished

STAGES = {
    "pull": "tidegauge.reading.pull",
    "validate": "tidegauge.validation.validate",
    "encode": "tidegauge.preparation.prepare",
    "pretrain": "tidegauge.detection.pretrain",
    "detect": "tidegauge.detection.detect",
    "decide": "tidegauge.verdict.decide",
    "keep": "tidegauge.monitor.upload_queue.enqueue",
    "open the run": "tidegauge.tracking.open_run",
    "record": "tidegauge.monitor.publishing.record_result",
    "send": "tidegauge.monitor.alerts.channels.post",
    "deliver": "tidegauge.monitor.publishing.deliver",
    "half log": "mlflow.MlflowClient.log_batch",
    "log": "tidegauge.tracking.upload",
    "retrain": "prefect.client.orchestration.SyncPrefectClient.create_flow_run_from_deployment",
}


def _die(site, stage):
    process = start_check(site.config, day(1), killed_after=STAGES[stage])
    process.join()
    assert process.exitcode == -signal.SIGKILL, stage


def _assert_all_happened_once(site, prefect, deployment_id, *, repeats, logged):
    assert site.webhook.news == [("opened", "drift")] * (1 + repeats)
    assert len({alert["id"] for alert in site.webhook.received}) == 1
    assert site.logged() == logged
    [retraining] = flow_runs(prefect, deployment_id)
    assert retraining.parameters["mlflow_run_id"] == site.runs()[0].info.run_id


@usually_on("sqlite")
@pytest.mark.slow
def test_a_window_killed_at_every_stage_in_turn_ends_as_if_run_once(site, prefect, trainer):
    for stage in STAGES:
        detectors = None if stage == "pretrain" else ["scan"]
        site.configure(retrain={"deployment": trainer[0], "after": 1}, detectors=detectors)
        _die(site, stage)
    site.check(1)
    _assert_all_happened_once(site, prefect, trainer[1], repeats=1, logged=["drift"])


@pytest.mark.slow
@pytest.mark.parametrize("stage", STAGES)
def test_a_rerun_mends_a_single_kill(site, prefect, trainer, stage):
    site.configure(retrain={"deployment": trainer[0], "after": 1}, detectors=None)
    _die(site, stage)
    site.check(1)
    _assert_all_happened_once(site, prefect, trainer[1], repeats=stage == "send", logged=["drift"])


@pytest.mark.slow
def test_the_next_window_finishes_what_a_killed_run_had_decided(site, prefect, trainer):
    site.configure(retrain={"deployment": trainer[0], "after": 1})
    _die(site, "record")
    site.check(2)
    _assert_all_happened_once(site, prefect, trainer[1], repeats=0, logged=["drift", "drift"])
    assert site.webhook.received[0]["window_end"] == "2025-04-02T00:00:00Z"


@usually_on("sqlite")
@pytest.mark.parametrize(
    ("fault", "seconds"),
    [("refused", "15"), ("hung", "1"), pytest.param("hung", None, marks=pytest.mark.slow)],
)
def test_without_mlflow_the_alert_goes_out_and_the_rest_waits(
    site, prefect, trainer, monkeypatch, fault, seconds
):
    retrain = {"deployment": trainer[0], "after": 1}
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_TIMEOUT", raising=False)
    if seconds:
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", seconds)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if fault == "hung":
            silent.listen()
        down = f"http://127.0.0.1:{silent.getsockname()[1]}"
        site.configure(retrain=retrain, tracking={"uri": down})
        receipt = site.check(1)
    assert "results are kept" in receipt.delays[0]
    assert site.webhook.received[0]["mlflow_run_id"] is None
    assert not flow_runs(prefect, trainer[1])

    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
    site.configure(retrain=retrain)
    site.check(2)
    _assert_all_happened_once(site, prefect, trainer[1], repeats=0, logged=["drift", "drift"])


def test_results_that_have_waited_a_day_for_mlflow_are_an_alert(site):
    site.configure(tracking={"uri": f"http://127.0.0.1:{free_port()}"})
    site.check(-1)
    sql("UPDATE tidegauge_uploads SET queued_at = '2025-01-01 00:00:00'")
    with pytest.raises(Unfinished, match="results are kept"):
        site.check(0)
    assert site.webhook.news == [("notice", "check_failed")]


@usually_on("sqlite")
def test_a_webhook_that_answers_500_fails_the_run_and_gets_its_alert_later(site, no_pauses, capsys):
    with Webhook(500, 500, 500, 500) as failing:
        site.configure(alerts=[{"webhook": failing.url}, {"webhook": site.webhook.url}])
        assert command("run", site.config, "--as-of", "2025-04-02") == 2
        printed = capsys.readouterr()
        assert "drift" in printed.out
        assert "alerts.0 (webhook) did not get its alert" in printed.err
        assert (failing.received, site.logged()) == ([], ["drift"])
        assert command("run", site.config, "--as-of", "2025-04-03") == 1
    assert failing.received == site.webhook.received
    assert failing.news == [("opened", "drift")]


@usually_on("sqlite")
@pytest.mark.parametrize("scheduled", [True, False])
def test_only_a_scheduled_run_waits_for_a_missing_file(site, monkeypatch, scheduled):
    from tidegauge import reading

    if scheduled:
        monkeypatch.setenv("PREFECT__RUNTIME__DEPLOYMENT__ID", "any")
    away, real = site.data.rename(site.folder / "away"), reading.pull

    def pull_then_return(*arguments, **keywords):
        try:
            return real(*arguments, **keywords)
        finally:
            if away.exists():
                away.rename(site.data)

    monkeypatch.setattr(reading, "pull", pull_then_return)
    with nullcontext() if scheduled else pytest.raises(MissingSource, match="no such file"):
        site.check(1)
    assert site.webhook.news == [("opened", "drift" if scheduled else "check_failed")]


@usually_on("sqlite")
def test_a_report_that_cannot_be_drawn_does_not_stop_the_alert(site, monkeypatch):
    monkeypatch.setattr("tidegauge.report.render", Mock(side_effect=ValueError("no such font")))
    with pytest.raises(Unfinished, match="no such font"):
        site.check(1)
    assert site.webhook.news == [("opened", "drift"), ("notice", "check_failed")]


@usually_on("sqlite")
def test_a_report_that_cannot_be_written_leaves_the_window_to_be_made_up(site, monkeypatch):
    monkeypatch.setattr("tidegauge.report.render", Mock(side_effect=OSError("no space left")))
    with pytest.raises(OSError, match="no space left"):
        site.check(1)
    assert site.webhook.news == [("opened", "check_failed")]
    assert store.verdict_times(site.name, day(1)) == {}


@usually_on("sqlite")
@pytest.mark.slow
def test_four_monitors_and_a_double_start_together_on_a_new_store(site, home):
    uri = f"sqlite:///{home}/mlflow.db"
    sites = [Site(site.folder, f"{site.name}-{k}", site.webhook, uri) for k in range(4)]
    configs = [each.configure(tracking=None) for each in sites]
    processes = [start_check(config, day(1)) for config in [*configs, configs[0]]]
    assert exit_codes(*processes) == [0] * 5
    assert sorted(alert["monitor"] for alert in site.webhook.received) == [s.name for s in sites]
    assert [each.logged() for each in sites] == [["drift"]] * 4
    assert len(MlflowClient(uri).search_experiments()) == 5  # With the default one.


@pytest.mark.slow
def test_two_checks_of_one_window_at_once_end_as_if_run_once(
    site, database, prefect, trainer, monkeypatch
):
    site.configure(retrain={"deployment": trainer[0], "after": 1})
    processes = []
    for worker in ("first", "second"):
        if database == "postgresql":
            monkeypatch.setenv("TIDEGAUGE_HOME", str(site.folder / worker))
        processes.append(start_check(site.config, day(1)))
    assert exit_codes(*processes) == [0, 0]
    _assert_all_happened_once(site, prefect, trainer[1], repeats=0, logged=["drift"])
    assert site.webhook.received[0]["mlflow_run_id"] == site.runs()[0].info.run_id
    assert [check.status for check in store.read_checks(site.name)] == ["drift"]
    assert store.pending_uploads(site.name) == []


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
@pytest.mark.slow
def test_workers_that_share_only_postgresql_finish_each_others_work(
    site, prefect, trainer, monkeypatch
):
    retrain, homes = {"deployment": trainer[0]}, [site.folder / name for name in "abc"]
    site.configure(retrain=retrain, tracking={"uri": f"http://127.0.0.1:{free_port()}"})
    site.webhook.statuses.append(404)
    monkeypatch.setenv("TIDEGAUGE_HOME", str(homes[0]))
    with pytest.raises(Unfinished, match="did not get its alert"):
        site.check(1)

    site.configure(retrain=retrain)
    table(lasting=2).write_parquet(site.data)
    for number, home in zip((2, 3), homes[1:], strict=True):
        monkeypatch.setenv("TIDEGAUGE_HOME", str(home))
        site.check(number)
    assert site.webhook.news == [("opened", "drift"), ("recovered", "no_drift")]
    assert site.logged() == ["drift", "drift", "no_drift"]
    assert len(flow_runs(prefect, trainer[1])) == 1
    assert [file for home in homes for file in home.rglob("*")] == []


@pytest.mark.parametrize("database", ["postgresql"], indirect=True)
def test_a_store_that_is_down_fails_the_check_and_alerts(site, monkeypatch, caplog):
    down = f"postgresql://monitor:{PASSWORD}@127.0.0.1:{free_port()}/store"
    monkeypatch.setenv("TIDEGAUGE_DATABASE_URL", down)
    with pytest.raises(TransientError, match="cannot be used"):
        site.check(1)
    assert site.webhook.news == [("notice", "check_failed")]
    assert "check that PostgreSQL is running" in site.webhook.received[0]["causes"][0]
    assert PASSWORD not in f"{caplog.text} {site.webhook.received}"
