"""``tidegauge.check`` on a caller's frames, and what MLflow's lists then show."""

from dataclasses import dataclass
from datetime import timedelta
from uuid import uuid4

import numpy as np
import polars as pl
import pytest
from mlflow import MlflowClient
from mlflow.exceptions import ENDPOINT_NOT_FOUND, MlflowException

import tidegauge
from tests.operations.sites import Site, Webhook, command, day, flow_runs, table, usually_on
from tidegauge.config.load import parse_monitor
from tidegauge.config.ports import free_port
from tidegauge.errors import InputError, TidegaugeError
from tidegauge.monitor import store
from tidegauge.monitor.acceptance import accept
from tidegauge.monitor.memory import recall
from tidegauge.windows import DAY


def rows(*numbers: int, size: int = 400) -> pl.DataFrame:
    """Ordinary days, by the numbers of their ends."""
    frames = []
    for number in numbers:
        rng = np.random.default_rng(100 + number)
        times = [day(number - 1) + k * DAY / size for k in range(size)]
        city = rng.choice(["Leeds", "York", "Hull"], size)
        frames.append(pl.DataFrame({"at": times, "km": rng.gamma(5, 0.6, size), "city": city}))
    return pl.concat(frames)


@dataclass
class Caller:
    config: dict
    webhook: Webhook

    def check(self, frame, number: int, *, backfill: bool = False, **settings):
        config = self.config | settings
        return tidegauge.check(config, frame, as_of=day(number), backfill=backfill).result

    def profiled(self) -> dict[int, int | None]:
        """The rows of each stored day."""
        profiles = recall(parse_monitor(self.config), day(30)).past.profiles
        return {(start - day(-1)).days: each and each.rows for start, each in profiles.items()}

    def runs(self, experiment: str | None = None) -> list:
        name = experiment or self.config["name"]
        return Site(None, name, self.webhook, self.config["tracking"]["uri"]).runs()


@pytest.fixture
def caller(home, webhook, mlflow_server):
    config = {"name": uuid4().hex, "time_column": "at", "detectors": ["scan"]}
    config |= {"alerts": [{"webhook": webhook.url}], "tracking": {"uri": mlflow_server}}
    return Caller(config, webhook)


@pytest.mark.slow
def test_one_day_a_call_is_silent_for_a_week_and_then_catches_faults(caller, monkeypatch):
    # Any use of Prefect's client would need or start a server.
    monkeypatch.setattr("prefect.client.orchestration.SyncPrefectClient.__init__", None)
    first = [caller.check(rows(number).to_pandas(), number) for number in range(1, 8)]
    assert {(each.verdict, each.status) for each in first} == {
        ("Too little history", "insufficient_data")
    }
    assert store.read_status(caller.config["name"]).verdict == "Too little history"
    assert caller.check(rows(8), 8).status == "no_drift"
    assert caller.webhook.received == []

    faults = {
        "unit": rows(9).with_columns(pl.col("km") * 1000),
        "nulls": rows(9).with_columns(city=pl.when(pl.col("km") > 2.5).then("city")),
        "renamed": rows(9).with_columns(pl.col("city").replace("York", "YORK")),
        "missing_rows": rows(9).head(200),
    }
    for kind, frame in faults.items():
        [finding, *_] = caller.check(frame, 9).findings
        assert (finding.kind, finding.broken_pipeline) == (kind, True)
    assert "`km` is missing" in caller.check(rows(9).drop("km"), 9).summary
    assert caller.check(rows(9).drop("km"), 9, columns={"ignore": ["km"]}).status == "no_drift"
    news = caller.webhook.news
    assert (news[0], news[-1]) == (("opened", "drift"), ("recovered", "no_drift"))


def test_a_history_that_never_fills_or_is_lost_is_told_once(caller, caplog):
    for number in (-60, -30, -29):
        caller.check(rows(number), number)
    assert "TIDEGAUGE_DATABASE_URL" in caplog.text
    assert caller.check(rows(*range(-9, 1)), 0).status == "no_drift"
    for number in (1, 2):
        caller.check(rows(number), number, columns={"categorical": ["city"]})
    never, lost = caller.webhook.received
    assert never["title"].endswith("2025-03-01: too little history")
    assert (lost["kind"], "was reset" in lost["text"]) == ("notice", True)
    assert store.read_status(caller.config["name"]).verdict == "Too little history"


def test_what_a_frame_lacks_or_has_only_late_rows_of_stays_as_it_was(caller):
    seeded = pl.concat([rows(-20, size=3), rows(*range(-12, -4), *range(-3, 1))])
    assert caller.check(seeded, 0).detectors
    whole = dict.fromkeys([*range(-12, -4), *range(-3, 1)], 400)
    assert caller.profiled() == whole

    late = pl.concat([rows(-6, 0, 1, size=3), rows(2)])
    assert caller.check(late, 2).status == "no_drift"
    assert caller.check(late.clear(), 2).alerting
    assert caller.profiled() == whole | {2: 400}


def test_a_training_file_or_a_source_gives_the_reference(caller, tmp_path):
    rows(*range(-30, 0)).write_csv(source := tmp_path / "earlier.csv")
    shifted = rows(0).with_columns(pl.col("km") + 3)
    result = caller.check(shifted, 0, source={"path": str(source)})
    assert (result.status, result.current.rows_seen, result.history.periods) == ("drift", 400, 30)

    rows(-40, size=2000).drop("at").write_parquet(training := tmp_path / "training.parquet")
    own = {"name": uuid4().hex, "reference": {"path": str(training)}}
    assert caller.check(shifted, 0, backfill=True, **own).verdict == "Too little history"
    caller.check(rows(*range(-9, 1)), 0, **own)
    result = caller.check(rows(1).with_columns(pl.col("km") + 3), 1, **own)
    assert (result.status, result.reference.rows_used > 0) == ("drift", True)
    accept(parse_monitor(caller.config | own))
    assert caller.check(rows(2).with_columns(pl.col("km") + 3), 2, **own).status == "no_drift"


def test_a_frame_of_another_window_is_refused_and_never_stored(caller):
    caller.check(rows(1), 1)
    with pytest.raises(InputError, match=r"window 2025-04-01, but the frame holds 2025-04-02"):
        caller.check(rows(2), 1)
    with pytest.raises(InputError, match="the last complete window is"):
        tidegauge.check(caller.config, rows(2))
    with pytest.raises(InputError, match="not a whole number of periods"):
        tidegauge.check(caller.config, rows(2), as_of=day(2) + timedelta(minutes=7))
    assert caller.profiled() == {1: 400}


def test_a_failure_in_the_first_week_ends_with_the_next_valid_frame(caller):
    with pytest.raises(InputError):
        caller.check(rows(2), 1)
    caller.check(rows(2), 2)
    assert [kind for kind, _ in caller.webhook.news] == ["opened", "recovered"]
    assert store.read_status(caller.config["name"]).verdict == "Too little history"


def test_a_rule_that_warns_is_told_in_the_first_week_of_a_watched_model(caller):
    rule = {"type": "expect_table_row_count_to_be_between", "min_value": 999, "severity": "warning"}
    model = {"columns": {"prediction": "pred", "target": "y"}, "performance": {}}
    frame = rows(1).with_columns(pred=pl.col("km") + 1, y="km")
    caller.check(frame, 1, validation={"expectations": [rule]}, **model)
    [alert] = caller.webhook.received
    assert alert["title"].endswith("a validation rule failed")


def test_what_needs_prefect_or_a_source_is_refused_before_the_work(caller, tmp_path):
    needy = {"retrain": {"deployment": "a/b"}, "alerts": [{"block": "slack-webhook/ml"}]}
    with pytest.raises(InputError, match=r"alerts.0 \(block\) and retrain; call"):
        caller.check(rows(1), 1, **needy)
    (config := tmp_path / "a.yaml").write_text(f"name: {caller.config['name']}\ntime_column: at")
    with pytest.raises(InputError, match="source is missing"):
        command("run", config)
    assert store.read_status(caller.config["name"]) is None


@usually_on("sqlite")
def test_inside_a_prefect_task_it_retrains_and_leaves_the_flow_its_name(site, prefect, trainer):
    from prefect import flow, task
    from prefect.cache_policies import NO_CACHE

    config = site.configure(source=None, retrain={"deployment": trainer[0], "after": 1})
    watch = task(lambda: tidegauge.check(config, table(), as_of=day(1)), cache_policy=NO_CACHE)
    state = flow(lambda: watch(), name="load", flow_run_name="mine")(return_state=True)
    [retraining], own = flow_runs(prefect, trainer[1]), state.state_details.flow_run_id
    assert state.result().retraining == retraining.name
    assert prefect.read_flow_run(own).name == "mine"
    assert store.read_past(site.name, 1)[0].run_url.endswith(f"/runs/flow-run/{own}")


def test_a_failure_waits_for_mlflow_and_never_replaces_a_verdict(caller, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret-name")
    broken, down = {"time_column": "${KEY}"}, {"uri": f"http://127.0.0.1:{free_port()}"}
    for _ in range(2):
        with pytest.raises(TidegaugeError, match="has no column"):
            caller.check(rows(2), 2, tracking=down, **broken)
    assert caller.webhook.news == [("opened", "check_failed")]
    assert "tidegauge.check(config, frame" in caller.webhook.received[0]["text"]
    caller.check(rows(1), 1)
    with pytest.raises(TidegaugeError, match="has no column"):
        caller.check(rows(1), 1, **broken)
    verdict, failure = caller.runs()
    assert (verdict.info.status, failure.info.status) == ("FINISHED", "FAILED")
    assert "no column '${KEY}'" in failure.data.tags["error"]
    assert "s3cret" not in str(failure.data.tags)


def test_a_shared_experiment_shows_each_monitors_latest_state(caller, mlflow_server):
    client, name = MlflowClient(mlflow_server), uuid4().hex
    experiment = client.create_experiment(name, tags={"mlflow.note.content": "Ask Ana."})
    shared = {"tracking": {"uri": mlflow_server, "experiment": name}, "ui_url": "https://a.test"}
    history, odd = rows(*range(-10, 1)), rows(1).with_columns(pl.col("km") * 1000)
    caller.check(pl.concat([history, odd]), 1, name="trips", **shared)
    caller.check(history, 0, name="trips", **shared)
    caller.check(history, -1, name="trips", backfill=True, **shared)
    caller.check(history, 0, name="vans", **shared)

    tags = client.get_experiment(experiment).tags
    shown = [tags[key] for key in ("monitor", "status", "since", "monitors_alerting", "page_url")]
    page = "https://a.test/monitors/trips"
    assert shown == ["trips", "drift", "2025-04-01 00:00 UTC", "1 of 2", page]
    trips, vans, _, notes = tags["mlflow.note.content"].split("\n\n")
    assert trips.startswith("Major drift in `trips` since 2025-04-01")
    assert (vans.startswith("No drift in `vans`"), notes) == (True, "Ask Ana.")
    newest = caller.runs(name)[-1]
    assert newest.info.run_name == "Major drift: 2025-04-01 trips"
    assert f"{page}/checks/20250402T000000Z" in newest.data.tags["mlflow.note.content"]

    caller.check(rows(2), 2, name="trips", **shared)
    assert not {"since", "cause"} & client.get_experiment(experiment).tags.keys()


def test_an_old_server_and_long_notes_do_not_fail_a_check(caller, mlflow_server, monkeypatch):
    def absent(*_):
        raise MlflowException("404 Not Found", ENDPOINT_NOT_FOUND)

    monkeypatch.setattr(MlflowClient, "delete_experiment_tag", absent)
    client, notes = MlflowClient(mlflow_server), {"mlflow.note.content": "a" * 4990}
    experiment = client.create_experiment(caller.config["name"], tags=notes | {"since": "May"})
    caller.check(rows(1), 1)
    assert (notes | {"since": ""}).items() <= client.get_experiment(experiment).tags.items()
