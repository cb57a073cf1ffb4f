"""Time and memory of `tidegauge run` on two 10-day windows of a 100-day Parquet set.

python -m benchmarks.large FOLDER    # writes about 12 GB there first, unless it is there already
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.trials import print_table

START, DAYS = datetime(2025, 1, 1, tzinfo=UTC), 100
CONFIG = """\
name: large
source: {{path: {path}}}
time_column: at
windows: {{current: 10d, reference: 10d}}
"""


def day(number: int, rows: int) -> pl.DataFrame:
    """A timestamp, 20 floats, 5 integers and 4 categories. One float moves in the last 10 days."""
    rng = np.random.default_rng(number)
    start = int((START + timedelta(days=number)).timestamp()) * 10**6
    columns = {"at": pl.Series(start + np.arange(rows) * (86_400 * 10**6 // rows))}
    columns |= {f"f{i}": pl.Series(rng.standard_normal(rows, np.float32)) for i in range(10)}
    columns |= {f"d{i}": pl.Series(rng.standard_exponential(rows)) for i in range(10)}
    columns |= {f"n{i}": pl.Series(rng.integers(10 ** (i + 1), size=rows)) for i in range(5)}
    for i, size in enumerate((3, 10, 100, 1000)):
        levels = pl.Series([f"level-{k}" for k in range(size)])
        columns[f"c{i}"] = levels.gather(rng.integers(size, size=rows))
    columns["f0"] += 0.05 * (number >= DAYS - 10)
    return pl.DataFrame(columns).with_columns(pl.col("at").cast(pl.Datetime("us", "UTC")))


def run(folder: Path, home: str) -> list[object]:
    """One run in a new process. Its memory is the peak of the largest process that it had."""
    config = Path(home, "large.yaml")
    config.write_text(CONFIG.format(path=json.dumps(str(folder.absolute()))))
    as_of = (START + timedelta(days=DAYS)).isoformat()
    command = [sys.executable, "-m", "tidegauge", "run", config, "--as-of", as_of, "--json"]
    began = time.perf_counter()
    env = os.environ | {"TIDEGAUGE_HOME": home}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        result = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    window = result["current"]
    return [
        f"{time.perf_counter() - began:.0f}",
        f"{usage.ru_utime + usage.ru_stime:.0f}",
        f"{usage.ru_maxrss * 1024 / 1e9:.1f}",
        f"{window['rows_seen']:,}",
        f"{window['rows_used']:,}",
        result["summary"],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows-a-day", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for number in range(DAYS):
        if not (file := options.folder / f"{number:03}.parquet").exists():
            day(number, options.rows_a_day).write_parquet(file, compression="snappy")
    with tempfile.TemporaryDirectory() as home:
        print_table(
            ["Seconds", "CPU seconds", "Peak GB", "Rows seen a window", "Rows used", "Result"],
            (run(options.folder, home) for _ in range(options.runs)),
        )


if __name__ == "__main__":
    main()
