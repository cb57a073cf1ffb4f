"""A generated shop's days in their real order, and what its monitor tells of them."""

from datetime import timedelta
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from tests.tables import START, days
from tidegauge.backtest import backtest
from tidegauge.config.monitor import Monitor

DAY = (pl.col("at") - START).dt.total_days()
ROW = pl.int_range(pl.len())


def shop(count=62, rows=300, seed=0):
    """Each day has its own level of amounts, and one customer in five is not known."""
    table = days(count, rows, seed).sort("at")
    customer = np.random.default_rng(seed).integers(10_000, 14_000, len(table))
    return table.with_columns(customer=pl.when(ROW % 5 > 0).then(pl.Series(customer)))


def changed(table, when, **columns):
    """The table with other values in the rows where ``when`` holds."""
    return table.with_columns(
        pl.when(when).then(value).otherwise(name).alias(name) for name, value in columns.items()
    )


def replay(table, first, last, *, marks=(), training=None, period=timedelta(1), **settings):
    """The checks of those periods, by their numbers. The scan alone is quick."""
    with TemporaryDirectory() as folder:
        table.write_parquet(path := f"{folder}/rows.parquet")
        config = {"name": "shop", "source": {"path": path}, "time_column": "at"}
        config |= {"detectors": ["scan"], "retrain": {"deployment": "train/shop"}}
        if training is not None:
            training.write_parquet(path := f"{folder}/training.parquet")
            config["reference"] = {"path": path}
        ends = (START + (number + 1) * period for number in (first, last))
        outcome = backtest(Monitor.parse(config | settings), *ends, trials=0, marks=marks)
    return {(check.start - START) // period: check for check in outcome.checks}


def alerts(checks):
    return {number: check.alert for number, check in checks.items() if check.alert}


def retrainings(checks):
    return [number for number, check in checks.items() if check.retrain]
