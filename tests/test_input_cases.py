"""Small inputs that break drift tools, each with its right outcome."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tidegauge
from tests.tables import assert_holds_alpha, customers, quick, where
from tidegauge import Result


@pytest.fixture
def windows():
    return customers(500, 1), customers(500, 2)


@pytest.mark.parametrize("name", ["amount", "country", "order_id"])
def test_a_column_that_turns_all_null_is_named_and_the_others_are_still_tested(windows, name):
    reference, current = (
        w.with_columns(order_id=pl.format("o{}-{}", k, pl.int_range(500)))
        for k, w in enumerate(windows)
    )
    result = quick(
        reference, current.with_columns(pl.lit(None).alias(name), age=pl.col("age") + 20)
    )
    assert result.status == "drift"
    assert {(f.columns, f.kind) for f in result.findings} == {
        ((name,), "nulls"),
        (("age",), "shift"),
    }


def test_a_column_null_in_both_windows_is_skipped(windows):
    result = quick(*(w.with_columns(notes=None, ratio=float("nan")) for w in windows))
    assert result.skipped == dict.fromkeys(["notes", "ratio"], "null in both windows")
    assert result.status == "no_drift"


def test_more_nulls_are_put_down_to_the_nulls(windows):
    reference, current = (
        where(w, share, "amount", None) for w, share in zip(windows, (0.1, 0.6), strict=True)
    )
    [finding] = quick(reference, current).findings
    assert finding.sentence == "`amount`: nulls 10% to 60%"
    assert finding.effect == pytest.approx(0.5, abs=0.05)


def test_nan_infinity_and_null_give_finite_results(windows):
    def spoil(frame):
        odd = pl.Series([float("nan"), float("inf"), -float("inf"), None] * 10)
        return frame.with_columns(amount=pl.concat([odd, frame["amount"][40:]]))

    result = tidegauge.compare(*map(spoil, windows))
    assert result.status == "no_drift"
    assert Result.model_validate_json(result.model_dump_json()) == result
    assert np.isfinite([d.statistic for d in result.detectors.values()]).all()


def test_infinities_that_are_new_are_drift(windows):
    result = quick(windows[0], where(windows[1], 0.1, "amount", float("inf")))
    assert result.findings[0].sentence == "`amount`: value inf from 0% to 10%"


def test_constant_tables():
    zeros, ones = (pl.DataFrame({"a": [value] * 100, "b": ["x"] * 100}) for value in (0, 1))
    same = tidegauge.compare(zeros, zeros)
    assert (same.status, same.pvalue, same.effect) == ("no_drift", 1, 0)
    changed = tidegauge.compare(zeros, ones)
    assert (changed.status, changed.effect, changed.findings[0].columns) == ("drift", 1, ("a",))


def test_a_new_level_is_named_with_its_share(windows):
    [finding] = quick(windows[0], where(windows[1], 0.3, "country", "ZZ")).findings
    assert (finding.kind, finding.sentence) == ("new_level", "`country`: new level ZZ, 30%")


@pytest.mark.parametrize("side", [0, 1])
def test_a_new_level_in_one_row_is_no_drift(windows, side):
    changed = [
        where(w, 1 / 500, "country", "ZZ") if k == side else w for k, w in enumerate(windows)
    ]
    assert quick(*changed).status == "no_drift"


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("age", pl.Int8),
        ("age", pl.UInt64),
        ("age", pl.Float32),
        ("age", pl.String),
        ("discount", pl.Float32),
        ("discount", pl.Decimal(6, 2)),
        ("country", pl.Categorical),
        ("member", pl.Int8),
        ("member", pl.String),
    ],
)
def test_another_storage_type_is_the_same_column(windows, name, dtype):
    reference, current = windows
    assert quick(reference, current.cast({name: dtype})).pvalue == quick(reference, current).pvalue


def test_pandas_with_nullable_types_is_the_same_table(windows):
    reference, current = windows
    assert quick(reference, current.to_pandas().convert_dtypes()).pvalue == quick(*windows).pvalue


def test_ten_thousand_levels_keep_the_false_alarm_rate_and_are_still_watched():
    def levels(seed, prefix="l"):
        draws = np.random.default_rng(seed).integers(10_000, size=8000)
        return pl.DataFrame({"level": draws}).select(
            pl.format(prefix + "{}", "level").alias("level")
        )

    assert_holds_alpha([quick(levels(2 * k), levels(2 * k + 1)) for k in range(30)], most_alarms=5)
    assert quick(levels(0), levels(1, "new")).status == "drift"


def test_a_missing_column_and_numbers_turned_to_words_are_both_named(windows):
    result = quick(windows[0], windows[1].drop("country").with_columns(amount=pl.lit("high")))
    assert (result.status, result.pvalue, result.exit_code) == ("invalid_data", None, 2)
    assert [problem.split()[0] for problem in result.problems] == ["`amount`", "`country`"]


def test_a_tiny_shift_in_many_rows_is_drift_of_negligible_effect():
    reference, current = np.random.default_rng(3).normal(size=(2, 200_000, 1))
    result = tidegauge.compare(reference, current + 0.02)
    assert (result.status, result.severity, result.alerting) == ("drift", "negligible", False)
    assert "negligible" in result.summary
    assert quick(reference, current + 0.1).alerting
    assert not quick(reference, current + 0.1, min_effect=0.05).alerting


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trials", "rows", "permutations", "most_alarms"),
    [(30, 100, 99, 4), pytest.param(40, 500, None, 5, marks=pytest.mark.slow)],
)
def test_a_hundred_stable_columns_alarm_at_alpha_overall(trials, rows, permutations, most_alarms):
    tables = np.random.default_rng(4).normal(size=(trials, 2, rows, 100))
    options = {"detectors": {"scan": {"pairs": 100}}, "permutations": permutations}
    assert_holds_alpha([quick(*pair, **options) for pair in tables], most_alarms=most_alarms)


@pytest.mark.parametrize(("before", "after"), [(100_000, 1000), (1000, 777)])
def test_unequal_windows_report_the_rows_used(before, after):
    result = tidegauge.compare(customers(before, 1), customers(after, 2))
    assert (result.reference.rows_seen, result.current.rows_seen) == (before, after)
    assert 0.99 * before <= result.reference.rows_used <= before
    assert 0.99 * after <= result.current.rows_used <= after


def test_separated_windows_give_the_floor_and_not_zero(windows):
    result = tidegauge.compare(
        windows[0], windows[1].with_columns(pl.col("age") + 500), permutations=99
    )
    assert result.pvalue == result.smallest_pvalue == 0.01


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_a_tiny_window_is_insufficient_data(windows, rows):
    result = tidegauge.compare(windows[0], windows[1].head(rows))
    assert (result.status, result.alerting, result.exit_code) == ("insufficient_data", True, 2)
    assert f"current window has {rows} rows" in result.summary


def test_planted_rows_are_the_examples():
    reference, current = customers(2000, 1), customers(2000, 2).with_row_index("key")
    planted = np.random.default_rng(5).choice(2000, 25, replace=False).tolist()
    odd = pl.when(pl.col("key").is_in(planted)).then(pl.col("amount") + 1e5).otherwise("amount")
    pair = reference.with_row_index("key"), current.with_columns(amount=odd)
    examples = tidegauge.compare(*pair, columns={"key": "key"}).examples
    assert len(examples) == 10
    assert all(
        e.position in planted and e.key == str(e.position) and not e.values for e in examples
    )
    assert all(e.values["amount"] > 1e5 for e in quick(*pair, store_values=True).examples)


@pytest.mark.parametrize("name", ["50%", "a[0]", "âge", "<script>", "=SUM(A1)", "^a.*$", "*"])
def test_any_column_name_is_text(windows, name):
    reference, current = (w.rename({"amount": name}) for w in windows)
    current = current.with_columns((windows[1]["amount"] * 3).alias(name))
    result = quick(reference, current, segments=["country"])
    assert json.loads(result.model_dump_json())["findings"][0]["columns"] == [name]


@pytest.mark.parametrize(
    "tenths", [lambda k: k * 0.1, lambda k: (k / 10).astype(np.float32).astype(float)]
)
def test_rounding_error_is_no_drift(tenths):
    before, after = np.random.default_rng(0).integers(20, size=(2, 1000))
    assert quick(tenths(before), after / 10).pvalue == quick(before / 10, after / 10).pvalue


def test_small_differences_between_large_numbers_are_kept():
    before, after = 1e9 + np.random.default_rng(0).normal(size=(2, 500))
    assert quick(before, after + 0.5).status == "drift"


def test_pandas_bins_and_periods_are_read(windows):
    reference, current = (w.select("age").to_pandas() for w in windows)
    reference, current = (
        pd.DataFrame({"band": pd.cut(age, [0, 40, 99]), "day": pd.Period(day, "D")})
        for age, day in ((reference.age, "2024-01-01"), (current.age + 15, "2024-01-02"))
    )
    result = quick(reference, current)
    assert result.findings[0].sentence.startswith("`band`: level (40, 99] from")
    assert result.time_column == "day"
    assert reference.band.dtype == "category"
