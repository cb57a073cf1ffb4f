"""A watched model from drift to recovery, against real Prefect and MLflow servers."""

import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

from tests.operations.sites import flow_runs, usually_on
from tests.operations.test_following import registry  # noqa: F401
from tests.performance.customers import COLUMNS, day, days
from tidegauge.flows.check import check_window
from tidegauge.monitor import store
from tidegauge.results import Result

TIME = pl.col("t")
LAUNCH, HARMLESS, HARMFUL, PROMOTED = 7, 20, 22, 25
MIDDLE = 10  # Around 0, a narrower `usage` would read as another unit.


def between(rows, first, end):
    return rows.filter(TIME.is_between(day(first), day(end), closed="left"))


def relearned(rows):
    """The rows after the harmful shift, as scored by a version that has regained its skill."""
    return rows.with_columns((pl.col("usage") - MIDDLE) * 0.35 + MIDDLE)


@pytest.mark.slow
@usually_on("sqlite")
def test_a_loss_retrains_once_and_the_new_version_ends_it(site, prefect, trainer, registry):  # noqa: F811
    changes = dict.fromkeys(range(HARMLESS, HARMFUL), "harmless")
    table = days(36, changes | dict.fromkeys(range(HARMFUL, PROMOTED), "harmful"))
    table = table.with_columns(pl.col("usage") + MIDDLE)
    served = pl.concat([between(table, LAUNCH, PROMOTED), relearned(between(table, PROMOTED, 29))])
    served.drop("y").write_parquet(site.data)
    (labels := site.folder / "labels").mkdir()
    site.configure(
        time_column="t",
        columns=COLUMNS,
        performance={"score": "score", "labels": {"path": "labels"}, "label_delay": "1d"},
        reference=registry.reference,
        retrain={"deployment": trainer[0]},
    )
    registry.train(between(table, 0, LAUNCH))

    def check(number):
        """The check of that day, which has the labels of the days before it."""
        due = between(served, LAUNCH, number).select("id", "y", labelled_at=TIME)
        due.write_parquet(labels / "daily.parquet")
        return check_window(str(site.config), day(number + 1))

    def first_harmful_day():
        """Its realized ROC AUC in the store, in its run's metrics and in its result.json."""
        [record] = store.read_checks(site.name, first=day(HARMFUL + 1), last=day(HARMFUL + 1))
        [run] = [each for each in site.runs() if each.info.run_name.endswith("2025-01-23")]
        assert run.info.run_id == estimated.link.run_id
        file = registry.client.download_artifacts(run.info.run_id, "result.json", site.folder)
        logged = Result.model_validate_json((site.folder / file).read_text("utf-8"))
        figures = (each.performance["roc_auc"].realized for each in (record.result, logged))
        return [*figures, run.data.metrics.get("performance/roc_auc/realized")]

    for number in range(HARMLESS, HARMFUL):
        harmless = check(number).result
        assert (harmless.status, harmless.findings[0].columns) == ("drift", ("noise",))
    assert (site.webhook.news, flow_runs(prefect, trainer[1])) == ([], [])

    estimated = check(HARMFUL)
    assert (estimated.result.model.state, estimated.result.model.basis) == ("worse", "estimated")
    [alert] = site.webhook.received
    assert (alert["kind"], alert["columns"][0]) == ("opened", "usage")
    assert (first_harmful_day(), flow_runs(prefect, trainer[1])) == ([None] * 3, [])

    confirmed, rows = check(HARMFUL + 1), between(served, HARMFUL, HARMFUL + 1)
    assert first_harmful_day() == pytest.approx([roc_auc_score(rows["y"], rows["score"])] * 3)
    [retraining] = flow_runs(prefect, trainer[1])
    assert retraining.name == confirmed.retraining
    assert retraining.parameters["drift_start"] == "2025-01-23T00:00:00Z"

    corrected = rows[:30].with_columns(y=1 - pl.col("y"), labelled_at=day(HARMFUL + 2))
    corrected.select("id", "y", "labelled_at").write_parquet(labels / "corrections.parquet")
    still = check(HARMFUL + 2).result
    truth = pl.concat([corrected["y"], rows["y"][30:]])
    assert first_harmful_day() == pytest.approx([roc_auc_score(truth, rows["score"])] * 3)
    assert (still.model.state, still.model_version) == ("worse", f"{registry.name}/1")

    training = relearned(between(table, 29, 36)).drop("t")
    registry.train(training)
    after = [check(number).result for number in (PROMOTED, PROMOTED + 2, PROMOTED + 3)]
    assert {(each.model_version, each.reference.rows_seen, each.status) for each in after} == {
        (f"{registry.name}/2", len(training), "no_drift")
    }
    assert after[0].reference.digest != still.reference.digest
    assert [kind for kind, _ in site.webhook.news] == ["opened", "notice", "recovered"]
    assert ["has helped" in each["text"] for each in site.webhook.received] == [False, False, True]
    assert len(flow_runs(prefect, trainer[1])) == 1
    assert len(site.logged()) == 8
