"""One job through Python, the command line or the flow, each time in a new process."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import yaml

import tidegauge
from benchmarks.matrix.features import Feature
from benchmarks.matrix.stores import Stored
from benchmarks.matrix.tables import DAYS, END
from tests.servers import mlflow_running, prefect_running
from tidegauge.config.environment import NO_TELEMETRY

_CHECKS = 7
_FIRST = END - timedelta(days=_CHECKS - 1)


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.{2 if self.seconds < 1 else 1}f} s, {self.gigabytes:.1f} GB"


@contextmanager
def servers_running(folder: Path) -> Iterator[None]:
    """Prefect and MLflow, which every process started in the block then uses."""
    os.environ.update(NO_TELEMETRY, PREFECT_HOME=str(folder / "client"))
    with prefect_running(folder) as prefect, mlflow_running(folder) as mlflow:
        os.environ.update(PREFECT_API_URL=prefect, MLFLOW_TRACKING_URI=mlflow)
        yield


def python(feature: Feature, stored: Stored) -> Cost | None:
    """The call alone, after a small one that loads the libraries. Memory is the process's."""
    if not stored.paths:
        return None
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job")
        job.write_bytes(pickle.dumps((feature, stored, _config(feature, stored, folder))))
        whole = _process(["benchmarks.matrix.doors", job], folder, worst=0)
        return Cost(float(job.read_text()), whole.gigabytes)


def command(feature: Feature, stored: Stored) -> Cost | None:
    if not stored.paths or feature.store in ("polars", "pandas"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        if feature.job == "backtest":
            span = ["--from", _FIRST, "--to", END, "--trials", 0]
            return tidegauge_command("backtest", _config(feature, stored, folder), *span)
        settings = feature.settings | feature.settings.get("columns", {})
        flags = {"segments": "--segment", "detectors": "--detector", "text": "--text"}
        flags |= {"prediction": "--prediction", "target": "--target"}
        words = [w for key in flags for name in settings.get(key, ()) for w in (flags[key], name)]
        words += ["--unit", settings["unit"]] if "unit" in settings else []
        words += ["--report", Path(folder, "report.html")] if feature.job == "report" else []
        return tidegauge_command("compare", *stored.paths, *words)


def flow(feature: Feature, stored: Stored) -> Cost | None:
    """A run always validates, draws the report and logs. Its backtest is a backfill."""
    if not stored.source or feature.store in ("polars", "pandas") or feature.job == "report":
        return None
    with tempfile.TemporaryDirectory() as folder:
        config = _config(feature, stored, folder)
        if feature.job == "backtest":
            return tidegauge_command("backfill", config, "--from", _FIRST, "--to", END)
        return tidegauge_command("run", config, "--as-of", END)


DOORS = {"python": python, "command": command, "flow": flow}


def tidegauge_command(*words: object) -> Cost:
    """A whole process, which may find drift or none, but must not fail."""
    with tempfile.TemporaryDirectory() as home:
        return _process(["tidegauge", *words], home, worst=1)


def _process(words: list, home: str, *, worst: int) -> Cost:
    line, start = [sys.executable, "-m", *map(str, words)], time.perf_counter()
    env, pipe = os.environ | {"TIDEGAUGE_HOME": home}, subprocess.PIPE
    with subprocess.Popen(line, env=env, stdout=pipe, stderr=subprocess.STDOUT, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    assert 0 <= os.waitstatus_to_exitcode(status) <= worst, output
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9)


def _config(feature: Feature, stored: Stored, folder: str) -> Path:
    """Under a new name, or a repeated check would find its work already logged."""
    current = 1 if feature.job == "backtest" else DAYS
    monitor = feature.settings | {
        "name": f"matrix-{time.time_ns()}",
        "source": stored.source,
        "time_column": "at",
        "windows": {"current": f"{current}d", "reference": f"{DAYS}d", "gap": 0},
        "seed": 0,
    }
    (path := Path(folder, "monitor.yaml")).write_text(yaml.safe_dump(monitor))
    return path


def _call(feature: Feature, stored: Stored, config: Path) -> Callable[[], object]:
    if feature.job == "backtest":
        from tidegauge.backtest import backtest
        from tidegauge.config.load import load_monitor

        span = (moment.replace(tzinfo=UTC) for moment in (_FIRST, END))
        return partial(backtest, load_monitor(config), *span, trials=0)
    tables = stored.paths
    if feature.store in ("polars", "pandas"):
        frames = (pl.read_parquet(path) for path in tables)
        tables = [frame.to_pandas() if feature.store == "pandas" else frame for frame in frames]

    def compare() -> None:
        result = tidegauge.compare(*tables, **feature.settings)
        assert result.pvalue is not None, result.summary
        if feature.job == "report":
            result.to_html()

    return compare


if __name__ == "__main__":
    tidegauge.compare(*np.random.default_rng(0).normal(size=(2, 3000, 5)))
    job = Path(sys.argv[1])
    call, start = _call(*pickle.loads(job.read_bytes())), time.perf_counter()
    call()
    job.write_text(str(time.perf_counter() - start))
