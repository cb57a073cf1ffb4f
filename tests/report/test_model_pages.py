"""A watched model on the pages and in the terminal."""

from dataclasses import replace

import polars as pl
import pytest

import tidegauge
from tests import checks
from tests.performance import customers
from tests.report import watched
from tests.report.test_pages import assert_drawable, heights, text_of
from tidegauge import report
from tidegauge.backtest import backtest
from tidegauge.cli import app
from tidegauge.errors import InputError
from tidegauge.report import check
from tidegauge.report.course import Course
from tidegauge.report.performance import worst_first
from tidegauge.results import Metric, format_metric


def test_a_worse_model_leads_its_page_and_drift_is_not_blamed_for_it():
    state = watched.worse()
    model, text = state.result.model, text_of(report.render(state))
    metric = state.result.performance[model.metric]
    order = [
        "loss of performance shop model <a>/3",
        model.sentence,
        "The drift explains little of the loss",
        "(concept drift): retrain",
        "0 of 200 rows",
        "<a>/3 is new",
        " ".join(map(format_metric, [metric.reference, metric.estimated, metric.interval[0]])),
        "cannot detect concept drift",
        "later checks update result.json",
        "by segment",
        "What changed",
        "It moves the model's output by",
    ]
    places = [text.index(part) for part in order]
    assert places == sorted(places)
    described = check.describe(state)
    assert [finding.columns for finding, _ in described["cards"]] == [(checks.PATTERN,)]
    _, interval, _, estimate, realized = described["recent"].marks
    assert len(heights(realized)) == len(model.past)
    assert max(heights(realized)[-2:]) < min(heights(realized)[:-2])
    assert heights(interval) > heights(estimate)


@pytest.mark.parametrize(("task", "worst"), [("binary", "b"), ("regression", "a")])
def test_segments_are_ordered_by_their_loss_and_not_their_level(task, worst):
    result = watched.worse().result
    metric = result.model.metric
    figures = {"a": Metric(reference=0.5, estimated=0.6), "b": Metric(reference=0.9, estimated=0.8)}
    segments = [
        result.model.segments[0].model_copy(update={"value": value, "performance": {metric: own}})
        for value, own in figures.items()
    ]
    model = result.model.model_copy(update={"task": task, "segments": segments})
    assert worst_first(result.model_copy(update={"model": model}))[0].value == worst


@pytest.mark.parametrize(
    ("change", "labels", "said", "unsaid"),
    [
        ("harmless", 1, "Drift that does not affect the model The model shows no", "retrain"),
        ("harmful", 1, "The most likely cause is usage", "explains little"),
        (
            "concept",
            2,
            "No column has drifted more than usual. What to do: Make",
            "What changed",
        ),
        (None, 0, "No verdict on the model The model cannot be judged", "What to do: Nothing"),
    ],
)
def test_the_first_panel_fits_each_outcome(change, labels, said, unsaid):
    tables = customers.rows(800), customers.rows(800, 1, change=change)
    hidden = (t if k < labels else t.with_columns(y=None) for k, t in enumerate(tables))
    text = text_of(tidegauge.compare(*hidden, **customers.WATCHED).to_html())
    assert said in text
    assert unsaid not in text
    assert "result.json" not in text


def test_a_broken_pipeline_is_never_answered_with_retraining():
    state = watched.worse()
    findings = [
        each.model_copy(update={"broken_pipeline": each.kind != "performance"})
        for each in state.result.findings
    ]
    result = state.result.model_copy(update={"findings": findings})
    assert "do not retrain on this data" in text_of(report.render(replace(state, result=result)))


def test_a_backtest_draws_the_metric_and_scores_its_estimates(tmp_path):
    monitor = customers.monitor(tmp_path, customers.days(25, {23: "harmful"}, size=200))
    replayed = backtest(monitor, customers.day(23), customers.day(25), trials=0, spread=map)
    plot = checks.described(replayed)["metric"]
    assert_drawable(plot)
    assert heights(plot.marks[1])[:2] == [0, 100]  # The shade of the checks that found a loss.
    assert "The model was judged worse in" in text_of(report.render_backtest(replayed))

    name, model = Course.of(replayed.checks).metric, replayed.checks[1].model
    given = [
        each.model_copy(
            update={
                "performance": {name: Metric(estimated=0.8, interval=(0.7, 0.9), realized=value)},
                "model": model.model_copy(update={"labelled": count}),
            }
        )
        for each, value, count in zip(replayed.checks, (0.75, 0.95, 0), (200, 200, 5), strict=True)
    ]
    misses = Course.of(given).misses
    assert "off by 0.1 on average" in misses
    assert "in 1 of 2 labelled windows" in misses


def test_compare_takes_scores_by_class_and_labels_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    before, after = (
        customers.rows(800, seed, change=change).with_columns(rest=1 - pl.col("score"))
        for seed, change in enumerate([None, "harmful"])
    )
    before.write_parquet("a.parquet")
    after.drop("y").write_parquet("b.parquet")
    after.select("id", "y").head(700).write_csv("labels.csv")
    words = "compare a.parquet b.parquet --detector scan --key id --labels labels.csv --target y"
    words += " --score 0=rest --score 1=score"
    assert app(words.split(), result_action="return_value") == 1
    lines = capsys.readouterr().out.splitlines()
    accuracy = (after["pred"] == after["y"]).head(700).mean()
    assert next(x for x in lines if x.startswith("accuracy")).split()[-1] == f"{accuracy:.3f}"
    assert any("Realized (700 of 800 rows)" in line for line in lines)
    assert next(line for line in lines if line.startswith("`usage`")).rstrip().endswith(" SD")


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--score p", "add --target$"),
        ("--target y --task regression", "add --prediction or --score"),
        ("--score p --target y --labels l.csv", "with --key"),
        ("--score p --score q --target y", "CLASS=COLUMN"),
        ("--score a=p --score a=q --target y", "once for each class"),
        ("--score p --target y --task regression", "the task is regression"),
        ("--prediction y --target y", "the labels' column"),
    ],
)
def test_flags_that_do_not_go_together_are_refused_before_any_reading(flags, remedy):
    with pytest.raises(InputError, match=remedy):
        app(["compare", "a.csv", "b.csv", *flags.split()], result_action="return_value")
