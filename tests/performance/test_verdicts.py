"""What the person on call is told of a model, before and after its labels arrive."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import tidegauge
from tests.performance.customers import COLUMNS, WATCHED, day, days, monitor, rows
from tidegauge import pipeline, reading
from tidegauge.backtest import backtest
from tidegauge.config.check import Check
from tidegauge.monitor import store
from tidegauge.monitor.following import with_version_noted
from tidegauge.monitor.incidents import Step, advance
from tidegauge.monitor.recording import record_backfill
from tidegauge.reading import Past
from tidegauge.reading.timelines import Serving
from tidegauge.windows import DAY


def replay(watching, first, last):
    """The checks of those days."""
    return backtest(watching, day(first + 1), day(last + 1), trials=0, spread=map).checks


def check(watching, number, **past):
    """A live check of that day, which sees whatever labels there are."""
    samples = reading.pull(watching, watching.bounds(day(number + 1)), seed=0, past=Past(**past))
    return pipeline.check(samples).result


def without_labels(table, first):
    return table.with_columns(y=pl.when(pl.col("t") < day(first)).then("y"))


def test_findings_are_ranked_and_graded_by_their_harm_to_the_model():
    result = tidegauge.compare(rows(2000), rows(2000, 1, change="both").drop("y"), **WATCHED)
    by_column = {finding.columns: finding for finding in result.findings}
    usage, noise = by_column["usage",], by_column["noise",]
    assert result.findings[0] == usage
    assert noise.effect > usage.effect
    assert (usage.severity, noise.severity, result.severity) == ("major", "negligible", "major")
    assert (result.model.state, result.model.basis) == ("worse", "estimated")
    assert any("concept drift" in note for note in result.model.notes)


def test_a_column_that_the_model_ignores_is_named_if_it_errs_where_that_column_has_moved():
    def blind_spot(table):
        return table.with_columns(
            y=pl.when(pl.col("noise") > 1).then(pl.col("y").reverse()).otherwise("y")
        )

    current = blind_spot(rows(2000, 1, change="harmless")).drop("y")
    first = tidegauge.compare(blind_spot(rows(4000)), current, **WATCHED).findings[0]
    assert (first.columns, first.severity) == (("noise",), "major")
    assert first.impact.output < 0.02


def test_a_drop_with_no_drift_in_the_features_is_an_alert_of_its_own():
    result = tidegauge.compare(rows(2000), rows(2000, 1, change="concept"), **WATCHED)
    assert (result.status, result.alerting, result.severity) == ("drift", True, "major")
    assert [finding.kind for finding in result.findings] == ["performance"]
    assert result.pvalue <= result.alpha


@pytest.mark.parametrize(
    ("change", "delay", "alerts", "retrains"),
    [
        ("harmless", "1d", {}, []),
        ("harmful", "1d", {25: "opened", 29: "recovered"}, [26]),
        ("harmful", "3d", {25: "opened", 29: "recovered"}, [28]),
        ("concept", "1d", {26: "opened", 30: "recovered"}, [27]),
    ],
)
def test_a_lasting_loss_retrains_once_its_labels_are_in(tmp_path, change, delay, alerts, retrains):
    table = days(31, dict.fromkeys(range(25, 29), change))
    checks = dict(enumerate(replay(monitor(tmp_path, table, {"label_delay": delay}), 24, 30), 24))
    assert {k: c.alert for k, c in checks.items() if c.alert not in (None, "worse")} == alerts
    assert [k for k, c in checks.items() if c.retrain] == retrains
    first = table.filter(pl.col("t").is_between(day(25), day(26), closed="left"))
    area = roc_auc_score(first["y"], first["score"])
    assert checks[25].performance["roc_auc"].realized == pytest.approx(area)
    assert checks[30].performance["roc_auc"].realized is None


@pytest.mark.parametrize("change", ["harmful", "concept"])
def test_one_bad_day_alerts_and_does_not_retrain(tmp_path, change):
    checks = replay(monitor(tmp_path, days(29, {25: change})), 25, 28)
    assert [each.alert for each in checks if each.alert] == ["opened", "recovered"]
    assert not any(each.retrain for each in checks)


def test_the_late_labels_of_a_broken_pipeline_retrain_nothing(tmp_path):
    """The fault is mended before its labels come, while a harmless shift goes on."""
    table = days(30, dict.fromkeys(range(24, 30), "harmless"))
    broken = pl.col("t").is_between(day(25), day(27), closed="left")
    table = table.with_columns(
        usage=pl.when(~broken).then("usage"),
        y=pl.when(broken).then(pl.col("y").reverse()).otherwise("y"),
    )
    checks = replay(monitor(tmp_path, table, {"label_delay": "2d"}), 25, 29)
    assert checks[0].findings[0].broken_pipeline or checks[0].findings[1].broken_pipeline
    assert not any(each.retrain for each in checks)


def test_labels_that_are_not_due_change_no_estimate(tmp_path):
    table, delay = days(26), {"label_delay": "3d"}
    flipped = pl.when(pl.col("t") >= day(23)).then(1 - pl.col("y")).otherwise("y")
    earlier = pl.when(pl.col("t") >= day(22)).then(1 - pl.col("y")).otherwise("y")
    tables = (
        table,
        table.with_columns(y=flipped),
        without_labels(table, 23),
        table.with_columns(y=earlier),
    )
    *same, other = (
        [
            (m.estimated, m.interval)
            for m in check(monitor(tmp_path, each, delay), 25).performance.values()
        ]
        for each in tables
    )
    assert same[0] == same[1] == same[2] != other


def test_without_a_label_delay_the_labels_say_how_late_they_run(tmp_path):
    watching = monitor(tmp_path, without_labels(days(26), 21), {"label_delay": None})
    result = check(watching, 25, usual_lag=5 * DAY)
    assert (result.status, result.model.state, result.notices) == ("no_drift", "healthy", {})
    assert result.model.label_lag == (5 * DAY).total_seconds()
    assert "labels are overdue" in check(watching, 25, usual_lag=DAY).notices


def test_labels_that_stop_are_told(tmp_path):
    result = check(monitor(tmp_path, without_labels(days(26), 23)), 25)
    assert "2025-01-24 to 2025-01-25 are overdue" in result.notices["labels are overdue"]


def test_labels_that_match_no_row_never_read_as_a_healthy_model(tmp_path):
    rows(100, 99).write_parquet(tmp_path / "y.parquet")
    result = check(monitor(tmp_path, days(26).drop("y"), {"labels": {"path": "y.parquet"}}), 25)
    assert result.model.state == "unknown"
    assert "their keys" in result.summary
    assert list(result.notices) == ["no verdict"]


def test_a_late_target_is_no_drift_without_performance_either(tmp_path):
    watching = monitor(tmp_path, without_labels(days(26), 24)).model_copy(
        update={"performance": None}
    )
    result = check(watching, 25)
    assert result.status == "no_drift"
    assert "not all arrived" in result.skipped["y"]
    absent = tidegauge.compare(
        rows(300), rows(300, 1).drop("y"), columns=COLUMNS, detectors=["scan"]
    )
    assert absent.status == "no_drift"


def test_a_reference_without_scores_leaves_the_first_windows_as_the_standard(tmp_path):
    rows(3000, 99).drop("score", "pred").write_parquet(tmp_path / "train.parquet")
    table = days(70, dict.fromkeys(range(25, 70), "concept"), size=100)
    watching = monitor(tmp_path, table, reference={"path": "train.parquet"})
    result = check(watching, 69, first_checked=day(20))
    assert result.performance["roc_auc"].reference > 0.9
    assert (result.model.state, result.schema_changes) == ("worse", [])


def test_a_new_version_is_judged_on_its_own_rows(tmp_path):
    rows(3000, 99).write_parquet(tmp_path / "train.parquet")
    table = without_labels(days(26, dict.fromkeys(range(15, 24), "concept")), 25)
    serving, own = Serving("churn/2", day(23), "churn/1"), {"path": "train.parquet"}
    first, judged = (
        check(monitor(tmp_path, table, {"label_delay": delay}, reference=own), k, serving=serving)
        for k, delay in ((23, 0), (25, "1d"))
    )
    waiting = check(
        monitor(tmp_path, without_labels(table, 24), reference=own), 24, serving=serving
    )
    assert first.model.state == "unknown"
    assert (waiting.model.state, waiting.notices) == ("healthy", {})
    assert "churn/2, has helped" in judged.notices["churn/2 is judged"]


def test_a_few_labels_a_day_add_up_to_a_verdict(tmp_path):
    flipped = pl.when(pl.col("t") >= day(24)).then(1 - pl.col("y")).otherwise("y")
    table = days(28).with_columns(y=pl.when(pl.col("id") % 20 == 0).then(flipped))
    model = check(monitor(tmp_path, table), 27).model
    assert model.state == "worse"
    assert "on the labels of 2025-01-26 to 2025-01-27" in model.sentence


@pytest.mark.parametrize("placeholder", [0, -1])
def test_labels_that_are_not_due_decide_nothing(tmp_path, placeholder):
    table = days(26).with_columns(y=pl.when(pl.col("t") < day(20)).then("y").otherwise(placeholder))
    result = check(monitor(tmp_path, table, {"label_delay": "6d"}), 25)
    assert (result.status, result.model.state) == ("no_drift", "healthy")


@pytest.mark.parametrize("delay", ["1d", None])
def test_a_week_is_judged_by_the_six_days_that_have_labels(tmp_path, delay):
    table = without_labels(days(42, dict.fromkeys(range(35, 42), "concept"), size=100), 41)
    weekly = monitor(
        tmp_path, table, {"label_delay": delay}, windows={"current": "7d", "reference": "28d"}
    )
    assert check(weekly, 41).model.state == "worse"


def test_a_version_that_is_no_better_neither_recovers_nor_retrains_again(tmp_path):
    rows(3000, 99).write_parquet(tmp_path / "train.parquet")
    table = days(32, dict.fromkeys(range(20, 32), "concept"), size=150)
    watching = monitor(tmp_path, table, {"label_delay": "2d"}, reference={"path": "train.parquet"})
    steps = [Step(None)]
    for number in (23, 24, 25, 27, 28, 29, 31):
        serving = Serving("m/2", day(24), "m/1") if number >= 24 else Serving("m/1", None, None)
        result = with_version_noted(check(watching, number, serving=serving), serving)
        steps.append(advance(steps[-1].incident, result, watching))
        assert ("m/2 is judged" in result.notices) == (number == 31)
    assert "is not clearly better" in result.notices["m/2 is judged"]
    assert [step.retrain for step in steps[1:]] == [True] + [False] * 6
    assert "recovered" not in [step.alert for step in steps]


def test_a_model_that_stops_finding_a_rare_class_is_worse():
    def rare(table):
        chance = pl.col("score") ** 200
        draws = np.random.default_rng(len(table)).random(len(table))
        return table.with_columns(score=chance, pred=chance > 0.5, y=chance > draws)

    result = tidegauge.compare(
        rare(rows(4000)), rare(rows(3000, 1)).with_columns(pred=False), **WATCHED
    )
    assert (result.model.state, result.model.metric, result.severity) == ("worse", "f1", "major")


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        ({}, {"score": 1 - pl.col("score"), "pred": 1 - pl.col("pred")}, "outputs have changed"),
        ({"score": 1 - pl.col("score")}, {"score": 1 - pl.col("score")}, "no better than chance"),
    ],
)
def test_a_model_that_is_served_wrongly_is_never_called_healthy(before, after, reason):
    reference, current = rows(1000).with_columns(**before), rows(1000, 1).with_columns(**after)
    model = tidegauge.compare(reference, current.drop("y"), **WATCHED).model
    assert model.state == "unknown"
    assert reason in model.sentence


def test_broken_labels_alert_and_retrain_nothing(tmp_path):
    table = days(28).with_columns(y=pl.when(pl.col("t") < day(24)).then("y").otherwise(0))
    checks = replay(monitor(tmp_path, table), 25, 27)
    assert (checks[0].alert, checks[0].findings[0].broken_pipeline) == ("opened", True)
    assert not any(each.retrain for each in checks)


def test_labels_whose_keys_never_match_are_told(tmp_path):
    rows(1000, 99).write_parquet(tmp_path / "train.parquet")
    labels = {"labels": {"path": "train.parquet"}, "label_delay": None}
    watching = monitor(tmp_path, days(10).drop("y"), labels, reference={"path": "train.parquet"})
    assert "the same key format" in check(watching, 9).notices["labels are overdue"]


def test_the_store_gives_the_label_lag_of_each_windows_latest_verdict(tmp_path, home):
    watching = monitor(tmp_path, without_labels(days(26), 21), {"label_delay": None})
    result = check(watching, 25)
    for end, lag in [(1, 9), (3, 9), (2, 2), (3, 3), (4, None), (6, 9)]:
        model = result.model.model_copy(update={"label_lag": lag and lag * DAY.total_seconds()})
        record_backfill(Check(watching, day(end)), result.model_copy(update={"model": model}))
    record_backfill(Check(watching, day(3)), "the source is down")
    assert store.read_label_lags(watching.name, first=day(2), last=day(5)) == [2 * DAY, 3 * DAY]
