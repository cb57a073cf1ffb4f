"""Time and peak memory of the default comparison.

python -m benchmarks.speed evidently --evidently PYTHON    # side by side, in one run
python -m benchmarks.speed sizes                           # rows x columns, through Python
python -m benchmarks.speed features                        # units, segments, detectors, report
python -m benchmarks.speed commands                        # whole processes
"""

import os
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from itertools import count
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

import tidegauge
from benchmarks import peers
from benchmarks.tables import mixed
from benchmarks.timing import options, seconds
from benchmarks.trials import print_table
from tests.servers import mlflow_running, prefect_running
from tidegauge.config.detectors import Detectors
from tidegauge.config.environment import NO_TELEMETRY

SIZES = [(rows, columns) for columns in (5, 100, 1000) for rows in (500, 100_000)]
SIZES += [(1000, 10), (100_000, 10), (1_000_000, 10), (10_000, 100), (1_000_000, 100)]
FILES = [(1000, 10, "csv"), (100_000, 30, "csv"), (100_000, 30, "parquet")]
MONITOR = """
name: speed
source: {path: t.parquet}
time_column: at
windows: {current: 28d, reference: 28d, gap: 0}
seed: ${SEED}
"""


def windows(rows: int, columns: int, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """With one column shifted, so that there is something to explain."""
    return mixed(rows, columns, seed), mixed(rows, columns, seed + 1).with_columns(
        pl.col("c0") + 0.3
    )


def against_evidently(arguments):
    pair = windows(100_000, 30, arguments.seed)
    tidegauge.compare(*pair)
    with peers.evidently(arguments.evidently) as evidently:
        theirs = min(evidently.report(*pair)["seconds"] for _ in range(arguments.trials))
    ours = seconds(partial(tidegauge.compare, *pair), arguments.trials)[0]
    print_table(
        ["tidegauge, s", "Evidently, s", "Ratio"],
        [[f"{x:.2f}" for x in (ours, theirs, theirs / ours)]],
    )


def measure(rows: int, columns: int, arguments) -> list[str]:
    def megabytes() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    compare = partial(tidegauge.compare, device=arguments.device)
    compare(*windows(3000, 5, 0))
    idle, pair = megabytes(), windows(rows, columns, arguments.seed)
    best = seconds(partial(compare, *pair), arguments.trials if rows * columns < 1e7 else 1)[0]
    return [f"{rows:,}", f"{columns:,}", f"{best:.2f}", f"{megabytes() - idle:,.0f}"]


def sizes(arguments):
    """Each in a new process, for a true peak."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = (
            pool.submit(measure, *size, arguments).result()
            for size in sorted(SIZES, key=lambda s: s[::-1])
        )
        print_table(["Rows a window", "Columns", "Seconds", "Peak MB, tables included"], rows)


def labelled_windows(seed: int) -> list[pl.DataFrame]:
    """100,000 x 30 in each of two runs of 28 days, with times and users."""
    rng, start = np.random.default_rng(seed), datetime(2025, 1, 1, tzinfo=UTC)
    return [
        frame.with_columns(
            at=start
            + pl.duration(hours=pl.Series(rng.integers(672, size=len(frame)) + 672 * side)),
            user=rng.integers(5000, size=len(frame)),
        )
        for side, frame in enumerate(windows(100_000, 30, seed))
    ]


def features(arguments):
    pair, labelled = windows(100_000, 30, arguments.seed), labelled_windows(arguments.seed)
    compare = partial(tidegauge.compare, device=arguments.device)
    quadratic = {"mmd", "mmd_fuse"}
    cases = {
        "rows as the unit": partial(compare, *pair),
        "28 days against 28": partial(compare, *labelled, time="at"),
        "5,000 users in both windows": partial(compare, *labelled, unit="user"),
        "6 segments": partial(compare, *pair, segments=["c1"]),
        "200 segments": partial(compare, *pair, segments=["c5"]),
        "the report": compare(*pair).to_html,
    } | {
        f"{name} alone": partial(compare, *pair, detectors=[name])
        for name in Detectors.model_fields
        if name not in quadratic
    }
    rows = ([name, f"{seconds(run, arguments.trials)[0]:.2f}"] for name, run in cases.items())
    print_table(["100,000 x 30 a window", "Seconds"], rows)


def commands(arguments):
    """Each a new process, with compiled code cached and the flow's servers already running."""
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder, lines = Path(name), {"--help": ["--help"]}
        for rows, columns, suffix in FILES:
            paths = [folder / f"{side}{rows}.{suffix}" for side in ("reference", "current")]
            for frame, path in zip(windows(rows, columns, arguments.seed), paths, strict=True):
                getattr(frame, f"write_{suffix}")(path)
            lines[f"compare, {rows:,} x {columns}, {suffix}"] = ["compare", *paths]
        pl.concat(labelled_windows(arguments.seed)).drop("user").write_parquet(folder / "t.parquet")
        (folder / "m.yaml").write_text(MONITOR)
        lines["run, 100,000 x 30, parquet"] = ["run", folder / "m.yaml", "--as-of", "2025-02-26"]
        environment = os.environ | NO_TELEMETRY | {"PREFECT_HOME": str(folder / "client")}
        environment["PREFECT_API_URL"] = stack.enter_context(prefect_running(folder))
        environment["MLFLOW_TRACKING_URI"] = stack.enter_context(mlflow_running(folder))
        seeds = count()

        def run(line):
            # A new seed and state, or a repeated check would find its work already logged.
            fresh = {"SEED": str(next(seeds)), "TIDEGAUGE_HOME": tempfile.mkdtemp(dir=folder)}
            command = [sys.executable, "-m", "tidegauge", *line]
            done = subprocess.run(
                command, env=environment | fresh, capture_output=True, check=False
            )
            assert done.returncode < 2, done.stderr

        rows = (
            [name, f"{seconds(partial(run, line), arguments.trials)[0]:.2f}"]
            for name, line in lines.items()
        )
        print_table(["tidegauge", "Seconds"], rows)


if __name__ == "__main__":
    tables = {
        "evidently": against_evidently,
        "sizes": sizes,
        "features": features,
        "commands": commands,
    }
    parser = options(__doc__, list(tables), trials=3)
    parser.add_argument("--evidently", type=Path, help="the Python of an environment that has it")
    arguments = parser.parse_args()
    tables[arguments.table](arguments)
