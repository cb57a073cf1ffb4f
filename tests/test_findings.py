"""Causes, effects, segments and roles."""

import re

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr

import tidegauge
from tests.tables import customers, days, quick, split, where
from tidegauge.explain.effects import Effect
from tidegauge.explain.sentences import headline
from tidegauge.results import Finding


@pytest.fixture(scope="module")
def windows():
    return customers(3000, 1), customers(3000, 2)


@pytest.mark.parametrize(
    ("change", "columns", "kind", "words"),
    [
        (pl.col("price") * 1.609, {"price"}, "shift", "`price`: median 2"),
        (pl.col("age") * 2 - 48, {"age"}, "scale", "`age`: middle 80% was"),
        (
            pl.col("amount").clip(upper_bound=150),
            {"amount"},
            "levels",
            "`amount`: value 150 from 0%",
        ),
        (pl.col("amount").round(), {"amount"}, "rounding", "`amount`: now rounded to 1"),
        (pl.col("amount") // 10 * 10, {"amount"}, "rounding", "`amount`: now rounded to 10"),
        (pl.col("age") * 1.609, {"age"}, "shift", "`age`: median"),
        (pl.col("tax").shuffle(0), {"tax", "price"}, "relationship", "no longer follows"),
        (
            pl.col("currency").shuffle(0),
            {"currency", "country"},
            "relationship",
            "no longer follows",
        ),
        (
            pl.col("age").sort().gather(pl.col("amount").rank("ordinal") - 1),
            {"age", "amount"},
            "relationship",
            "now follows",
        ),
        (
            pl.col("member") | (pl.col("amount").shuffle(0) > 100),
            {"member"},
            "levels",
            "`member`: level true",
        ),
    ],
)
def test_one_fault_is_one_finding(windows, change, columns, kind, words):
    [finding] = quick(windows[0], windows[1].with_columns(change)).findings
    assert (set(finding.columns), finding.kind) == (columns, kind)
    assert words in finding.sentence


def test_a_default_value_in_a_few_rows_is_found_in_the_thick_of_a_column(windows):
    [finding] = quick(windows[0], where(windows[1], 0.007, "amount", 50)).findings
    assert finding.sentence == "`amount`: value 50 from 0% to 1%"


def test_a_faint_tie_is_not_said_to_have_broken():
    reference, current = np.random.default_rng(0).normal(size=(2, 5000, 2))
    reference[:, 1] = 0.2 * reference[:, 0] + 0.96**0.5 * reference[:, 1]
    [finding] = quick(reference, current).findings
    assert finding.sentence == (
        "`column_0` relates to `column_1` differently: correlation 0.17 to 0.00"
    )


def test_a_changed_relationship_between_levels_names_the_combination_that_moved():
    reference, current = customers(2000, 1), customers(2000, 2)
    current = current.with_columns(pl.col("currency").shuffle(0))
    sentence = quick(reference, current).findings[0].sentence
    assert re.search(
        r"no longer follows `\w+`: rows where `country` is \w+ and `currency`", sentence
    )


def test_a_huge_change_does_not_hide_a_small_one(windows):
    current = where(windows[1], 0.01, "amount", None).with_columns(pl.col("age") + 100)
    assert [f.columns for f in quick(windows[0], current).findings] == [("age",), ("amount",)]


@pytest.mark.parametrize("rows", [2000, 20_000, 200_000])
def test_the_effect_is_the_share_of_rows_that_differ_at_any_size(rows):
    reference, current = np.random.default_rng(rows).normal(size=(2, rows, 1))
    result = quick(reference, current + 0.5)
    low, high = result.effect_interval
    assert low <= 2 * ndtr(0.25) - 1 <= high
    assert high - low < 4 / rows**0.5
    assert result.severity == "moderate"


def test_drift_in_a_small_segment_is_found_only_by_asking_for_segments(windows):
    in_iceland = pl.col("country") == "IS"
    current = windows[1].with_columns(pl.col("amount") * (1 + in_iceland))
    assert quick(windows[0], current, detectors={"scan": {"pairs": 0}}).status == "no_drift"
    result = quick(windows[0], current, segments=["country"])
    assert result.findings[0].columns == ("amount",)
    assert result.findings[0].sentence.endswith("where `country` is IS")
    assert [s.value for s in result.segments if s.pvalue <= 0.05] == ["IS"]


def test_drift_everywhere_is_not_repeated_for_each_segment(windows):
    result = quick(windows[0], windows[1].with_columns(pl.col("age") + 10), segments=["country"])
    assert [finding.segment for finding in result.findings] == [None]


def test_nor_is_it_when_a_segment_shows_it_more_sharply_than_the_whole():
    reference, current = split(days(29, 400, 0), 28)
    current = current.with_columns(pl.col("price") * 3)
    result = quick(reference, current, segments=["member"])
    assert [(f.columns, f.segment) for f in result.findings] == [(("price",), None)]


def test_effects_of_a_new_level_and_of_a_correlation_are_near_the_truth():
    rng = np.random.default_rng(0)
    reference, current = (
        pl.DataFrame({"c": rng.integers(40, size=900)}).select(c=pl.format("x{}", "c"))
        for _ in "ab"
    )
    assert quick(reference, where(current, 0.12, "c", "ZZ")).effect == pytest.approx(0.12, abs=0.02)
    reference, current = rng.normal(size=(2, 1500, 2))
    current[:, 1] = 0.3 * current[:, 0] + 0.91**0.5 * current[:, 1]
    assert quick(reference, current).effect == pytest.approx(0.1, abs=0.04)


def test_predictions_and_targets_are_marked(windows):
    current = windows[1].with_columns(pl.col("age", "amount", "discount") * 2)
    result = quick(windows[0], current, columns={"prediction": "amount", "target": "discount"})
    roles = {finding.columns[0]: finding.role for finding in result.findings}
    assert roles == {"age": "feature", "amount": "prediction", "discount": "target"}


def test_a_change_that_no_column_or_pair_shows_is_explained_by_the_classifier():
    rng = np.random.default_rng(0)
    reference, current = rng.normal(size=(2, 4000, 5))
    current[:, 2] = np.abs(current[:, 2]) * np.sign(current[:, 0] * current[:, 1])
    result = tidegauge.compare(reference, current)
    [finding] = result.findings
    assert result.detectors["scan"].pvalue > 0.05
    assert finding.kind == "joint"
    assert all(f"column_{k}" in finding.sentence for k in range(3))
    assert finding.effect > 0.2


def test_an_embedding_is_one_named_column(windows):
    vectors = np.random.default_rng(0).normal(size=(2, 3000, 64)).astype(np.float32)
    vectors[1, :300] += 0.5
    pair = (w.with_columns(vector=pl.Series(v)) for w, v in zip(windows, vectors, strict=True))
    assert [finding.columns for finding in quick(*pair).findings] == [("vector",)]


def test_few_rows_are_not_enough_to_call_a_shift_negligible():
    pairs = np.random.default_rng(0).normal(size=(30, 2, 50))
    results = [quick(before, after + 0.7) for before, after in pairs]
    understated = [result for result in results if result.severity == "negligible"]
    assert all(result.summary.startswith("Drift, negligible to m") for result in understated)
    assert "too few rows to be sure" in understated[0].to_html()


def test_the_summary_gives_the_effect_of_the_check_and_not_of_its_first_finding():
    first, second = (
        Finding(
            columns=(name,),
            kind="shift",
            sentence=name,
            pvalue=0.01,
            effect=size,
            effect_interval=(size, size),
            role="feature",
        )
        for name, size in (("a", 0.36), ("b", 0.42))
    )
    summary = headline("major", 0.01, Effect(0.42, (0.42, 0.42)), [first, second])
    assert summary == "Major drift (p = 0.01, effect 0.42). a, and 1 more."


def test_the_summary_says_where_its_effect_comes_from():
    reference, current = customers(5000, 1), customers(5000, 2)
    older = pl.col("age") + 20 * (pl.col("country") == "IS")
    current = where(current.with_columns(older), 0.08, "amount", None)
    summary = quick(reference, current, segments=["country"]).summary
    assert summary == (
        "Major drift (p = 0.001). `amount`: nulls 0% to 8% (minor, effect 0.081), "
        "and 1 more, the largest in `age` (major, effect 0.34)."
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_few_outliers_are_told_as_a_tail(seed):
    reference, current = np.random.default_rng(seed).normal(size=(2, 2000))
    current[:60] += 50
    assert quick(reference, current).findings[0].sentence.startswith("`column_0`: values above")
