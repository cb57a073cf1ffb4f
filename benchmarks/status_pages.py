"""How fast the status pages and ``tidegauge status`` answer on a large store.

    python -m benchmarks.status_pages --data DIR [--monitors 200] [--table hotel] [--postgresql]

A year of a real table is checked and stored as a monitor would, with a fault every 30 days. Its
rows in the store are then copied under other names.
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import polars as pl
from sqlalchemy import literal, select

from benchmarks.replay import TABLES, load
from benchmarks.stream_faults import TUNED_ON, with_faults
from tests.servers import postgres_running, running
from tidegauge import pipeline
from tidegauge.backtest.checks import Replay
from tidegauge.config.addresses import check_path
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.config.ports import free_port
from tidegauge.monitor import store
from tidegauge.monitor.recording import record_result
from tidegauge.monitor.reports import keep_report
from tidegauge.monitor.store import tables
from tidegauge.monitor.store.past import refresh_status, select_listing
from tidegauge.monitor.store.session import transaction
from tidegauge.windows import DAY

NAME, DAYS, TRIALS = "monitor-0", 365, 20


def check_a_year(table: pl.DataFrame, column: str, folder: Path) -> list[datetime]:
    last = table[column].max().replace(hour=0, minute=0, second=0, tzinfo=UTC)
    ends = [last - number * DAY for number in reversed(range(DAYS))]
    table, _ = with_faults(table, column, TUNED_ON, ends[30].date(), seed=0, every=30)
    table.write_parquet(folder / "rows.parquet")
    config = {"name": NAME, "source": {"path": "rows.parquet"}, "time_column": column}
    monitor = Monitor.parse(config | {"schedule": "1d", "detectors": ["scan"]}, folder=folder)
    for end, trial in zip(ends, Replay(monitor, ends, ()).in_order(), strict=True):
        check, state = Check(monitor, end, folder), pipeline.check(trial.samples)
        state = replace(state, result=state.result.model_copy(update={"monitor": NAME}))
        keep_report(check, state)
        record_result(check, state.result)
    store.remove_sent(NAME, set())
    return ends


def copy_monitor(name: str) -> None:
    with transaction(name, exclusive=True) as connection:
        for table in (tables.states, tables.checks, tables.windows, tables.ranges):
            own = [column for column in table.c if column.name not in ("id", "monitor")]
            rows = select(literal(name), *own).where(table.c.monitor == NAME)
            connection.execute(table.insert().from_select([table.c.monitor, *own], rows))
        refresh_status(connection, name, select_listing(connection, NAME))


def report(label: str, work: Callable[[int], object]) -> None:
    seconds = []
    for trial in range(TRIALS):
        start = time.perf_counter()
        work(trial)
        seconds.append(time.perf_counter() - start)
    print(
        f"{label}: first {seconds[0]:.2f} s, median {median(seconds):.2f}, worst {max(seconds):.2f}"
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--table", default="hotel", choices=TABLES)
    parser.add_argument("--monitors", type=int, default=200)
    parser.add_argument("--postgresql", action="store_true")
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        os.environ["TIDEGAUGE_HOME"] = str(folder)
        database = stack.enter_context(postgres_running("bench")) if given.postgresql else ""
        os.environ["TIDEGAUGE_DATABASE_URL"] = database
        table, column = load(given.data, given.table)
        ends = check_a_year(table, column, folder)
        for number in range(1, given.monitors):
            copy_monitor(f"monitor-{number}")

        command, port = [sys.executable, "-m", "tidegauge"], free_port()
        url, server = (
            f"http://127.0.0.1:{port}",
            [*command, "ui", "--no-mlflow", "--pages-port", port],
        )
        stack.enter_context(running(server, ready=f"{url}/health"))
        client = stack.enter_context(httpx.Client(base_url=url))
        paths = {
            "overview": lambda name: "",
            "monitor": lambda name: f"monitors/{name}",
            "column": lambda name: f"monitors/{name}/column?name={table.columns[0]}",
            "check": lambda name: check_path(name, ends[-100]),
            "metrics": lambda name: "metrics",
        }
        for label, path in paths.items():
            report(
                label,
                lambda k, path=path: client.get(
                    path(f"monitor-{k % given.monitors}")
                ).raise_for_status(),
            )
        for words in (["status"], ["status", "--json"]):
            line = [*command, *words]
            report(" ".join(words), lambda _, line=line: subprocess.check_output(line))


if __name__ == "__main__":
    main()
