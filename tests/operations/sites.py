"""A monitor with its table and webhook, as the tests of the flow use it."""

import os
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

from tidegauge.demo.inbox import Inbox, _Handler
from tidegauge.monitor.database.connection import Database
from tidegauge.windows import DAY

ONSET = datetime(2025, 4, 1, tzinfo=UTC)
ROOT = Path(__file__).parents[2]
TOKEN = "t0ken-in-the-path"


def usually_on(kind: str) -> pytest.MarkDecorator:
    """For a test that takes long: it runs on the other kind of store only with ``-m slow``."""
    [other] = {"sqlite", "postgresql"} - {kind}
    kinds = [kind, pytest.param(other, marks=pytest.mark.slow)]
    return pytest.mark.parametrize("database", kinds, indirect=True)


def day(number: int, onset: datetime = ONSET) -> datetime:
    """The end of the drift's first, second... day. Days up to 0 are quiet."""
    return onset + number * DAY


def table(onset: datetime = ONSET, *, lasting: int = 4, last: int = 4) -> pl.DataFrame:
    """The same 40 rows every day, so that the scan cannot raise a false alarm, then a shift."""
    rng = np.random.default_rng(0)
    distance, items = rng.gamma(5, 0.6, 40).round(2), rng.integers(1, 5, 40)
    rows = pl.DataFrame(
        {"distance_km": distance, "items": items, "delivery_minutes": (12 + 3 * distance).round()}
    )
    return pl.concat(
        rows.with_columns(
            pl.col("distance_km") + (10 if 0 <= number < lasting else 0),
            ordered_at=pl.Series([day(number, onset) + k * DAY / 40 for k in range(40)]),
        )
        for number in range(-36, last)
    )


class _Scripted(_Handler):
    def do_GET(self):
        self.server.fetched.append(self.path)
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        self.server.headers.append(self.headers)
        if self.server.statuses:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(self.server.statuses.pop(0))
            self.end_headers()
        else:
            super().do_POST()


class Webhook(Inbox):
    """Answers with each of ``statuses`` in turn, then with 200, and keeps only what it accepted."""

    def __init__(self, *statuses: int) -> None:
        super().__init__()
        self.RequestHandlerClass = _Scripted
        self.statuses, self.headers, self.fetched = list(statuses), [], []

    @property
    def news(self) -> list[tuple[str, str]]:
        return [(alert["kind"], alert["status"]) for alert in self.received]


@dataclass
class Site:
    folder: Path
    name: str
    webhook: Webhook
    mlflow: str

    @property
    def config(self) -> Path:
        return self.folder / f"{self.name}.yaml"

    @property
    def data(self) -> Path:
        return self.folder / "orders.parquet"

    def configure(self, **settings) -> Path:
        """Write the config. The scan alone is quick; ``detectors=None`` gives the default three."""
        usual = {
            "name": self.name,
            "source": {"path": self.data.name},
            "time_column": "ordered_at",
            "detectors": ["scan"],
            "schedule": "0 6 * * *",
            "alerts": [{"webhook": f"{self.webhook.url}/{TOKEN}"}],
            "tracking": {"uri": self.mlflow},
        }
        self.config.write_text(yaml.safe_dump(usual | settings))
        return self.config

    def check(self, number: int, **parameters):
        from tidegauge.flows.check import check_window

        return check_window(str(self.config), day(number), **parameters)

    def runs(self) -> list:
        """The monitor's MLflow runs, oldest window first."""
        from mlflow import MlflowClient

        client = MlflowClient(self.mlflow)
        experiment = client.get_experiment_by_name(self.name)
        if experiment is None:
            return []
        return client.search_runs([experiment.experiment_id], order_by=["start_time"])

    def logged(self) -> list[str]:
        """The status of each run, all of which must be complete."""
        runs = self.runs()
        statuses = [run.data.tags["status"] for run in runs]
        endings = ["FAILED" if status == "check_failed" else "FINISHED" for status in statuses]
        assert [run.info.status for run in runs] == endings
        return statuses


def sql(statement: str) -> list[tuple]:
    """Run a statement on the store, as its administrator might."""
    with Database.configured().transaction() as connection:
        found = connection.exec_driver_sql(statement)
        return [tuple(row) for row in found] if found.returns_rows else []


def tidegauge(*arguments, env: dict | None = None, cwd: Path | None = None):
    """Run the command line in a process of its own."""
    return subprocess.run(
        [sys.executable, "-m", "tidegauge", *map(str, arguments)],
        env=os.environ | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )


def command(*arguments) -> int:
    """Run the command line in this process, which has its imports behind it."""
    from tidegauge.cli import app

    words = [str(word) for word in arguments]
    return app(words, exit_on_error=False, result_action="return_value") or 0


def deployed_long_ago(name: str) -> None:
    """Make that monitor overdue after a check of an old window, which is otherwise a trial."""
    from tidegauge.monitor import store

    with store.editing_state(name) as state:
        state.listing.deployed = True


def flow_runs(client, deployment_id) -> list:
    """A deployment's flow runs."""
    from prefect.client.schemas.filters import DeploymentFilter

    return client.read_flow_runs(deployment_filter=DeploymentFilter(id={"any_": [deployment_id]}))
