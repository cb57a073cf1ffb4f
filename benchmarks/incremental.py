"""What a monitor's first and second daily `tidegauge run` cost, beside another version's.

python -m benchmarks.incremental CASE --data DIR --folder SCRATCH [--beside CHECKOUT]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.matrix.tables import DAYS, START, Tables
from benchmarks.trials import print_table


class Case(NamedTuple):
    """``days`` exist at the first run, and one more arrives before each later run."""

    days: int
    rows: int
    columns: int
    articles: int = 0  # How many news articles make up each cell of a column of free text.
    last_rows: int | None = None


CASES = {
    "million": Case(45, 1_000_000, 30),
    "twenty-million": Case(45, 100_000, 30, last_rows=20_000_000),
    "45-days": Case(45, 500, 10),
    "ten-years": Case(3650, 500, 10),
    "short-text": Case(45, 240, 5, articles=1),
    "long-text": Case(45, 240, 5, articles=4),
}
_ROWS_A_FILE = 1_000_000


@cache
def public_rows(data: Path, columns: int) -> pl.DataFrame:
    """Public columns side by side, as in the speed matrix, with times in one day."""
    return next(Tables(data, DAYS * _ROWS_A_FILE, columns - 1, "mixed", seed=7).days(0, 1))


def write_day(case: Case, number: int, data: Path, folder: Path) -> None:
    rows = case.last_rows if case.last_rows and number >= case.days else case.rows
    pool, rng = public_rows(data, case.columns), np.random.default_rng(number)
    size = min(rows, _ROWS_A_FILE)
    folder.mkdir(parents=True)
    for part in range(rows // size):
        frame = pool[rng.integers(len(pool), size=size)].with_columns(
            c0=rng.normal(size=size),
            at=pool["at"][rng.integers(len(pool), size=size)].sort() + timedelta(days=number),
        )
        if case.articles:
            texts = pl.read_parquet(data / "ag_news.parquet")["text"]
            drawn = (texts[rng.integers(len(texts), size=size)] for _ in range(case.articles))
            serial = pl.int_range(size) + number * size  # No two texts are equal.
            frame = frame.with_columns(c1=pl.concat_str(serial, *map(pl.lit, drawn), separator=" "))
        frame.write_parquet(folder / f"part-{part}.parquet", compression="snappy")


def run(config: Path, days: int, checkout: Path, home: Path) -> list[object]:
    """One run in a new process. Its memory is the peak of the largest process that it had."""
    as_of = (START + timedelta(days=days)).isoformat()
    command = [sys.executable, "-m", "tidegauge", "run", config, "--as-of", as_of, "--json"]
    env = os.environ | {"TIDEGAUGE_HOME": str(home), "PYTHONPATH": str(checkout)}
    began = time.perf_counter()
    with subprocess.Popen(command, env=env, cwd=checkout, stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return [
        f"{time.perf_counter() - began:.1f}",
        f"{usage.ru_utime + usage.ru_stime:.1f}",
        f"{usage.ru_maxrss * 1024 / 1e9:.2f}",
        result["status"],
    ]


def runs(name: str, options: argparse.Namespace) -> Iterator[list[object]]:
    case, folder = CASES[name], (options.folder / name).absolute()
    lake, spare = folder / "lake", folder / "spare"
    names = [f"date={START + timedelta(days=k):%F}" for k in range(case.days + options.runs - 1)]
    spare.mkdir(parents=True, exist_ok=True)
    for number, day in enumerate(names):
        if not (lake / day).exists() and not (spare / day).exists():
            write_day(case, number, options.data, lake / day)
    for day in {path.name for path in lake.iterdir()} - set(names[: case.days]):
        (lake / day).rename(spare / day)
    config = {"name": name, "source": {"path": str(lake)}, "time_column": "at"}
    config |= {"columns": {"text": ["c1"]}} if case.articles else {}
    (folder / "config.yaml").write_text(json.dumps(config))
    shutil.rmtree(folder / "homes", ignore_errors=True)
    path, own, last = folder / "config.yaml", Path(__file__).parents[1], len(names)
    for days in range(case.days, last + 1):
        if days > case.days:
            (spare / names[days - 1]).rename(lake / names[days - 1])
        yield [name, "this", days - case.days + 1, *run(path, days, own, folder / "homes" / "this")]
    if options.beside:
        run(path, 0, options.beside, folder / "homes" / "beside")  # It only creates the stores.
        measured = run(path, last, options.beside, folder / "homes" / "beside")
        yield [name, "beside", options.runs, *measured]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--folder", type=Path, required=True, help="the tables are kept here")
    parser.add_argument("--beside", type=Path, help="another checkout, for the last run")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print_table(
        ["Case", "Version", "Run", "Seconds", "CPU seconds", "Peak GB", "Status"],
        (row for name in options.cases for row in runs(name, options)),
    )


if __name__ == "__main__":
    main()
