"""What a small check costs with the default settings, under `serve` and as `tidegauge run`.

python -m benchmarks.fixed_cost [serve | run | servers] [--checks 5]    # Linux only

`run` starts a temporary Prefect server and uses MLflow's local database, and `servers` is the same
command with both servers already up. Each monitor's first check builds its history and is left out.
"""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from benchmarks import large, limits
from benchmarks.trials import print_table
from tests.servers import eventually, mlflow_running, prefect_running, running
from tidegauge.config.environment import prepare_environment
from tidegauge.config.ports import free_port
from tidegauge.windows import DAY

ROWS, HISTORY = 500, 45
CONFIG = """\
name: small
source: {path: days}
time_column: at
schedule: 0 0 1 1 *
"""
Cost = tuple[float, float]
"""Seconds, and CPU seconds."""


def write_monitor(folder: Path, days: int) -> Path:
    (folder / "days").mkdir()
    for number in range(days):
        large.day(number, ROWS).write_parquet(folder / "days" / f"{number:03}.parquet")
    (folder / "small.yaml").write_text(CONFIG)
    return folder / "small.yaml"


def served(config: Path, ends: list[datetime]) -> Iterator[Cost]:
    """From the moment that `serve` takes a run to its last state. The CPU is its process's."""
    from prefect.client.orchestration import SyncPrefectClient

    port = free_port()
    api = f"http://127.0.0.1:{port}/api"
    ports = "--port", port, "--pages-port", free_port()
    command = [sys.executable, "-m", "tidegauge", "serve", config, *ports]
    with (
        running(
            command, ready=f"{api}/health", env={"PREFECT_RUNNER_POLL_FREQUENCY": "2"}
        ) as serve,
        SyncPrefectClient(api) as client,
    ):
        [deployment] = eventually(client.read_deployments)

        [warm] = eventually(lambda: warm_processes(serve.pid))

        def check(end: datetime) -> Cost:
            before, parameters = forks_cpu(warm), {"as_of": end.isoformat()}
            run = client.create_flow_run_from_deployment(deployment.id, parameters=parameters)
            eventually(lambda: client.read_flow_run(run.id).state.is_final(), 600)
            eventually(lambda: not warm.children())
            states = client.read_flow_run_states(run.id)
            assert states[-1].is_completed(), states[-1]
            taken = next(state for state in states if state.is_pending())
            seconds = (states[-1].timestamp - taken.timestamp).total_seconds()
            return seconds, forks_cpu(warm) - before

        yield from map(check, ends)


def warm_processes(serve: int) -> list[psutil.Process]:
    children = psutil.Process(serve).children()
    return [each for each in children if "forkserver" in " ".join(each.cmdline())]


def forks_cpu(warm: psutil.Process) -> float:
    """The CPU seconds of all the checks that it has forked and that have ended."""
    used = warm.cpu_times()
    return used.children_user + used.children_system


def commanded(config: Path, ends: list[datetime]) -> Iterator[Cost]:
    """A new process for each check. The CPU includes that of a temporary server."""
    for end in ends:
        done = limits.run(config.parent, "run", config, "--as-of", end.isoformat())
        assert done.code in (0, 1), done.output
        yield done.seconds, done.cpu_seconds


def measure(way: str, checks: int) -> list[str]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True)))
        home = folder / "home"
        os.environ.update(TIDEGAUGE_HOME=str(home), PREFECT_HOME=str(home / "prefect"))
        prepare_environment(quiet=True)
        config = write_monitor(folder, HISTORY + checks + 1)
        ends = [large.START + (HISTORY + number) * DAY for number in range(checks + 1)]
        if way == "servers":
            os.environ["PREFECT_API_URL"] = stack.enter_context(prefect_running(folder))
            os.environ["MLFLOW_TRACKING_URI"] = stack.enter_context(mlflow_running(folder))
        _, *costs = (served if way == "serve" else commanded)(config, ends)
    columns = zip(*costs, strict=True)
    return [way, *(f"{median(each):.1f} ({min(each):.1f} to {max(each):.1f})" for each in columns)]


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("way", nargs="?", default="serve", choices=["serve", "run", "servers"])
    parser.add_argument("--checks", type=int, default=5)
    options = parser.parse_args()
    print_table(["Way", "Seconds", "CPU seconds"], [measure(options.way, options.checks)])
