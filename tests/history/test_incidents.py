"""What the person on call is told over weeks: quiet days, lasting faults and marked days."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.history.monitors import DAY, ROW, alerts, changed, replay, retrainings, shop
from tests.sources.tables import monitor
from tests.tables import START, customers, quick, split
from tidegauge import pipeline
from tidegauge.history import Mark
from tidegauge.reading import Past, pull

PRICE, AGE, WEEKDAY = pl.col("price"), pl.col("age"), pl.col("at").dt.weekday()
FEW = ["at", "age", "amount", "country", "price"]
SHOP = shop(110, 150).select(FEW)


def day(number):
    return START + timedelta(number)


def test_closed_saturdays_and_quiet_sundays_are_learned_and_a_closed_tuesday_is_told():
    table = SHOP.filter(WEEKDAY != 6, (WEEKDAY != 7) | (ROW % 15 == 0), DAY != 57)
    assert alerts(replay(table, 44, 58)) == {57: "opened", 58: "recovered"}


@pytest.mark.slow
def test_prices_in_cents_for_seven_weeks_are_one_incident_that_never_retrains():
    checks = replay(changed(SHOP, DAY.is_between(55, 103), price=PRICE * 100), 54, 106)
    told = {number: kind for number, kind in alerts(checks).items() if kind != "reminder"}
    assert told == {55: "opened", 104: "recovered"}
    assert {checks[number].findings[0].kind for number in range(55, 104)} == {"unit"}
    assert retrainings(checks) == []


@pytest.mark.slow
def test_prices_in_cents_for_a_month_are_one_incident_that_never_retrains():
    checks = replay(changed(SHOP, DAY.is_between(30, 59), price=PRICE * 100), 29, 61, cooldown="9w")
    assert (alerts(checks), retrainings(checks)) == ({30: "opened", 60: "recovered"}, [])


def test_a_second_fault_is_told_during_the_first_and_right_after_it():
    table = changed(SHOP, DAY.is_between(55, 59), price=PRICE * 100)
    table = changed(changed(table, DAY == 57, age=None), DAY == 61, price=PRICE * 100)
    checks = replay(table, 55, 61)
    assert alerts(checks) == {55: "opened", 57: "worse", 60: "recovered", 61: "opened"}
    assert [finding.columns for finding in checks[57].findings] == [("age",), ("price",)]


@pytest.mark.parametrize("onset", [10, 30])
def test_a_fault_in_a_young_monitor_never_becomes_its_history(onset):
    checks = replay(changed(SHOP, DAY.ge(onset), price=PRICE * 100), onset - 1, onset + 6)
    assert (alerts(checks), retrainings(checks)) == ({onset: "opened"}, [])


def test_faults_in_the_first_days_and_a_stray_old_row_do_not_blind_it():
    table = changed(SHOP, DAY.is_in([5, 6, 7, 40]) & (ROW % 3 == 0), age=None)
    table = pl.concat([table.head(1).with_columns(at=day(-100)), table])
    checks = replay(table, 33, 41)
    assert alerts(checks) == {40: "opened", 41: "recovered"}
    assert checks[40].findings[0].broken_pipeline


def test_a_weekday_that_is_newly_closed_is_told_twice():
    table = SHOP.filter((WEEKDAY != 6) | (DAY < 70))
    told = [replay(table, number, number)[number].alert for number in (75, 82, 89, 96)]
    assert told == ["opened", "opened", None, None]


def test_an_hourly_monitor_learns_nights_and_weekends_across_a_clock_change():
    rng, first = np.random.default_rng(0), day(35)  # The clocks go forward on day 76.
    times = pl.Series(list(first + rng.random(150_000) * timedelta(49))).dt.convert_time_zone(
        "Europe/Oslo"
    )
    table = pl.DataFrame({"at": times, "age": rng.integers(18, 80, len(times))})
    table = table.filter(pl.col("at").dt.hour().is_between(6, 21), (WEEKDAY < 6) | (ROW % 3 == 0))
    windows, hour = (
        {"current": "1h", "reference": "2d", "timezone": "Europe/Oslo"},
        timedelta(hours=1),
    )
    for start in (78 * 24 + 19, 82 * 24 + 3):  # A Tuesday's closing and a Saturday's opening.
        assert alerts(replay(table, start, start + 3, period=hour, windows=windows)) == {}


def test_invalid_data_that_lasts_is_never_said_to_have_recovered():
    table = changed(SHOP.with_columns(order_id=ROW), DAY >= 45, order_id=0)
    checks = replay(table, 45, 56)
    assert {check.status for check in checks.values()} == {"invalid_data"}


def test_a_fault_that_is_marked_while_it_lasts_is_told_once():
    table = changed(SHOP, DAY.is_between(60, 63), price=PRICE * 100)
    checks = replay(table, 60, 64, marks=[Mark(day(60), day(64), "faulty")])
    assert alerts(checks) == {60: "opened", 64: "recovered"}


@pytest.mark.parametrize("number", [62, 70, 85])
def test_accepted_data_stays_normal(tmp_path, number):
    changed(SHOP, DAY >= 60, price=PRICE * 100).write_parquet(path := tmp_path / "rows.parquet")
    config = monitor(path, detectors=["scan"], windows={})
    samples = pull(config, config.bounds(day(number + 1)), seed=0, past=Past(accepted=day(60)))
    assert pipeline.check(samples).result.status == "no_drift"


def test_a_changed_world_retrains_once():
    older = pl.when(ROW % 3 > 0).then(AGE // 2 + 40).otherwise(AGE)
    checks = replay(changed(SHOP, DAY >= 55, age=older), 54, 64)
    assert not any(finding.broken_pipeline for c in checks.values() for finding in c.findings)
    assert len(retrainings(checks)) == 1
    assert "recovered" not in alerts(checks).values()


def test_a_change_too_small_for_one_day_adds_up():
    rng = np.random.default_rng(0)
    level = rng.normal(0, 0.1, 110)[SHOP.select(DAY).to_series()]
    table = SHOP.with_columns(score=level + rng.normal(size=len(SHOP)))
    checks = replay(changed(table, DAY >= 95, score=pl.col("score") + 0.55), 94, 104)
    first = min(alerts(checks))
    assert first > 95
    assert checks[first].findings[0].columns == ("score",)


def test_the_calendar_and_marks_excuse_a_day():
    table = changed(SHOP, DAY == 74, price=PRICE * 3)  # Good Friday, 2024.
    assert alerts(replay(table, 74, 74)) == {74: "opened"}
    for calendar in ({"holidays": "GB"}, {"closed": "Friday"}, {"expected": "2024-03-29"}):
        assert alerts(replay(table, 74, 74, calendar=calendar)) == {}
    expected, faulty, ordinary = (
        Mark(day(74), day(75), label) for label in ("expected", "faulty", "ordinary")
    )
    assert alerts(replay(table, 74, 74, marks=[expected])) == {}
    assert alerts(replay(table, 74, 74, marks=[faulty])) == {74: "opened"}
    assert alerts(replay(table, 74, 74, marks=[expected, ordinary])) == {74: "opened"}


def test_marked_days_leave_the_history_and_the_reference(tmp_path):
    SHOP.write_parquet(path := tmp_path / "rows.parquet")
    config = monitor(path, detectors=["scan"], windows={})
    past = Past(marks=(Mark(day(20), day(25), "faulty"),))
    result = pipeline.check(pull(config, config.bounds(day(51)), seed=0, past=past)).result
    assert (result.history.periods, result.reference.units) == (50 - 5, 42 - 5)


def test_corrected_rows_replace_a_profile_and_dropped_rows_do_not(tmp_path):
    config, past = monitor(path := tmp_path / "rows.parquet", windows={}), Past()

    def news(table, number):
        table.write_parquet(path)
        found = past.news_in(pull(config, config.bounds(day(number)), seed=0, past=past).timeline)
        past.profiles.update(found)
        return sorted((start - START).days for start, profile in found.items() if profile)

    assert news(SHOP, 51) == list(range(51))
    assert news(SHOP, 52) == [51]
    corrected = changed(SHOP, DAY == 30, price=PRICE + 1).filter((DAY != 40) | (ROW % 9 > 0))
    assert news(corrected.filter(DAY >= 20), 53) == [30, 40, 52]
    assert past.profiles[day(15)].rows == 150


def production(seed, shift=0.0):
    """Days with their own levels, from users who come back, with a shift from day 70."""
    rng = np.random.default_rng(seed)
    day, user = np.repeat(np.arange(80), 200), rng.integers(400, size=80 * 200)
    levels = rng.normal(0, 0.2, (80, 3))[day] + rng.normal(0, 0.5, (400, 3))[user]
    values = levels + rng.normal(size=levels.shape) * 0.85 + np.outer(day >= 70, [shift, 0, 0])
    times = pl.Series(
        [START + timedelta(d + u) for d, u in zip(day, rng.random(len(day)), strict=True)]
    )
    return pl.DataFrame(values, ["a", "b", "c"]).with_columns(at=times)


def training(odd_day=False):
    rows = production(99).filter(DAY < 30)
    return changed(rows, (DAY == 9) & odd_day, a=pl.col("a") + 50).drop("at")


@pytest.mark.slow
def test_against_a_training_file_ordinary_days_are_not_drift():
    checks = replay(production(1), 20, 79, training=training())
    assert sum(check.status == "drift" for check in checks.values()) <= 3


@pytest.mark.parametrize("odd_day", [False, True])
def test_against_a_training_file_half_a_standard_deviation_is_told_within_ten_days(odd_day):
    checks = replay(production(2, shift=0.5), 69, 79, training=training(odd_day))
    first = min(alerts(checks))
    assert first >= 70
    assert checks[first].findings[0].columns == ("a",)


@pytest.mark.parametrize(
    "change",
    [pl.col("b") + 1, pl.col("b") * 3, pl.col("d").shuffle(0)],
    ids=["mean", "spread", "tie"],
)
def test_data_that_never_matched_its_training_file_is_drift_on_the_first_check(change):
    tables = [
        each.with_columns(d=pl.col("a") + pl.col("c") / 5) for each in (production(3), training())
    ]
    check = replay(tables[0].with_columns(change), 50, 50, training=tables[1])[50]
    assert change.meta.output_name() in check.findings[0].columns


@pytest.mark.slow
def test_neighbouring_days_that_are_alike_are_not_drift():
    """At a true rate of 30%, three times the stated limit, this would fail 99 times in 100."""
    rejected = 0
    for seed in range(60):
        rng, table = np.random.default_rng(seed), customers(35 * 60, seed).select("age")
        effects = rng.normal(size=(35, 3))
        for k in range(1, 35):
            effects[k] = 0.8 * effects[k - 1] + 0.6 * effects[k]
        values = np.repeat(0.5 * effects, 60, axis=0) + rng.normal(size=(len(table), 3))
        table = table.hstack(pl.DataFrame(values)).with_columns(
            at=START + ROW * timedelta(minutes=24)
        )
        rejected += quick(*split(table, 28)).status == "drift"
    assert rejected <= 9
