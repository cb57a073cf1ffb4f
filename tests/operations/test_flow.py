"""The flow against a real Prefect server and a real MLflow server."""

import json

import polars as pl
import pytest
from prefect.client.schemas.filters import ArtifactFilter, FlowRunFilter

from tests.operations.sites import Webhook, command, day, flow_runs, table, usually_on
from tests.servers import eventually
from tidegauge import pipeline, reading
from tidegauge.config.load import load_monitor
from tidegauge.errors import InputError
from tidegauge.monitor import store
from tidegauge.monitor.receipt import Unfinished


@usually_on("sqlite")
def test_the_flow_gives_the_numbers_of_the_api_and_tells_everyone(site, prefect):
    monitor = load_monitor(site.configure(detectors=None))
    bounds = monitor.bounds(day(1))
    seed = monitor.seed_for(bounds)
    expected = pipeline.check(reading.pull(monitor, bounds, seed=seed, past=reading.Past())).result

    receipt = site.check(1)

    result = receipt.result
    assert result.model_copy(update={"monitor": None}) == expected
    assert (result.status, result.monitor) == ("drift", site.name)
    assert [rule.passed for rule in result.validation] == [True] * 5
    assert [check.result for check in store.read_checks(site.name)] == [result]
    [run], [alert] = site.runs(), site.webhook.received
    assert alert["mlflow_run_id"] == run.info.run_id
    assert alert["mlflow_run_url"] in alert["text"]
    assert alert["pvalues"] == {name: each.pvalue for name, each in expected.detectors.items()}
    assert (alert["window_end"], alert["columns"][0]) == ("2025-04-02T00:00:00Z", "distance_km")

    named = FlowRunFilter(name={"any_": [f"{result.verdict}: {site.name} 2025-04-01"]})
    [flow_run] = prefect.read_flow_runs(flow_run_filter=named)
    [summary] = prefect.read_artifacts(
        artifact_filter=ArtifactFilter(flow_run_id={"any_": [flow_run.id]})
    )
    assert alert["mlflow_run_url"] in summary.data
    about = {"filter": {"resource": {"id": [f"tidegauge.monitor.{site.name}"]}}}
    [event] = eventually(
        lambda: prefect._client.post("/events/filter", json=about).json()["events"]
    )
    assert (event["event"], event["payload"]) == ("tidegauge.drift", alert)


@usually_on("sqlite")
def test_an_incident_alerts_once_retrains_once_and_recovers(site, prefect, trainer):
    name, deployment_id = trainer
    site.configure(retrain={"deployment": name})
    first = site.check(1)
    assert site.check(1).result == first.result
    assert not flow_runs(prefect, deployment_id)
    second = site.check(2)
    site.check(2)
    table(lasting=2).write_parquet(site.data)
    site.check(3)

    assert [kind for kind, _ in site.webhook.news] == ["opened", "recovered"]
    assert site.logged() == ["drift", "drift", "no_drift"]
    [retraining] = flow_runs(prefect, deployment_id)
    assert retraining.name == second.retraining
    assert retraining.parameters["mlflow_run_id"] == second.link.run_id
    assert retraining.parameters["drift_start"] == "2025-04-01T00:00:00Z"
    assert retraining.parameters["current_end"] == "2025-04-03T00:00:00Z"


@usually_on("sqlite")
def test_broken_and_missing_data_alert_and_never_retrain(site, prefect, trainer, capsys):
    name, deployment_id = trainer
    rule = {"type": "expect_column_values_to_be_between", "column": "distance_km", "max_value": 9}
    site.configure(
        retrain={"deployment": name, "after": 1},
        validation={"expectations": [rule]},
        columns={"ignore": ["distance_km"]},
    )
    assert command("run", site.config, "--as-of", "2025-04-02", "--json") == 2
    invalid = json.loads(capsys.readouterr().out)
    assert "`distance_km` fails" in invalid["problems"][0]
    assert site.check(9).result.status == "insufficient_data"
    assert site.webhook.news == [("opened", "invalid_data"), ("changed", "insufficient_data")]
    assert site.logged() == ["invalid_data", "insufficient_data"]
    assert not flow_runs(prefect, deployment_id)


@usually_on("postgresql")
@pytest.mark.slow
def test_a_new_column_is_told_once_and_then_watched(site):
    rows = table(lasting=0, last=26)
    arrived, moved = pl.col("ordered_at") >= day(0), pl.col("ordered_at") >= day(25)
    tip = pl.int_range(pl.len()) % 40 * 7 % 13 + 50 * moved
    site.configure(windows={"reference": "20d"})
    rows.filter(~arrived).write_parquet(site.data)
    assert site.check(0).result.schema_changes == []

    rows.with_columns(tip=pl.when(arrived).then(tip)).write_parquet(site.data)
    first, again, second, later = (site.check(number).result for number in (1, 1, 2, 26))

    assert first.schema_changes == again.schema_changes == ["`tip` is a new column of numbers"]
    assert (first.status, second.status, second.schema_changes) == ("no_drift", "no_drift", [])
    assert (later.findings[0].columns, later.schema_changes) == (("tip",), [])
    assert site.webhook.news == [("notice", "notice"), ("opened", "drift")]
    notice = site.webhook.received[0]
    assert notice["schema_changes"] == first.schema_changes
    assert "the schema changed\n- 'tip' is a new column" in notice["text"]


@usually_on("postgresql")
@pytest.mark.slow
def test_a_broken_column_hides_no_drift_in_the_others(site, prefect, trainer):
    site.configure(retrain={"deployment": trainer[0], "after": 1})
    site.check(-1)
    broken = pl.when(pl.col("ordered_at") >= day(-1)).then(pl.lit("several"))
    table().with_columns(items=broken.otherwise("items")).write_parquet(site.data)

    assert [len(site.check(number).result.findings) for number in (0, 1, 2)] == [0, 1, 1]

    assert site.webhook.news == [("opened", "invalid_data"), ("worse", "invalid_data")]
    worse = site.webhook.received[1]
    assert (worse["columns"], worse["pvalue"]) == (["items", "distance_km"], None)
    assert worse["title"].endswith("getting worse: invalid data")
    assert "'distance_km'" in worse["text"]
    assert site.logged() == ["no_drift", *["invalid_data"] * 3]
    assert not flow_runs(prefect, trainer[1])


@usually_on("postgresql")
@pytest.mark.slow
def test_a_check_that_fails_alerts_and_so_does_its_mending(site, prefect):
    site.configure(columns={"key": "no_such"})
    for _ in range(2):
        with pytest.raises(InputError, match="no_such"):
            site.check(0)
    [run], [past] = site.runs(), store.read_past(site.name, 1)
    assert (run.info.status, run.info.run_name) == ("FAILED", "Check failed: 2025-03-31")
    flow_run = prefect.read_flow_run(run.data.tags["prefect_flow_run"])
    assert flow_run.name == f"Check failed: {site.name} 2025-03-31"
    assert past.run_url == f"{str(prefect.api_url).removesuffix('api/')}runs/flow-run/{flow_run.id}"
    assert run.info.run_id in past.mlflow_url
    site.configure()
    assert command("run", site.config, "--as-of", "2025-04-01") == 0
    assert site.webhook.news == [("opened", "check_failed"), ("recovered", "no_drift")]
    assert "--as-of 2025-04-01T00:00:00Z" in site.webhook.received[0]["text"]
    failed, mended = store.read_checks(site.name)
    assert (failed.status, mended.status) == ("check_failed", "no_drift")
    assert "no_such" in failed.error
    assert site.logged() == ["no_drift"]


@usually_on("postgresql")
@pytest.mark.slow
def test_a_backfill_logs_and_tells_nobody(site, prefect, trainer):
    name, deployment_id = trainer
    site.configure(retrain={"deployment": name})
    assert command("backfill", site.config, "--from", "2025-04-01", "--to", "2025-04-03") == 0
    assert site.logged() == ["no_drift", "drift", "drift"]
    site.configure(columns={"key": "no_such"})
    assert command("backfill", site.config, "--from", "2025-04-04", "--to", "2025-04-04") == 2
    stored = [(check.status, check.backfill) for check in store.read_checks(site.name)]
    assert stored == [(status, True) for status in site.logged()]
    assert site.logged()[-1] == "check_failed"
    state = store.read_state(site.name)
    assert state == store.MonitorState(listing=state.listing, fingerprint=state.fingerprint)
    assert state.listing.overdue_at is None
    assert site.webhook.received == []
    assert not flow_runs(prefect, deployment_id)


@usually_on("sqlite")
@pytest.mark.slow
def test_a_missing_retraining_deployment_fails_the_run_and_stays_due(
    site, prefect, trainer, caplog
):
    site.configure(retrain={"deployment": "no/such", "after": 1})
    with pytest.raises(Unfinished, match="no deployment no/such"):
        site.check(1)
    assert site.webhook.news == [("opened", "drift"), ("notice", "check_failed")]
    assert site.webhook.received[1]["title"].endswith("checked, but a step failed")
    assert all(told in caplog.text for told in ("Major drift", "Alert sent", "no/such"))
    assert "Traceback" not in caplog.text
    name, deployment_id = trainer
    site.configure(retrain={"deployment": name, "after": 1})
    site.check(2)
    [retraining] = flow_runs(prefect, deployment_id)
    assert retraining.parameters["current_end"] == "2025-04-02T00:00:00Z"


@usually_on("postgresql")
@pytest.mark.slow
def test_accepted_data_becomes_the_reference(site):
    site.configure(windows={"reference": {"from": "2025-03-01", "to": "2025-03-29"}})
    drifted = site.check(2).result
    assert command("accept", site.config) == 0
    after = site.check(3).result
    assert (drifted.status, after.status) == ("drift", "no_drift")
    assert after.reference.end == after.current.start
    assert site.check(2).result == drifted
    assert site.webhook.news == [("opened", "drift")]


@usually_on("sqlite")
def test_every_kind_of_channel_gets_the_test_alert(site, capsys, no_pauses):
    from prefect.blocks.notifications import SlackWebhook

    with Webhook() as apprise, Webhook() as block, Webhook(500, 500, 500) as broken:
        for name, hook in {"working": block, "broken": broken}.items():
            SlackWebhook(url=hook.url.replace("http", "json")).save(f"{site.name}-{name}")
        channels = [
            {"block": f"slack-webhook/{site.name}-broken"},
            {"block": "slack-webhook/absent"},
            {"webhook": site.webhook.url},
            {"notify": apprise.url.replace("http", "json")},
            {"block": f"slack-webhook/{site.name}-working"},
        ]
        assert command("test-alert", site.configure(alerts=channels)) == 2
    lines = capsys.readouterr().out.splitlines()
    assert [line.endswith("sent") for line in lines] == [False, False, True, True, True]
    assert "no block slack-webhook/absent" in lines[1]
    titles = [each.received[0]["title"] for each in (site.webhook, apprise, block)]
    assert titles == [f"{site.name}: test alert"] * 3
