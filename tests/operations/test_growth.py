"""What a quiet check keeps, and what retention deletes."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx
import pytest
from prefect.client.schemas.filters import FlowRunFilter
from prefect.states import Completed, Running

from tests import checks
from tests.operations.sites import command, day, usually_on
from tests.report import watched
from tidegauge import report, tracking
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.config.ports import free_port
from tidegauge.flows.check import check_window
from tidegauge.flows.pruning import prune_flow_runs
from tidegauge.monitor import retention, store, upload_queue
from tidegauge.monitor.alerts.message import failure_alert
from tidegauge.monitor.incident import Incident
from tidegauge.monitor.recording import record_backfill
from tidegauge.monitor.store import PendingAlert, Retraining
from tidegauge.tracking.backend import Backend
from tidegauge.ui.server import serving
from tidegauge.windows import DAY

MOMENT = timedelta(microseconds=1)


def prune(monitor, age=MOMENT, **options):
    done = retention.prune(monitor, age, lambda *_: [], **options)
    assert done.failures == []
    return done


def stored(monitor, result, days):
    for number in days:
        record_backfill(Check(monitor, day(number)), result)


def test_a_quiet_run_is_brief_until_it_is_run_again_in_full():
    monitor, state = checks.monitor(name=uuid4().hex, min_effect=0.07), checks.quiet()
    link = checks.open_run(state.result, monitor, check_id="x")
    assert checks.log(state, monitor) == link
    client = Backend.of(monitor.tracking).client()
    run = client.get_run(link.run_id)
    assert [each.path for each in client.list_artifacts(link.run_id)] == ["result.json"]
    assert "/artifacts/result.json" in link.url
    assert "tracking.detail: full" in run.data.tags["mlflow.note.content"]
    assert {"pvalue", "drift", "detectors/scan/pvalue"} <= run.data.metrics.keys()
    assert (run.data.params["min_effect"], run.data.params["seed"]) == ("0.07", "1")
    assert len(run.data.metrics) + len(run.data.params) < 30
    assert not run.outputs.model_outputs

    full = checks.monitor(name=monitor.name, min_effect=0.07, tracking={"detail": "full"})
    assert checks.log(state, full).run_id == link.run_id
    run = client.get_run(link.run_id)
    assert (len(run.outputs.model_outputs), run.data.tags["detail"]) == (2, "full")
    assert "training/autoencoder_loss" in run.data.metrics
    assert "report.html" in [each.path for each in client.list_artifacts(link.run_id)]


@pytest.mark.parametrize(
    "news",
    [
        {"status": "drift"},
        {"status": "invalid_data"},
        {"status": "insufficient_data", "alerting": True},
        {"notices": {"new": "A model is new"}},
        {"schema_changes": ["`a` is new"]},
    ],
)
def test_a_check_with_any_news_keeps_everything(news):
    assert tracking.is_brief(result := checks.quiet().result, checks.monitor())
    assert not tracking.is_brief(result.model_copy(update=news), checks.monitor())


@usually_on("sqlite")
def test_a_monitor_is_small_while_quiet_and_is_pruned_only_when_asked(site, prefect, capsys):
    def tasks(receipt):
        run_id = next(
            run.data.tags["prefect_flow_run"]
            for run in site.runs()
            if run.info.run_id == receipt.link.run_id
        )
        return prefect.read_task_runs(flow_run_filter=FlowRunFilter(id={"any_": [run_id]}))

    def page(number):
        return httpx.get(f"{url}/monitors/{site.name}/checks/{day(number):%Y%m%dT%H%M%SZ}").text

    site.check(-2)
    quiet = site.check(-1)
    site.check(1)
    with serving(port=0) as url:
        assert "3 columns watched" in page(-1)
        assert tasks(quiet) == []
        assert store.read_report(site.name, day(-1)) == ""
        assert "<svg" in store.read_report(site.name, day(1))

        assert command("prune", site.config, "--older-than", "1h") == 0
        assert "MLflow runs: 0" in capsys.readouterr().out  # They were checked a moment ago.
        assert site.logged() == ["no_drift", "no_drift", "drift"]

        config = site.configure(retention="90d")
        monitor = Check.of(config, day(2), scheduled=day(2)).monitor
        monitor = monitor.model_copy(update={"retention": MOMENT})
        assert retention.apply_retention(monitor, prune_flow_runs) == []
        assert site.logged() == ["drift"]
        assert "has been pruned" in page(-1)
        assert quiet.link.run_id not in page(-1)
        assert httpx.get(f"{url}/monitors/{site.name}").is_success
    assert site.check(2).delays == []
    assert site.webhook.news == [("opened", "drift")]
    assert len(prune_flow_runs(site.name, datetime.now(UTC), None, True)) == 4


def test_only_the_monitors_own_finished_flow_runs_are_pruned(prefect):
    name = uuid4().hex

    def make(title, state=None, flow=check_window):
        return str(prefect.create_flow_run(flow, name=title, state=state or Completed()).id)

    hourly = f"{name} 2025-04-01 00:00 to 2025-04-01 01:00 UTC"
    own = {make(f"No drift: {name} 2025-04-01"), make(hourly)}
    others = {
        make(f"No drift: big {name} 2025-04-01"),
        make(f"No drift: {name} 2 2025-04-01"),
        make(hourly, Running()),
        make(hourly, flow=check_window.with_options(name="theirs")),
    }
    assert set(prune_flow_runs(name, before := datetime.now(UTC), None, True)) == own
    others.add(make(hourly))
    assert set(prune_flow_runs(name, before, None, False)) == own
    left = prefect.read_flow_runs(flow_run_filter=FlowRunFilter(name={"like_": name}))
    assert {str(run.id) for run in left} == others


@pytest.mark.parametrize("kind", ["sqlite", "server"])
@pytest.mark.slow
def test_runs_go_with_their_files_unless_registered_or_anothers(kind, request):
    uri = request.getfixturevalue("mlflow_server") if kind == "server" else None
    shared = {"uri": uri, "experiment": (name := uuid4().hex)}
    monitor, other = (checks.monitor(name=each, tracking=shared) for each in (name, f"{name} 2"))
    superseded = checks.log(checks.invalid(), monitor, "monday").run_id
    old, registered = (
        checks.log(checks.drifted(), monitor, d).run_id for d in ("monday", "friday")
    )
    anothers = checks.log(checks.invalid(), other, "theirs").run_id
    client = Backend.of(monitor.tracking).client()
    experiment = client.get_run(old).info.experiment_id
    by_hand = client.create_run(experiment, 1, {"monitor": name}).info.run_id
    client.create_registered_model(name)
    client.create_model_version(name, f"runs:/{registered}/classifier", registered)
    home = Backend.of(monitor.tracking).artifact_root
    root = request.getfixturevalue("tmp_path_factory").getbasetemp() if uri else home
    marks = [old, superseded, *(m.model_id for m in client.get_run(old).outputs.model_outputs)]

    def files():
        found = (each for mark in marks for each in root.glob(f"**/{mark}/**/*"))
        return [each for each in found if each.is_file()]

    assert prune(monitor, DAY).mlflow_runs == []
    assert prune(monitor, dry_run=True).mlflow_runs == [superseded, old]
    assert len(files()) > 15
    assert prune(monitor).mlflow_runs == [superseded, old]
    assert files() == []
    left = {run.info.run_id for run in client.search_runs([experiment])}
    assert left == {registered, anothers, by_hand}
    with_models = {model.source_run_id for model in client.search_logged_models([experiment])}
    assert with_models == {registered, anothers}
    assert prune(monitor).mlflow_runs == []


def test_pruned_windows_keep_their_verdicts_and_pages(database):
    monitor, other = checks.monitor(), checks.monitor(name="other")
    closed = checks.quiet().result.model_copy(update={"status": "insufficient_data"})
    results = [each.result for each in (checks.drifted(), checks.invalid(), watched.worse())]
    for number, result in enumerate([*results, closed, checks.quiet().result]):
        stored(monitor, result, [number])
    stored(other, closed, [0, 1])
    store.save_profiles("shop", "config", dict.fromkeys([day(-400), day(-30)]))

    def shown():
        past = store.read_past("shop", 9)
        return [(each.tone, each.verdict, each.pvalue, each.cause) for each in past]

    before = shown()
    assert prune(monitor, dry_run=True).windows == 4
    assert prune(monitor, most=3).windows == 3
    assert prune(monitor).windows == 1
    assert shown() == before
    assert list(store.read_profiles("shop", "config", day(-999), day(0))) == [day(-30)]
    *pruned, latest = (each.result for each in store.read_checks("shop"))
    assert latest == checks.quiet().result
    assert [each.result for each in store.read_checks("other")] == [closed, closed]
    for result in pruned:
        assert not result.columns
        assert "has been pruned" in report.render(CheckState(result=result))


@pytest.mark.parametrize("need", ["incident", "alert", "retraining", "MLflow", "labels"])
def test_what_the_monitor_needs_is_kept(need, home, mlflow_server):
    monitor = checks.monitor(name=uuid4().hex, tracking={"uri": mlflow_server})
    result, check = checks.drifted().result, Check(monitor, day(2))
    stored(monitor, result, [0, 1, 2, 3, 63])
    incident = Incident(status="drift", last_alert_at=day(3), since=day(2))
    with store.editing_state(monitor.name) as state:
        if need == "incident":
            state.incident = incident
        elif need == "alert":
            state.outbox = [PendingAlert(alert=failure_alert(check, "broken", "opened"))]
        elif need == "retraining":
            state.retraining = Retraining.of(check, result, replace(incident, since=None), None)
    if need == "MLflow":
        upload_queue.enqueue(check, checks.invalid(), {})
    if need == "labels":
        model = {"columns": {"prediction": "p", "target": "y"}}
        model |= {"performance": {"label_delay": "1d"}, "tracking": {"uri": mlflow_server}}
        monitor = checks.monitor(name=monitor.name, **model)
    done = prune(monitor)
    assert (done.windows, done.before) == (2, day(2))
    assert need in done.held_by


def test_a_failure_to_prune_is_a_delay_and_the_rest_is_pruned(home):
    monitor = checks.monitor(tracking={"uri": f"http://127.0.0.1:{free_port()}"})
    stored(monitor, checks.quiet().result, [0, 1])
    assert retention.apply_retention(monitor, lambda *_: []) == []
    asked = monitor.model_copy(update={"retention": MOMENT})
    [delay] = retention.apply_retention(asked, lambda *_: [])
    assert delay.startswith("retention: MLflow at")
    assert [bool(each.result.columns) for each in store.read_checks("shop")] == [False, True]
