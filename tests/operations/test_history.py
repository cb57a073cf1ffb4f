"""The verdict from history, through the flow and the store."""

import numpy as np
import polars as pl
import pytest

from tests.operations.sites import command, day, flow_runs, sql, table, usually_on
from tidegauge.backtest import backtest
from tidegauge.config.load import load_monitor
from tidegauge.windows import DAY

TIME = pl.col("ordered_at")


@pytest.mark.slow
@usually_on("postgresql")
def test_daily_runs_give_a_backtests_verdicts_from_profiles_that_outlive_their_rows(site):
    expected = backtest(load_monitor(site.config), day(0), day(3), trials=0).checks
    results = [site.check(number).result for number in range(4)]
    assert [(r.pvalue, r.findings) for r in results] == [(c.pvalue, c.findings) for c in expected]
    assert sql("SELECT count(profile) FROM tidegauge_profiles") == [(39,)]
    table().filter(TIME.ge(day(-20))).write_parquet(site.data)
    assert site.check(4).result.history.periods == 39


@usually_on("sqlite")
def test_a_marked_day_tells_nobody(site, capsys):
    mark = ["mark", site.config, "--from", day(0).date(), "--to", day(1).date(), "--as"]
    assert command(*mark, "expected") == 0
    assert "2025-04-01 raises no drift alert" in capsys.readouterr().out
    assert command("run", site.config, "--as-of", day(1).date()) == 0
    assert site.webhook.news == []
    assert command(*mark, "ordinary") == 0
    assert command("run", site.config, "--as-of", day(1).date()) == 1
    assert site.webhook.news == [("opened", "drift")]


@usually_on("sqlite")
def test_a_broken_pipeline_retrains_only_once_it_is_accepted(site, prefect, trainer):
    metres = pl.col("distance_km") * pl.when(TIME.ge(day(0))).then(1000).otherwise(1)
    table(lasting=0).with_columns(metres).write_parquet(site.data)
    site.configure(retrain={"deployment": trainer[0], "after": 1})
    assert site.check(1).result.findings[0].kind == "unit"
    assert "broken pipeline" in site.webhook.received[0]["text"]
    assert flow_runs(prefect, trainer[1]) == []
    command("accept", site.config)
    assert [site.check(number).result.status for number in (2, 3)] == ["no_drift"] * 2
    assert len(flow_runs(prefect, trainer[1])) == 1
    assert site.webhook.news == [("opened", "drift")]


@usually_on("sqlite")
def test_a_fault_that_only_a_joint_detector_can_see_raises_the_alert(site):
    """The sign of c follows from those of a and b, until the last day. No pair is tied."""
    rng, days = np.random.default_rng(0), np.repeat(np.arange(-36, 1), 600)
    a, b, c = rng.normal(size=(3, len(days))) + rng.normal(0, 0.05, (3, 37))[:, days]
    c = np.where(days < 0, np.abs(c) * np.sign(a * b), c)
    times = [day(int(number)) + DAY * rng.random() for number in days]
    pl.DataFrame({"ordered_at": times, "a": a, "b": b, "c": c}).write_parquet(site.data)
    assert site.check(1).result.status == "no_drift"
    site.configure(detectors=None)
    assert [site.check(number).result.status for number in (0, 1)] == ["no_drift", "drift"]
    assert site.webhook.news == [("opened", "drift")]
