"""Days that are alike, and a training file without times, on generated tables.

python -m benchmarks.lasting_drift
"""

import argparse
from datetime import UTC, datetime, timedelta
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import tidegauge
from benchmarks.trials import print_table, rate
from tidegauge.backtest import backtest
from tidegauge.config.monitor import Monitor

START, DAY = datetime(2025, 1, 6, tzinfo=UTC), timedelta(days=1)
ROWS, COLUMNS, ONSET = 300, 6, 60


def days(count, rng, *, spread, rho):
    """Columns of unit variance, with an AR(1) effect of each day and one of each of 500 users."""
    effects = rng.normal(size=(count, COLUMNS))
    for k in range(1, count):
        effects[k] = rho * effects[k - 1] + (1 - rho**2) ** 0.5 * effects[k]
    day, users = np.repeat(np.arange(count), ROWS), rng.normal(0, 0.4, (500, COLUMNS))
    values = spread * effects[day] + users[rng.integers(500, size=len(day))]
    values += rng.normal(0, (1 - spread**2 - 0.4**2) ** 0.5, values.shape)
    times = pl.Series(list(START + (day + rng.random(len(day))) * DAY))
    return pl.DataFrame(values).with_columns(at=times)


def week_rejects(rng, spread):
    table = days(35, rng, spread=spread, rho=0.8)
    return tidegauge.compare(table[: 28 * ROWS], table[28 * ROWS :], rng=rng).status == "drift"


def against_training(rng, **effects):
    """Whether each of 20 ordinary days is drift, and whether a shift is told within ten days."""
    shift = (pl.col("at") >= START + ONSET * DAY) * float(rng.choice([-0.5, 0.5]))
    table = days(ONSET + 10, rng, **effects).with_columns(pl.col("column_0") + shift)
    with TemporaryDirectory() as folder:
        table.write_parquet(f"{folder}/rows.parquet")
        days(45, rng, **effects).drop("at").write_parquet(f"{folder}/training.parquet")
        sources = {"source": "rows", "reference": "training"}
        config = {key: {"path": f"{folder}/{name}.parquet"} for key, name in sources.items()}
        monitor = Monitor.parse(config | {"name": "lasting", "time_column": "at"})
        ends = START + (ONSET - 19) * DAY, START + (ONSET + 10) * DAY
        checks = backtest(monitor, *ends, trials=0).checks
    told = any(
        c.alert and c.findings and c.findings[0].columns == ("column_0",) for c in checks[20:]
    )
    return [check.status == "drift" for check in checks[:20]], told


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weeks", type=int, default=80)
    parser.add_argument("--monitors", type=int, default=10)
    parser.add_argument("--seed", type=int, default=2027)
    given = parser.parse_args()
    rng = np.random.default_rng(given.seed)
    print_table(
        ["Day effects, correlated at 0.8", "7 days against 28 reject"],
        ([s, rate(week_rejects(rng, s) for _ in range(given.weeks))] for s in (0.1, 0.5)),
    )

    def row(spread, rho):
        runs = [against_training(rng, spread=spread, rho=rho) for _ in range(given.monitors)]
        ordinary, told = zip(*runs, strict=True)
        return [spread, rho, f"{np.sum(ordinary)} of {np.size(ordinary)}", rate(told)]

    print_table(
        ["Day effects", "Their correlation", "Ordinary days that are drift", "Shift told"],
        (row(*case) for case in ((0.1, 0), (0.2, 0), (0.2, 0.5))),
    )
