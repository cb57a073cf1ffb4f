"""Many monitors through many windows, as Prefect flows against real Prefect and MLflow servers.

python -m benchmarks.fleet [--monitors 20] [--windows 10]

The checks run one after another in this process. A scheduled check is a new process, which also
pays for its imports; that is timed last.
"""

import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from benchmarks.trials import print_table
from tests.servers import mlflow_running, prefect_running
from tidegauge.config.environment import prepare_environment
from tidegauge.demo import orders
from tidegauge.demo.inbox import Inbox
from tidegauge.windows import DAY

ROWS = 3600  # About 100 a day.
CONFIG = """\
name: {name}
source: {{path: {name}.parquet}}
time_column: ordered_at
windows: {{reference: 21d}}
columns: {{key: order_id}}
alerts: [{{webhook: "{url}"}}]
"""


def write_monitor(folder: Path, number: int, url: str) -> Path:
    """A sample of the demo's orders from a seed of its own. The last day is drifted."""
    name = f"shop-{number}"
    table = orders.orders(seed=100 + number).sample(ROWS, seed=number)
    table.write_parquet(folder / f"{name}.parquet")
    (folder / f"{name}.yaml").write_text(CONFIG.format(name=name, url=url))
    return folder / f"{name}.yaml"


def peak_megabytes(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def measure(configs: list[Path], windows: int, inbox: Inbox) -> list[tuple[str, object]]:
    from mlflow import MlflowClient

    from tidegauge.flows.check import check_window

    me, seconds, processor, peaks, statuses = psutil.Process(), [], [], [], Counter[str]()
    for end in [orders.END - back * DAY for back in reversed(range(windows))]:
        for config in configs:
            started, used = time.perf_counter(), time.process_time()
            result = check_window(str(config), end).result
            seconds.append(time.perf_counter() - started)
            processor.append(time.process_time() - used)
            statuses[f"{result.status} on {'drifted' if end == orders.END else 'quiet'} days"] += 1
        peaks.append(peak_megabytes(me))
    servers = [[child, *child.children(recursive=True)] for child in me.children()]
    client = MlflowClient()
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    finished = sum(run.info.status == "FINISHED" for run in runs)
    alerts = len(inbox.received), len({alert["id"] for alert in inbox.received})

    cold = []
    for config in configs[:3]:
        run = ["run", config, "--as-of", str(orders.END - windows * DAY)]
        started = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "tidegauge", *run], capture_output=True)
        assert done.returncode in (0, 1), done.stderr
        cold.append(time.perf_counter() - started)
    return [
        ("Checks", len(seconds)),
        *statuses.items(),
        ("MLflow runs, finished", f"{len(runs)}, {finished}"),
        ("Alerts received, distinct", "{}, {}".format(*alerts)),
        (
            "Seconds a check: median, slowest after the first",
            f"{median(seconds):.2f}, {max(seconds[1:]):.2f}",
        ),
        ("CPU seconds a check in the flow's process, median", f"{median(processor):.2f}"),
        ("Seconds a check in a new process, best of 3", f"{min(cold):.1f}"),
        ("Peak MB of the flow's process: after one window, after all", f"{peaks[0]}, {peaks[-1]}"),
        (
            "Peak MB of the servers: Prefect, MLflow",
            ", ".join(str(sum(map(peak_megabytes, each))) for each in servers),
        ),
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--monitors", type=int, default=20)
    parser.add_argument("--windows", type=int, default=10, choices=range(2, 12))
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        os.environ.update(TIDEGAUGE_HOME=str(folder / "home"), PREFECT_HOME=str(folder / "client"))
        prepare_environment(quiet=True)
        os.environ["PREFECT_API_URL"] = stack.enter_context(prefect_running(folder))
        os.environ["MLFLOW_TRACKING_URI"] = stack.enter_context(mlflow_running(folder))
        inbox = stack.enter_context(Inbox())
        configs = [write_monitor(folder, number, inbox.url) for number in range(options.monitors)]
        print_table(["Measure", "Value"], measure(configs, options.windows, inbox))


if __name__ == "__main__":
    main()
