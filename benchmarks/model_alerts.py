"""What a model's owner is told on real tables in their real order, with labels one window late.

    python -m benchmarks.model_alerts --data DIR [--tables flights bikes] [--verbose]

Each table is replayed as it is, and again with half of its labels shuffled in its last windows.
"""

import argparse
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks import performance_tables as tables
from tidegauge.backtest import backtest
from tidegauge.config.monitor import Monitor
from tidegauge.results import PastCheck
from tidegauge.windows import DAY

START = datetime(2025, 1, 1, tzinfo=UTC)
MOST_WINDOWS, PLANTED = 60, 5


def replay(rows: pl.DataFrame, first: int, last: int) -> list[PastCheck]:
    """Check those windows, each dated as one day, against the windows before number 0."""
    place = pl.int_range(pl.len()).over("window") / pl.len().over("window")
    seconds = ((pl.col("window") + place) * DAY.total_seconds()).cast(pl.Int64)
    rows = rows.with_columns(at=pl.lit(START) + pl.duration(seconds=seconds))
    config = {
        "name": "model",
        "source": {"path": "rows.parquet"},
        "reference": {"path": "reference.parquet"},
        "time_column": "at",
        "detectors": ["scan"],
        "columns": {"prediction": "predicted", "target": "actual"},
        "performance": {"label_delay": "1d"} | ({"score": "score"} if "score" in rows else {}),
        "retrain": {"deployment": "train/production"},
    }
    with TemporaryDirectory() as folder:
        rows.drop("window").write_parquet(Path(folder, "rows.parquet"))
        rows.filter(pl.col("window") < 0).drop("window").write_parquet(
            Path(folder, "reference.parquet")
        )
        monitor = Monitor.parse(config, folder=folder)
        ends = START + (first + 1) * DAY, START + (last + 1) * DAY
        return backtest(monitor, *ends, trials=0, spread=map).checks


def is_worse(check: PastCheck) -> bool:
    return bool(check.model and check.model.state == "worse")


def is_borne_out(check: PastCheck, before: PastCheck) -> bool:
    """Whether the labels of that window or the one before came out worse than the reference's."""
    assert check.model
    name = check.model.metric
    sign = 1 if name == "mae" else -1
    figures = (each.performance[name] for each in (check, before))
    return any(m.realized is not None and sign * (m.realized - m.reference) > 0 for m in figures)


def measure(rows: pl.DataFrame, verbose: bool) -> dict[str, object]:
    last = min(rows["window"].max(), MOST_WINDOWS - 1)
    checks = replay(rows, 0, last)
    pairs = list(zip(checks[1:], checks, strict=False))
    for check in checks if verbose else []:
        print(check.as_of.date(), check.alert or "", "retrain" * check.retrain, check.summary[:210])
    late = pl.col("window") >= (first := PLANTED)
    shuffled = pl.col("actual").shuffle(0).over("window")
    broken = rows.with_columns(
        pl.when(late, pl.int_range(pl.len()) % 2 == 0)
        .then(shuffled)
        .otherwise("actual")
        .alias("actual")
    )
    planted = replay(broken, first, first + PLANTED - 1)
    return {
        "windows": len(checks),
        "worse": sum(map(is_worse, checks)),
        "borne out": sum(is_worse(now) and is_borne_out(now, before) for now, before in pairs),
        "losses told": sum(is_worse(c) and c.alert in ("opened", "worse") for c in checks),
        "retrainings": sum(check.retrain for check in checks),
        "planted: told after": next((k for k, c in enumerate(planted) if is_worse(c)), None),
        "planted: retrainings": sum(check.retrain for check in planted),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=[*tables.TUNED_ON, *tables.HELD_OUT])
    parser.add_argument("--verbose", action="store_true")
    given = parser.parse_args()
    for name in given.tables:
        table = getattr(tables, name)(given.data)
        for target in ("label", "value"):
            print(name, target, measure(tables.scored(table, target), given.verbose), flush=True)


if __name__ == "__main__":
    main()
