"""What is permuted, and that false alarms hold whatever it is."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import tidegauge
from tests.tables import START, assert_holds_alpha, customers, days, quick, split, where


@pytest.mark.slow
@pytest.mark.parametrize("current", [1, 7])
@pytest.mark.parametrize("trials", [4, 15])
def test_days_that_differ_by_chance_do_not_alarm_but_would_as_rows(current, trials):
    pairs = [split(days(28 + current, 60, seed), 28) for seed in range(15)]
    results = [tidegauge.compare(*pair) for pair in pairs[:trials]]
    assert {result.unit for result in results} == {"period"}
    assert sum(result.status == "drift" for result in results) == 0
    assert sum(quick(*pair, unit="row").status == "drift" for pair in pairs) >= 8


def users(rng, ids, rows):
    """Each user has a level of their own, the same in every window."""
    user = np.repeat(ids, rng.poisson(rows, len(ids)) + 1)
    level = np.sin(user * 12.9898) * 2
    return pl.DataFrame({"user": user, "x": level + rng.normal(size=len(user)), "y": level > 0})


@pytest.mark.parametrize("shared", [False, True])
def test_entities_hold_the_false_alarm_rate_and_find_a_shift(shared):
    def windows(seed):
        rng = np.random.default_rng(seed)
        ids = rng.choice(10**6, 300, replace=False)
        return (
            (users(rng, ids, 20), users(rng, ids[:200], 2))
            if shared
            else (users(rng, ids[:200], 10), users(rng, ids[200:], 10))
        )

    assert_holds_alpha([quick(*windows(seed), unit="user") for seed in range(60)], most_alarms=7)
    reference, current = windows(0)
    result = tidegauge.compare(reference, current.with_columns(pl.col("x") + 1), unit="user")
    assert (result.unit, result.findings[0].columns) == ("user", ("x",))
    assert result.skipped == {"user": "the unit"}


def test_one_day_against_28_finds_a_fault():
    reference, current = split(days(29, 200, 0), 28)
    result = tidegauge.compare(reference, current.with_columns(pl.col("price") * 1.609))
    assert result.pvalue < result.detectors["scan"].pvalue == pytest.approx(1 / 29)
    assert [finding.columns for finding in result.findings] == [("price",)]
    assert (result.reference.units, result.current.units, result.period) == (28, 1, "1d")


def test_too_few_periods_are_insufficient_data_when_asked_for_and_rows_otherwise():
    pair = split(days(7, 50, 0), 6)
    result = quick(*pair, time="at")
    assert result.status == "insufficient_data"
    assert "6 reference and 1 current periods" in result.summary
    assert "shorten the period" in result.summary
    assert quick(*pair, time="at", period="6h").pvalue is not None
    assert quick(*pair).unit == "row"


def test_a_timestamp_is_not_adopted_when_the_windows_share_periods():
    frame = days(40, 50, 0)
    result = quick(frame[::2], frame[1::2])
    assert (result.unit, result.skipped) == ("row", {"at": "the time column"})
    assert quick(frame[::2], frame[1::2], time="at").current.units == 40


def test_local_days_stamped_in_utc_stay_whole():
    pair = (w.with_columns(pl.col("at") + timedelta(hours=5)) for w in split(days(29, 200, 0), 28))
    result = quick(*pair)
    assert (result.unit, result.reference.units, result.current.units) == ("period", 28, 1)


def test_rows_without_a_time_are_kept():
    reference, current = split(days(35, 50, 0), 28)
    result = quick(reference, where(current, 0.1, "at", None), time="at")
    assert (result.current.rows_used, result.current.units) == (350, 7)


def test_a_reference_without_the_time_column_is_compared_by_rows():
    current = customers(300, 2).with_columns(at=START)
    result = quick(customers(300, 1), current, time="at")
    assert (result.status, result.unit) == ("no_drift", "row")


def copied(frame, copies):
    return frame[np.repeat(np.arange(len(frame)), copies)]


@pytest.mark.parametrize("load", ["current twice", "both by a join"])
def test_copied_rows_count_once(load):
    def windows(seed):
        reference, current = customers(400, 2 * seed), customers(400, 2 * seed + 1)
        if load == "current twice":
            return reference, copied(current, 3)
        copies = np.random.default_rng(seed).poisson(3, (2, 400)) + 1
        return copied(reference, copies[0]), copied(current, copies[1])

    results = [quick(*windows(seed)) for seed in range(30)]
    assert_holds_alpha(results, most_alarms=4)
    assert all(result.current.units <= 410 < result.current.rows_used for result in results)
    reference, current = windows(0)
    [finding] = quick(reference, current.with_columns(pl.col("amount") * 2)).findings
    assert finding.columns == ("amount",)


def test_one_row_stuck_on_repeat_is_drift():
    current = customers(400, 1)
    result = quick(customers(400, 0), copied(current, [60] + [1] * 399))
    assert result.status == "drift"
    assert result.current.units == result.current.rows_used


def test_rows_that_are_equal_by_chance_stay_apart():
    reference, current = (customers(2000, seed).select("age", "country") for seed in (0, 1))
    result = quick(reference, where(current, 0.02, "country", "ES"))
    assert result.findings[0].kind == "new_level"
    assert result.current.units == result.current.rows_used


def test_a_changed_column_does_not_make_equal_rows_copies():
    catalogue = customers(300, 0).select("age", "price", "tax")
    reference, current = (catalogue.sample(3000, with_replacement=True, seed=k) for k in (0, 1))
    result = quick(reference, current.with_columns(pl.col("price") * 1.1))
    assert result.findings[0].columns == ("price",)
    assert result.current.units == result.current.rows_used
    labels = customers(5000, 0).select("country", "currency")
    assert quick(labels, labels.select(pl.all().str.to_lowercase())).pvalue == 0.001


def test_days_that_interleave_over_years_are_still_periods():
    table, odd = days(800, 2, 0), pl.col("at").dt.epoch("d") % 2 == 1
    assert quick(table.filter(odd), table.filter(~odd)).unit == "period"
