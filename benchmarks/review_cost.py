"""What the report and logging add to a check, against a running MLflow server."""

import argparse
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import polars as pl

from tests.servers import mlflow_running
from tidegauge import pipeline, report, tracking
from tidegauge.check_state import CheckState
from tidegauge.config.monitor import Monitor
from tidegauge.monitor.store import lock
from tidegauge.reading import read_tables
from tidegauge.windows import DAY

AS_OF = datetime(2024, 3, 2, tzinfo=UTC)


def drifted_check(monitor: Monitor, rows: int, columns: int) -> CheckState:
    """Windows of ``rows`` each. A fifth of the columns are categories; six numbers shift."""
    rng, bounds = np.random.default_rng(0), monitor.bounds(AS_OF)
    frames = []
    for window, shift in ((bounds.reference, 0), (bounds.current, 0.5)):
        days = pl.datetime_range(window.start, window.end - DAY, eager=True)
        table = {"at": days.gather(rng.integers(len(days), size=rows))}
        for k in range(columns // 5):
            table[f"category_{k}"] = pl.Series(rng.zipf(1.5, rows) % 200).cast(pl.String)
        for k in range(columns - columns // 5):
            table[f"number_{k}"] = rng.normal(shift * (k < 6), size=rows)
        frames.append(pl.DataFrame(table))
    return pipeline.check(read_tables(*frames, monitor.settings, seed=0, periods=bounds.periods))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="in each window")
    parser.add_argument("--columns", type=int, default=30)
    parser.add_argument("--trials", type=int, default=5)
    given = parser.parse_args()
    times: dict[str, list[float]] = defaultdict(list)

    def timed(step: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        start = time.perf_counter()
        outcome = step(*arguments, **options)
        times[step.__name__].append(time.perf_counter() - start)
        return outcome

    with TemporaryDirectory() as temporary, mlflow_running(Path(temporary)) as url:
        # A server opens its store on the first request; one in service has long done so.
        httpx.get(f"{url}/api/2.0/mlflow/experiments/get?experiment_id=0", timeout=120)
        keys = {"name": "cost", "source": {"path": "unused.csv"}, "time_column": "at"}
        monitor = Monitor.parse(keys | {"tracking": {"uri": url}})
        state = drifted_check(monitor, given.rows, given.columns)
        for check_id in map(str, range(1 + given.trials)):
            folder = Path(temporary, check_id)
            timed(tracking.open_run, state.result, monitor, check_id=check_id, lock=lock)
            page = timed(report.render, state)
            timed(tracking.save, state, monitor, folder, check_id=check_id, report=page)
            timed(tracking.upload, folder, monitor, lock=lock)
        stored = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())

    times["total"] = np.sum(list(times.values()), axis=0).tolist()
    print(f"| Step | First in a process, s | Median of the next {given.trials}, s |\n|---|---|---|")
    for name, (first, *later) in times.items():
        print(f"| {name} | {first:.2f} | {statistics.median(later):.2f} |")
    print(f"\nReport {len(page.encode()) / 1000:.0f} kB; all files {stored / 1000:.0f} kB.")


if __name__ == "__main__":
    main()
