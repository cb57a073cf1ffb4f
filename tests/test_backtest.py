"""Replaying a monitor over generated history, in which customers get older on day 40."""

import json
import subprocess
import sys
from datetime import timedelta

import polars as pl
import pytest

from tests.tables import START, days
from tidegauge import pipeline
from tidegauge.backtest import backtest
from tidegauge.backtest.cores import in_processes
from tidegauge.config.check import Check
from tidegauge.config.load import load_monitor
from tidegauge.config.schedule import scheduled_ends
from tidegauge.config.settings import Columns
from tidegauge.errors import InputError
from tidegauge.reading import Past, pull
from tidegauge.results import Backtest

FIRST, LAST = START + timedelta(days=37), START + timedelta(days=43)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backtest")
    jumped = pl.col("at") >= START + timedelta(days=40)
    table = days(45, 150, 0).with_columns(pl.col("age") + 25 * jumped)
    table.write_parquet(folder / "orders.parquet")
    (folder / "orders.yaml").write_text(
        "name: orders\nsource: {path: orders.parquet}\ntime_column: at\ndetectors: [scan]\n"
        "retrain: {deployment: train/orders}\n"
    )
    return folder / "orders.yaml"


@pytest.fixture(scope="module")
def outcome(config):
    return backtest(load_monitor(config), FIRST, LAST, trials=0, alerts_per_month=1)


def test_a_lasting_change_is_one_alert_and_one_retraining(outcome):
    assert [check.status for check in outcome.checks] == ["no_drift"] * 4 + ["drift"] * 3
    assert [(c.alert, c.retrain) for c in outcome.checks[4:]] == [
        ("opened", False),
        (None, True),
        (None, False),
    ]
    assert (outcome.alerts, outcome.retrainings) == (1, 1)
    assert outcome.checks[4].findings[0].columns == ("age",)


def test_one_alert_in_a_week_says_nothing_of_a_month(outcome):
    assert outcome.min_effect == 0


def test_each_check_has_the_numbers_of_a_live_one(config, outcome):
    monitor = load_monitor(config)
    bounds = monitor.bounds(FIRST)
    seed = monitor.seed_for(bounds)
    live = pipeline.check(pull(monitor, bounds, seed=seed, past=Past()))
    assert (outcome.checks[0].pvalue, outcome.checks[0].effect) == (
        live.result.pvalue,
        live.result.effect,
    )


def test_false_alarms_and_the_smallest_faults_are_measured(config):
    steady = Columns(ignore=["amount", "temperature"])
    monitor = load_monitor(config).model_copy(update={"columns": steady})
    outcome = backtest(monitor, FIRST, FIRST + timedelta(days=3), trials=5)
    assert (outcome.false_alarms, outcome.trials) == (0, 4)
    assert 0.1 <= outcome.smallest_shift <= 4
    assert 0.02 <= outcome.smallest_null_rate <= 0.3


@pytest.mark.parametrize(("years", "advised"), [(25, False), (0, True)])
def test_the_suggested_min_effect_keeps_to_the_budget_and_never_silences_major_drift(
    config, tmp_path, years, advised
):
    jumped, row = pl.col("at") >= START + timedelta(days=40), pl.int_range(pl.len())
    member = pl.col("member") | (jumped & (row % 4 == 0))
    table = days(45, 2000, 0).select("at", "member", pl.col("age") + years * jumped)
    table.with_columns(member=member).write_parquet(tmp_path / "orders.parquet")
    (tmp_path / "orders.yaml").write_text(config.read_text() + "cooldown: 1d\n")

    def replayed(min_effect):
        monitor = load_monitor(tmp_path / "orders.yaml")
        changes = {"min_effect": min_effect, "retrain": None}
        return backtest(monitor.model_copy(update=changes), FIRST, LAST, trials=0)

    daily = replayed(0)
    assert (daily.alerts, daily.retrainings, daily.min_effect is not None) == (3, 0, advised)
    if advised:
        assert replayed(daily.min_effect).alerts <= 1 < replayed(daily.min_effect - 0.01).alerts


@pytest.mark.parametrize(
    ("schedule", "ends"),
    [("0 6 * * *", range(37, 44)), ("0 6 * * 1-5", [37, 38, 39, 42, 43]), ("3d", [37, 40, 43])],
)
def test_the_checks_follow_the_schedule(config, schedule, ends):
    monitor = load_monitor(config).model_copy(update={"schedule": schedule})
    assert [(end - START).days for end in scheduled_ends(monitor, FIRST, LAST)] == list(ends)


def test_overlapping_windows_are_dated_as_their_alerts_and_held_to_the_users_rules(config):
    (path := config.with_name("weekly.yaml")).write_text(
        config.read_text() + "schedule: '@daily'\nwindows: {current: 7d, reference: 28d}\n"
        "validation: {expectations: {type: expect_column_values_to_be_between, column: age, "
        "max_value: 80}}\n"
    )
    first, last = START + timedelta(days=40), START + timedelta(days=41)
    outcome = backtest(load_monitor(path), first, last, trials=0)
    assert [check.status for check in outcome.checks] == ["no_drift", "invalid_data"]
    assert [check.label(outcome.timezone) for check in outcome.checks] == [
        Check.of(path, end, scheduled=end).label for end in (first, last)
    ]


@pytest.mark.slow
def test_several_processes_give_the_same_checks(config, outcome):
    shared = backtest(load_monitor(config), FIRST, LAST, trials=0, spread=in_processes(2))
    assert shared.checks == outcome.checks


def test_by_default_a_past_fault_in_the_reference_does_not_hide_the_next(config, tmp_path):
    day = (pl.col("at") - START).dt.total_days()
    faults = pl.col("price") * (1 + 4 * (day == 30)), pl.col("age") + 15 * (day == 45)
    days(46, 300, 1).with_columns(faults).write_parquet(tmp_path / "orders.parquet")
    (tmp_path / "orders.yaml").write_text(config.read_text())
    end = START + timedelta(days=46)
    monitor = load_monitor(tmp_path / "orders.yaml")
    [check] = backtest(monitor, end, end, trials=0).checks
    assert [finding.columns for finding in check.findings] == [("age",)]
    assert check.pvalue == pytest.approx(0.0128, abs=1e-4)
    # The faulty day has left the reference, so none of the other 41 outranks the current one.
    bounds = monitor.bounds(end)
    live = pipeline.check(pull(monitor, bounds, seed=monitor.seed_for(bounds), past=Past())).result
    assert (live.reference.units, live.detectors["scan"].pvalue) == (41, pytest.approx(1 / 42))


def test_times_the_wrong_way_round_are_refused(config):
    with pytest.raises(InputError, match="swap"):
        backtest(load_monitor(config), LAST, FIRST)


def test_the_command_prints_json_and_writes_a_page(config, outcome, tmp_path):
    times = ["--from", f"{FIRST:%F}", "--to", f"{LAST:%F}"]
    options = ["--trials", "0", "--json", "--report", tmp_path / "page.html"]
    line = [sys.executable, "-m", "tidegauge", "backtest", config, *times, *options]
    printed = subprocess.run(line, capture_output=True, check=True).stdout
    assert Backtest.model_validate(json.loads(printed)).checks == outcome.checks
    assert "<svg" in (tmp_path / "page.html").read_text(encoding="utf-8")
