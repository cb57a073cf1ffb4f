"""A reference that follows a registered model, against a real MLflow server."""

import json
import socket
from datetime import timedelta
from uuid import uuid4

import mlflow
import numpy as np
import polars as pl
import pytest
from mlflow import MlflowClient
from mlflow.data.delta_dataset_source import DeltaDatasetSource
from mlflow.entities import Dataset, DatasetInput, InputTag

from tests.history.monitors import DAY, changed, shop
from tests.operations.sites import command, day, table, usually_on
from tests.tables import START
from tidegauge import pipeline
from tidegauge.backtest import backtest
from tidegauge.config.load import load_monitor
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError, TransientError
from tidegauge.monitor import store
from tidegauge.monitor.acceptance import accept
from tidegauge.monitor.following import follow, with_current_version
from tidegauge.monitor.memory import recall
from tidegauge.monitor.store import CheckRecord
from tidegauge.reading import Past, pull
from tidegauge.reading.timelines import Serving

TIME = pl.col("ordered_at")
ROWS = table().filter(TIME.lt(day(-33))).drop("ordered_at")
LEAST = {"name": "m", "source": {"path": "orders.parquet"}, "time_column": "ordered_at"}


class Registry:
    """One registered model. Its versions have no files, so nothing could load them."""

    def __init__(self, uri, folder):
        self.uri, self.folder, self.name = uri, folder, f"churn-{uuid4().hex[:8]}"
        self.client, self.reference = MlflowClient(uri), {"model": f"models:/{self.name}@champion"}
        self.client.create_registered_model(self.name)
        table().write_parquet(folder / "orders.parquet")

    def start(self):
        self.run = self.client.create_run("0").info.run_id

    def dataset(self, source, context="training", rows=ROWS):
        logged = mlflow.data.from_polars(rows, source=source, digest=uuid4().hex)
        self.entity(logged._to_mlflow_entity(), context)

    def entity(self, dataset, context="training"):
        tags = [InputTag("mlflow.data.context", context)]
        self.client.log_inputs(self.run, [DatasetInput(dataset, tags)])

    def file(self, name, rows=ROWS):
        (rows.write_csv if name.endswith("csv") else rows.write_parquet)(self.folder / name)
        return str(self.folder / name)

    def artifact(self, name, rows=ROWS, under=None):
        self.client.log_artifact(self.run, self.file(name, rows), under)

    def register(self, logged=None):
        origin = {"source": f"runs:/{self.run}/model", "run_id": self.run}
        if logged:
            origin = {"source": logged.model_uri, "model_id": logged.model_id}
        self.promote(self.client.create_model_version(self.name, **origin).version)

    def promote(self, number):
        self.client.set_registered_model_alias(self.name, "champion", str(number))

    def train(self, rows=ROWS):
        self.start()
        self.artifact("train.parquet", rows)
        self.register()

    def monitor(self, **reference):
        given = {"reference": self.reference | reference, "tracking": {"uri": self.uri}}
        return Monitor.parse(LEAST | given, folder=self.folder)


@pytest.fixture
def registry(mlflow_server, tmp_path, home):
    return Registry(mlflow_server, tmp_path)


def reference_rows(monitor):
    return pull(monitor, monitor.bounds(day(0)), seed=0).reference.frame.select(ROWS.columns)


def _beside_others(r):
    r.dataset(None, "train")  # As autolog leaves it.
    r.dataset(r.file("test.csv", ROWS[:50]), "eval")
    r.dataset(r.file("rows.csv"))


def _as_artifact_uri(r):
    r.artifact("a.parquet")
    r.artifact("b.parquet", ROWS[:50])
    source = json.dumps({"uri": f"{r.client.get_run(r.run).info.artifact_uri}/a.parquet"})
    r.entity(Dataset("rows", "0", "mlflow-artifacts", source))


def _as_delta(r):
    pytest.importorskip("deltalake")
    for rows in (ROWS[:50], ROWS, ROWS[:60]):
        rows.write_delta(r.folder / "lake", mode="overwrite")
    r.dataset(DeltaDatasetSource(path=str(r.folder / "lake"), delta_table_version=1))


def _as_named_artifact(r):
    r.dataset("/gone/rows.csv")
    r.artifact("train.csv", under="data")
    r.artifact("zones.csv", ROWS[:50])


LOGGED = {
    "beside others": _beside_others,
    "a file URI of any context": lambda r: r.dataset(f"file://{r.file('a b.parquet')}", "other"),
    "an artifact's URI": _as_artifact_uri,
    "a Delta version": _as_delta,
    "a named artifact": _as_named_artifact,
    "log_table": lambda r: r.client.log_table(r.run, ROWS.to_pandas(), "rows.json"),
}


@pytest.mark.parametrize("log", LOGGED.values(), ids=LOGGED)
def test_training_data_is_found_as_it_is_logged(registry, log):
    registry.start()
    log(registry)
    registry.register()
    monitor = with_current_version(registry.monitor())
    assert monitor.reference.describe() == f"models:/{registry.name}/1"
    assert reference_rows(monitor).rows() == ROWS.rows()


def test_a_version_that_knows_only_its_logged_model_is_read_with_the_parsing_options(registry):
    registry.start()
    registry.artifact("rows.csv")
    logged = registry.client.create_logged_model("0", source_run_id=registry.run)
    registry.register(logged)
    monitor = registry.monitor(model=f"models:/{registry.name}/1", null_values=["1"])
    nulls = reference_rows(with_current_version(monitor))["items"].null_count()
    assert nulls == (ROWS["items"] == 1).sum() > 0


def test_what_cannot_be_followed_is_refused_with_its_cause(registry):
    def refused(cause, **reference):
        with pytest.raises(InputError, match=cause):
            with_current_version(registry.monitor(**reference))

    registry.start()
    registry.dataset(None, "train")
    registry.artifact("cv_results.csv")
    registry.register()
    refused(r"has a code source.*no artifact looks like.*mlflow\.log_input\(")
    registry.dataset(registry.file("a.csv"))
    registry.dataset(registry.file("b.csv"))
    refused("several training datasets")
    refused("no registered model 'nobody'", model="models:/nobody@champion")
    refused("did you mean 'champion'", model=f"models:/{registry.name}@champ")
    refused("no version 7", model=f"models:/{registry.name}/7")
    refused("write model as", model="churn")
    labels = {"performance": {"labels": registry.reference}}
    for given in ({"source": registry.reference}, labels):
        with pytest.raises(InputError, match="only the reference can be a model"):
            Monitor.parse(LEAST | given)


@pytest.fixture
def silent_server():
    """The URL of a port that is held, and refuses every connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@usually_on("postgresql")
def test_windows_keep_their_version_and_a_promotion_ends_an_acceptance(
    registry, database, silent_server
):
    monitor, (one, two) = registry.monitor(), (f"{registry.name}/{k}" for k in (1, 2))
    down = monitor.tracking.model_validate({"uri": silent_server})
    offline = monitor.model_copy(update={"tracking": down})

    def check(number, of=monitor, backfill=False):
        memory = recall(of, day(number), backfill=backfill)
        if memory.following.news:
            store.save_promotion("m", memory.following.news)
        with store.editing_state("m") as state:
            state.add(CheckRecord(window_end=day(number), status="drift", backfill=backfill), None)
        return memory

    registry.train()
    with pytest.raises(TransientError):
        follow(offline, day(1), [])
    assert check(1).past.serving == check(2).past.serving == Serving(one, None, None)
    accept(monitor, day(0))
    assert check(3).past.accepted == day(0)
    registry.train(ROWS[:50])
    assert check(5, backfill=True).past.serving.version == two
    assert check(3, backfill=True).past.serving.version == check(2).past.serving.version == one
    assert len(store.read_promotions("m")) == 1
    assert check(3).past == Past(serving=Serving(two, day(2), one))
    stale = check(4, offline)
    assert len(reference_rows(stale.monitor)) == 50
    assert f"still the training data of {two}" in stale.following.warning
    registry.promote(1)
    assert check(5).past == Past(serving=Serving(one, day(4), two))
    assert [check(number).past.serving.version for number in (2, 3, 4)] == [one, two, two]


@usually_on("sqlite")
@pytest.mark.slow
def test_promoting_a_version_that_learned_the_drift_ends_the_incident(site, registry):
    rows = table(lasting=9, last=5).with_columns(order=pl.format("o-{}", pl.int_range(pl.len())))
    rows = rows.with_columns(guess=pl.col("delivery_minutes") + 30 * TIME.ge(day(2)))
    broken = pl.col("distance_km") * pl.when(TIME.ge(day(3))).then(1000).otherwise(1)
    rows.with_columns(broken).write_parquet(site.data)
    site.configure(reference=registry.reference, columns={"key": "order", "prediction": "guess"})
    registry.train()
    results = [site.check(number).result for number in (0, 2)]
    registry.train(rows.filter(TIME.is_between(day(0), day(2))).select("distance_km", "items"))
    results += [site.check(number).result for number in (3, 4)]

    assert [each.status for each in results] == ["no_drift", "drift", "no_drift", "drift"]
    assert [each.columns for each in results[3].findings] == [("distance_km",)]
    assert results[1].examples[0].key.startswith("o-")
    assert [kind for kind, _ in site.webhook.news] == ["opened", "recovered", "opened"]
    assert not any(each.schema_changes for each in results)
    version = f"{registry.name}/2"
    told = [list(each.notices) for each in results]
    assert told == [[], [], [f"promotion {version} 2025-04-03"], []]
    run = site.runs()[2].data
    assert (run.tags["model_version"], run.tags["promoted"]) == (version, "true")
    assert run.params["reference.source"] == f"models:/{version}"
    assert command("accept", site.config) == 0
    [replayed] = backtest(load_monitor(site.config), day(-1), day(-1), trials=0).checks
    assert replayed.status == "drift"  # Against the version that the alias has now.


def verdicts(folder, rows, training, days, promoted=63):
    """The columns found on each of those days, under a version that took over on day 63."""
    rows.write_parquet(folder / "rows.parquet")
    training.write_parquet(folder / "training.parquet")
    given = {"source": {"path": "rows.parquet"}, "reference": {"path": "training.parquet"}}
    monitor = Monitor.parse(
        given | {"name": "shop", "time_column": "at", "detectors": ["scan"]}, folder=folder
    )
    past, found = Past(serving=Serving("shop/2", START + timedelta(promoted), "shop/1")), []
    for number in days:
        samples = pull(monitor, monitor.bounds(START + timedelta(number + 1)), seed=0, past=past)
        past.profiles.update(past.news_in(samples.timeline))
        found.append({c for each in pipeline.check(samples).result.findings for c in each.columns})
    return found


TRAINED_ON = {
    "the shifted rows": (lambda rows: rows.filter(DAY.is_between(60, 62)).drop("at"), set()),
    "all dated rows": (lambda rows: rows.filter(DAY.le(62)), set()),
    "the old rows": (lambda rows: rows.filter(DAY.lt(60)).drop("at"), {"amount"}),
}


@pytest.mark.parametrize(("training", "expected"), TRAINED_ON.values(), ids=TRAINED_ON)
def test_a_shift_is_normal_only_if_the_new_version_learned_it(tmp_path, training, expected):
    rows = changed(shop(70), DAY.ge(60), amount=pl.col("amount") * 3)
    assert verdicts(tmp_path, rows, training(rows), [63, 64, 69]) == [expected] * 3
    lost = changed(rows, DAY.eq(63) & pl.lit(pl.Series(np.arange(len(rows)) % 2 > 0)), amount=None)
    assert verdicts(tmp_path, lost, training(rows), [63]) == [{"amount"}]
