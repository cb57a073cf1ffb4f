"""Realized metrics are scikit-learn's, however the outputs and labels are stored."""

import sqlite3
import uuid

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import metrics

import tidegauge
from tests.performance.customers import COLUMNS, WATCHED, rows
from tidegauge.errors import InputError
from tidegauge.performance.metrics import realized
from tidegauge.performance.outcomes import Outcomes

REFERENCE, CURRENT = rows(400), rows(300, 1, change="concept")


def of_sklearn(actual, predicted, scores=None, average="binary"):
    options = {"average": average, "zero_division": 0}
    found = {
        "accuracy": metrics.accuracy_score(actual, predicted),
        "f1": metrics.f1_score(actual, predicted, **options),
        "precision": metrics.precision_score(actual, predicted, **options),
        "recall": metrics.recall_score(actual, predicted, **options),
    }
    if scores is not None:
        found["roc_auc"] = metrics.roc_auc_score(actual, scores, multi_class="ovr")
    return pytest.approx(found)


def of_table(table):
    return of_sklearn(table["y"], table["pred"], table["score"])


def compare(reference=REFERENCE, current=CURRENT, columns=COLUMNS, segments=(), **performance):
    given = WATCHED | {"columns": columns, "performance": {"score": "score"} | performance}
    return tidegauge.compare(reference, current, segments=segments, **given)


def figures(performance, which="realized"):
    return {name: getattr(metric, which) for name, metric in performance.items()}


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(12, 80), st.booleans())
def test_metrics_are_those_of_scikit_learn_with_ties_and_missing_labels(seed, classes, size, whole):
    rng = np.random.default_rng(seed)
    scores = softmax(rng.integers(3, size=(size, classes)), axis=1)
    present = classes if whole else classes - 1
    actual, predicted = np.arange(size) % present * 1.0, rng.integers(present, size=size) * 1.0
    actual[-2:] = np.nan
    ranked = scores if whole else None
    found = realized(Outcomes(classes=classes, predicted=predicted, actual=actual, scores=ranked))
    if whole:
        ranked = scores[:-2] if classes > 2 else scores[:-2, 1]
    average = "macro" if classes > 2 else "binary"
    assert found == of_sklearn(actual[:-2], predicted[:-2], ranked, average)


def test_a_classifier_whole_and_by_segment_with_some_labels():
    current = CURRENT.with_columns(y=pl.when(pl.col("id") % 3 > 0).then("y"))
    result, labelled = compare(current=current, segments=["region"]), current.drop_nulls()
    assert figures(result.performance) == of_table(labelled)
    assert figures(result.performance, "reference") == of_table(REFERENCE)
    assert [segment.value for segment in result.model.segments] == ["north", "south"]
    for segment in result.model.segments:
        assert figures(segment.performance) == of_table(labelled.filter(region=segment.value))
    assert result.model.labelled == len(labelled)
    assert "y" not in result.columns


def test_a_regression():
    before, after = (
        t.with_columns(y=pl.col("usage") + pl.col("noise"), pred="usage")
        for t in (REFERENCE, CURRENT)
    )
    result = compare(before, after, score=None)
    errors = metrics.mean_absolute_error, metrics.root_mean_squared_error
    mae, rmse = (error(after["y"], after["pred"]) for error in errors)
    assert figures(result.performance) == pytest.approx({"mae": mae, "rmse": rmse})


def test_several_classes_with_a_score_for_each():
    def scored(table):
        scores = softmax(table["usage", "age", "noise"].to_numpy(), axis=1)
        names = np.array(["bird", "cat", "dog"])
        actual = (scores + table["score"].to_numpy()[:, None] * [0.3, 0, 0]).argmax(axis=1)
        table = table.with_columns(pred=names[scores.argmax(axis=1)], y=names[actual])
        return table.hstack(pl.DataFrame(scores, ["p", "q", "r"]))

    after = scored(CURRENT)
    result = compare(scored(REFERENCE), after, score={"dog": "r", "bird": "p", "cat": "q"})
    scores = after["p", "q", "r"].to_numpy()
    assert figures(result.performance) == of_sklearn(after["y"], after["pred"], scores, "macro")
    with pytest.raises(InputError, match="more than two classes"):
        compare(scored(REFERENCE), after, score="p")
    with pytest.raises(InputError, match="no row has the class 'cats'"):
        compare(scored(REFERENCE), after, score={"dog": "r", "bird": "p", "cats": "q"})


@pytest.mark.parametrize(
    ("labels", "predictions"),
    [((False, True), (0.0, 1.0)), (("No", "yes "), (0, 1)), (("stay", "Churn"), ("stay", "churn"))],
)
def test_classes_may_be_spelt_in_any_way(labels, predictions, tmp_path):
    for name, table in {"a.csv": REFERENCE, "b.csv": CURRENT}.items():
        table.with_columns(
            pl.col("y").replace_strict([0, 1], labels),
            pl.col("pred").replace_strict([0, 1], predictions),
        ).write_csv(tmp_path / name)
    result = compare(tmp_path / "a.csv", tmp_path / "b.csv")
    assert figures(result.performance) == of_table(CURRENT)


@pytest.mark.parametrize(("prediction", "score"), [([], "score"), (["score"], None)])
def test_a_score_alone_predicts_from_one_half(prediction, score):
    result = compare(columns=COLUMNS | {"prediction": prediction}, score=score)
    assert figures(result.performance) == of_table(CURRENT)


def test_labels_are_joined_on_the_key_and_the_latest_correction_counts(tmp_path):
    labels = CURRENT.select("id", "y", at=pl.date(2025, 2, 1))
    wrong = labels.with_columns(y=1 - pl.col("y"), at=pl.date(2025, 1, 1))
    unknown = wrong.with_columns(pl.col("id") - 10**6)  # The reference has labels of its own.
    pl.concat([wrong[:50], labels.reverse(), wrong[50:], unknown]).write_csv(tmp_path / "y.csv")
    result = compare(current=CURRENT.drop("y"), labels=tmp_path / "y.csv")
    assert figures(result.performance) == of_table(CURRENT)
    assert figures(result.performance, "reference") == of_table(REFERENCE)


def test_labels_that_differ_with_no_time_are_taken_by_file_order_and_never_by_a_databases(tmp_path):
    labels = pl.concat([CURRENT[:40].with_columns(y=1 - pl.col("y")), CURRENT])["id", "y"]
    labels.write_parquet(tmp_path / "y.parquet")
    with sqlite3.connect(tmp_path / "y.db") as connection:
        labels.to_pandas().to_sql("labels", connection, index=False)
    current = CURRENT.drop("y")
    in_files = compare(current=current, labels={"path": str(tmp_path / "y.parquet")})
    in_table = compare(
        current=current, labels={"url": f"sqlite:///{tmp_path}/y.db", "table": "labels"}
    )
    assert figures(in_files.performance) == of_table(CURRENT)
    assert figures(in_table.performance) == of_table(CURRENT[40:])
    for result in (in_files, in_table):
        assert result.model.notes[0].startswith("40 keys have labels that differ")


def test_rows_that_share_a_key_share_its_label_and_count_once_each(tmp_path):
    CURRENT["id", "y"].write_parquet(tmp_path / "y.parquet")
    current = pl.concat([CURRENT, CURRENT[:10]])
    result = compare(current=current.drop("y"), labels=tmp_path / "y.parquet")
    assert figures(result.performance) == of_table(current)
    assert "10 rows repeat another row's key" in result.model.notes[0]


def test_labels_of_one_class_have_no_roc_auc():
    result = compare(current=CURRENT.with_columns(y=0))
    assert result.performance["roc_auc"].realized is None
    assert result.performance["accuracy"].realized == pytest.approx(1 - CURRENT["pred"].mean())
    assert any("one class" in note for note in result.model.notes)


@pytest.mark.parametrize("side", ["reference", "current"])
def test_scores_that_are_not_probabilities_are_invalid_data(side):
    tables = {"reference": REFERENCE, "current": CURRENT}
    result = compare(**tables | {side: tables[side].with_columns(pl.col("score") * 100)})
    assert (result.status, result.alerting) == ("invalid_data", True)
    assert "`score` is outside [0, 1]" in result.summary
    assert side in result.summary


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"score": "scor"}, "performance.score.*did you mean 'score'"),
        ({"score": "region"}, "needs numbers in 'region'"),
        ({"metrics": ["auc"]}, "'auc' is not a metric"),
        ({"metrics": ["mae"]}, "this model has no mae"),
        ({"labels": "nowhere/"}, "performance.labels.*no such file"),
        ({"columns": {"prediction": "pred"}}, "name one in columns.target"),
        ({"columns": COLUMNS | {"target": "region"}}, "no class in common"),
        ({"columns": COLUMNS | {"target": "z"}}, "columns.target.*no column 'z'"),
        ({"columns": COLUMNS | {"key": None}, "labels": "a.csv"}, "joined on columns.key"),
    ],
)
def test_a_mistake_in_the_settings_is_named(given, message):
    with pytest.raises(InputError, match=message):
        compare(**given)


UUIDS = [uuid.UUID(int=number * 7919**9 % 2**128) for number in range(len(CURRENT))]


@pytest.mark.parametrize(
    ("keys", "spelt"),
    [
        (CURRENT["id"] * 1.0, CURRENT["id"] * 1.0),
        ([each.bytes for each in UUIDS], [str(each).upper() for each in UUIDS]),
    ],
    ids=["floats", "uuids"],
)
def test_keys_match_however_they_are_stored(tmp_path, keys, spelt):
    CURRENT.select("y", id=pl.Series(spelt)).write_csv(tmp_path / "y.csv")
    current = CURRENT.drop("y").with_columns(id=pl.Series(keys))
    result = compare(REFERENCE.drop("id"), current, labels=tmp_path / "y.csv")
    assert figures(result.performance) == of_table(CURRENT)


def test_a_reference_with_scores_alone_is_cut_at_the_models_own_threshold():
    before, after = (
        each.with_columns(pred=(pl.col("score") > 0.9) * 1) for each in (REFERENCE, CURRENT)
    )
    recall = compare(before.drop("pred"), after).performance["recall"].reference
    assert recall == pytest.approx(metrics.recall_score(before["y"], before["pred"]), abs=0.02)


def test_a_word_among_the_scores_costs_its_own_row_alone():
    words = pl.when(pl.col("id") == 5).then(pl.lit("error")).otherwise(pl.col("score").cast(str))
    result = compare(REFERENCE.with_columns(score=words), CURRENT.with_columns(score=words))
    assert figures(result.performance, "reference") == of_table(REFERENCE.remove(id=5))
