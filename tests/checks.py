"""Small real checks for the tests of the report and of tracking."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from tidegauge import pipeline, tracking
from tidegauge.backtest import backtest
from tidegauge.check_state import CheckState
from tidegauge.config.monitor import Monitor
from tidegauge.monitor import store
from tidegauge.reading.samples import read_samples
from tidegauge.report.monitor import Links, describe_monitor
from tidegauge.results import Backtest
from tidegauge.schema import Schema
from tidegauge.sources.frames import from_memory

AS_OF = datetime(2024, 3, 2, tzinfo=UTC)
SCRIPT = "<script>document.title='run'</script>"
IMAGE = '"><img src=x onerror="document.title=\'run\'">'
STYLE = "</style></svg>{{ 7 * 7 }} [link](x) `*a*"
PATTERN = "^a.*$"
FORMULA = "=rate (%), âge//.."

open_run = partial(tracking.open_run, lock=store.lock)
upload = partial(tracking.upload, lock=store.lock)


def monitor(**keys) -> Monitor:
    usual = {"name": "shop", "source": {"path": "x.csv"}, "time_column": "at"}
    return Monitor.parse(usual | {"windows": {"reference": "28d"}} | keys)


@cache
def table(*, drift: bool = True) -> pl.DataFrame:
    """31 days of rows under hostile names. With ``drift``, the last has four faults."""
    rng = np.random.default_rng(0)
    days = np.repeat(np.arange(31), 300)
    rows, last = len(days), (days == 30) & drift
    size = rng.normal(size=rows)
    first = AS_OF - timedelta(days=31)
    return pl.DataFrame(
        {
            "at": [first + timedelta(days=int(day), hours=12) for day in days],
            SCRIPT: rng.normal(size=rows) + 3 * last,
            IMAGE: np.where(
                last & (rng.random(rows) < 0.5), STYLE, rng.choice([SCRIPT, "b"], rows)
            ),
            FORMULA: pl.Series(np.where(rng.random(rows) < 0.02 + 0.4 * last, np.nan, size**2)),
            PATTERN: (base := rng.normal(size=rows)),
            STYLE: np.where(last, rng.normal(size=rows), 0.95 * base + 0.3 * rng.normal(size=rows)),
            "email": [f"person{i}@example.org" if i % 3 else "none" for i in range(rows)],
            "empty": pl.Series([None] * rows, dtype=pl.Float64),
        }
    )


def check(frame: pl.DataFrame, config: Monitor, as_of: datetime = AS_OF, *, drop=()) -> CheckState:
    """Check ``frame`` as a run would, after dropping some columns from the current window."""
    bounds = config.bounds(as_of)
    windows, tables = (bounds.reference, bounds.current), []
    for window, dropped in zip(windows, ((), drop), strict=True):
        rows = frame.filter(window.holds(pl.col(config.time_column)))
        tables.append(from_memory(rows, "rows", config.source).without(dropped))
    state = pipeline.check(
        read_samples(tables, windows, Schema(), config.settings, bounds.periods, 1)
    )
    return replace(state, result=state.result.model_copy(update={"monitor": config.name}))


def log(state: CheckState, config: Monitor, check_id: str = "x", report: str = "<p>âge</p>"):
    """Save a check and upload it, as a run would."""
    with TemporaryDirectory() as temporary:
        folder = Path(temporary, "check")
        tracking.save(state, config, folder, check_id=check_id, report=report)
        return upload(folder, config)


@cache
def drifted() -> CheckState:
    return check(table(), monitor())


@cache
def quiet() -> CheckState:
    return check(table(drift=False), monitor())


@cache
def invalid() -> CheckState:
    return check(table(), monitor(), drop=[SCRIPT])


def partly_invalid() -> CheckState:
    """One column broke a rule, one is new, and the others were tested."""
    update = dict.fromkeys(["pvalue", "severity"]) | {
        "status": "invalid_data",
        "problems": ["`weight` is missing; restore it, or list it under columns.ignore"],
        "schema_changes": [f"`{SCRIPT}` is new"],
    }
    return replace(drifted(), result=drifted().result.model_copy(update=update))


@cache
def replayed() -> Backtest:
    """A quiet day, a drifted one, and one without rows."""
    with TemporaryDirectory() as folder:
        table().write_parquet(path := f"{folder}/rows.parquet")
        config = monitor(source={"path": path}, seed=1)
        return backtest(config, AS_OF - timedelta(1), AS_OF + timedelta(1), trials=0)


def described(backtest: Backtest) -> dict:
    """The variables of its page."""
    links = Links(check=lambda _: "", column=lambda _: "")
    return describe_monitor(backtest.checks, backtest.timezone, links, [])
