"""The seconds that ``performance`` adds to a check of 100,000 rows x 30 columns.

    python -m benchmarks.model_cost [--rows 100000] [--days 32] [--repeats 3]

One column has drifted, so that the findings are weighed too. The monitor reads daily files, has a
training file as its reference, and joins labels that are a day late from files of their own.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from scipy.special import expit

import tidegauge
from tidegauge import pipeline, reading
from tidegauge.config.monitor import Monitor
from tidegauge.windows import DAY

START = datetime(2025, 1, 1, tzinfo=UTC)
COLUMNS = {"prediction": "score", "key": "id"}


def day(number: int, rows: int, shift: float = 0) -> pl.DataFrame:
    rng = np.random.default_rng(number + 1)
    features = rng.standard_normal((rows, 30), np.float32)
    features[:, 0] += shift
    score = expit(features[:, :8].sum(axis=1))
    return pl.DataFrame(features).with_columns(
        id=np.arange(rows) + number * rows, score=score, y=rng.random(rows) < score
    )


def comparisons(rows: int) -> list[Callable[[], object]]:
    before, after = day(0, rows), day(1, rows, 1)
    return [
        lambda: tidegauge.compare(before.drop("y"), after.drop("y"), columns=COLUMNS),
        lambda: tidegauge.compare(before, after, columns=COLUMNS | {"target": "y"}, performance={}),
    ]


def daily_checks(folder: Path, rows: int, days: int) -> list[Callable[[], object]]:
    day(-1, rows).drop("id").write_parquet(folder / "train.parquet")
    for number in range(days):
        seconds = pl.duration(seconds=pl.int_range(rows) * 86_400 // rows)
        table = day(number, rows, number == days - 1).with_columns(
            at=START + number * DAY + seconds
        )
        table.drop("y").write_parquet(folder / f"rows/{number}.parquet", mkdir=True)
        if number < days - 1:
            table["id", "y"].write_parquet(folder / f"labels/{number}.parquet", mkdir=True)
    config = {"name": "cost", "source": {"path": "rows"}, "time_column": "at"}
    config |= {"reference": {"path": "train.parquet"}, "columns": COLUMNS | {"ignore": "y"}}
    watching = {"columns": COLUMNS | {"target": "y"}}
    watching["performance"] = {"labels": {"path": "labels"}, "label_delay": "1d"}

    def after_the_first(monitor: Monitor) -> Callable[[], object]:
        bounds = monitor.bounds(START + days * DAY)
        first = reading.pull(monitor, bounds, seed=0, past=reading.Past())
        past = reading.Past(profiles=reading.Past().news_in(first.timeline))
        return lambda: pipeline.check(
            reading.pull(monitor, bounds, seed=0, schema=first.schema, past=past)
        )

    return [
        after_the_first(Monitor.parse(each, folder=folder)) for each in (config, config | watching)
    ]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--days", type=int, default=32)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    with TemporaryDirectory() as folder:
        cases = {
            "compare": comparisons(given.rows),
            "daily check": daily_checks(Path(folder), given.rows, given.days),
        }
        for name, (plain, watched) in cases.items():
            plain()
            first = seconds(watched)
            pairs = [(seconds(plain), seconds(watched)) for _ in range(given.repeats)]
            without, with_model = map(statistics.median, zip(*pairs, strict=True))
            print(
                f"{name}: {without:.2f} s, and {with_model:.2f} s with it ({first:.2f} s at first)"
            )


if __name__ == "__main__":
    main()
