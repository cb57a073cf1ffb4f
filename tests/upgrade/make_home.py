"""Make ``home.tar.xz``: a home, an MLflow store, configs and results, as version 1 wrote them.

    mkdir ../version1 && git archive 63af83d | tar -x -C ../version1
    PYTHONPATH=../version1 python tests/upgrade/make_home.py

The folder in which they were written is replaced by ``PLACEHOLDER``, and MLflow's database is
kept as SQL so that the same can be done to it.
"""

import json
import os
import shutil
import sqlite3
import tarfile
from contextlib import closing, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import yaml

from tests.operations.sites import ROOT, Webhook, command, day, table
from tests.servers import prefect_running
from tidegauge.config.environment import NO_TELEMETRY
from tidegauge.config.ports import free_port

ARCHIVE = Path(__file__).with_name("home.tar.xz")
PLACEHOLDER = "/version-1-folder"

RULE = {"type": "expect_column_values_to_be_between", "column": "distance_km", "max_value": 9}
MONITORS = {
    "drifting": {"retrain": {"deployment": "${TRAINER}", "after": 2}},
    "owing": {
        "detectors": None,
        "retrain": {"deployment": "${TRAINER}", "after": 1},
        "alerts": [{"webhook": "${ALERT_URL}"}, {"webhook": "${SECOND_URL}"}],
    },
    "invalid": {"validation": {"expectations": [RULE]}},
    "fixed": {"windows": {"reference": {"from": "2025-03-01", "to": "2025-03-29"}}},
    "trained": {"reference": {"path": "training.parquet"}},
}


def replace_in_files(folder: Path, old: str, new: str) -> None:
    for file in folder.rglob("*"):
        if file.is_file() and old.encode() in (content := file.read_bytes()):
            file.write_bytes(content.decode().replace(old, new).encode())


def _write_monitors(folder: Path) -> None:
    table().write_parquet(folder / "orders.parquet")
    table().filter(pl.col("ordered_at") < day(-3)).write_parquet(folder / "training.parquet")
    usual = {
        "source": {"path": "orders.parquet"},
        "time_column": "ordered_at",
        "detectors": ["scan"],
        "alerts": [{"webhook": "${ALERT_URL}"}],
    }
    for name, settings in MONITORS.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump({"name": name} | usual | settings))


def _run_monitors(folder: Path) -> None:
    def run(name: str, number: int, *options: str) -> int:
        return command("run", folder / f"{name}.yaml", "--as-of", day(number).date(), *options)

    with Webhook() as working, Webhook(404) as broken:
        os.environ.update(ALERT_URL=working.url, SECOND_URL=broken.url, TRAINER="fit/orders")
        assert [run("drifting", 0), run("drifting", 1)] == [0, 1]
        with (folder / "invalid.json").open("w") as file, redirect_stdout(file):
            assert run("invalid", 1, "--json") == 2
        for name in ("fixed", "trained"):
            assert (run(name, 2), command("accept", folder / f"{name}.yaml")) == (1, 0)
        os.environ["MLFLOW_TRACKING_URI"] = f"http://127.0.0.1:{free_port()}"
        with (folder / "owing.json").open("w") as file, redirect_stdout(file):
            assert run("owing", 1, "--json") == 2
    (folder / "webhook.json").write_text(json.dumps({"url": working.url, "got": working.received}))
    with (folder / "backtest.json").open("w") as file, redirect_stdout(file):
        dates = "--from", day(0).date(), "--to", day(1).date()
        assert command("backtest", folder / "drifting.yaml", *dates, "--trials", 0, "--json") == 0
    assert command("init", folder / "orders.parquet", "--output", folder / "init.yaml") == 0


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def main() -> None:
    assert (ROOT / "tidegauge/spool.py").exists(), "PYTHONPATH must lead to commit 63af83d"
    with TemporaryDirectory() as temporary, TemporaryDirectory() as prefect_home:
        folder = Path(temporary).resolve()
        os.environ.update(NO_TELEMETRY, TIDEGAUGE_HOME=f"{folder}/home", PREFECT_HOME=prefect_home)
        _write_monitors(folder)
        shutil.copytree(ROOT / "configs", folder / "configs")
        with prefect_running(Path(prefect_home)) as url:
            os.environ.update(PREFECT_API_URL=url, PREFECT_LOGGING_TO_API_ENABLED="false")
            _run_monitors(folder)
        with closing(sqlite3.connect(folder / "home/mlflow.db")) as mlflow:
            (folder / "mlflow.sql").write_text("\n".join(mlflow.iterdump()), encoding="utf-8")
        (folder / "home/mlflow.db").unlink()
        replace_in_files(folder, str(folder), PLACEHOLDER)
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            archive.add(folder, ".", filter=_anonymous)


if __name__ == "__main__":
    main()
