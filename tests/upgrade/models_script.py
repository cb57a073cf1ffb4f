"""Writes ``models/``: MLflow models that commit 63af83d logged, with the scores that it gave.

Run it with that commit's code, which is not the code of this checkout::

    git worktree add ../released 63af83d
    PYTHONPATH=../released python tests/upgrade/models_script.py
"""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

FOLDER = Path(__file__).with_name("models")
AS_OF = datetime(2024, 3, 2, tzinfo=UTC)
SMALL = {"pretraining": {"width": 4}}
NARROW = ["at", "amount", "city"]
# Every kind of column, and a classifier with each kind of head.
CASES = {
    "periods": (pl.exclude("photo"), {"detectors": {"ssl_c2st_m": SMALL}}),
    "rows": (NARROW, {"detectors": {"ssl_c2st_m": SMALL}, "unit": "row"}),
    "images": (["at", "photo"], {"detectors": {"ssl_c2st": SMALL}}),
}


def table(rows_a_day: int, seed: int) -> pl.DataFrame:
    """29 days of rows, of which the last has drifted."""
    rng = np.random.default_rng(seed)
    days = np.repeat(np.arange(29), rows_a_day)
    rows, last = len(days), days == 28
    times = [AS_OF - timedelta(days=29 - int(day), hours=-12) for day in days]
    amounts = (rng.normal(10, 2, rows) + 3 * last).round(1)
    return pl.DataFrame(
        {
            "at": times,
            "amount": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, amounts)).fill_nan(None),
            "city": rng.choice(["Oslo", "Lima", "Pune", "Kyiv"], rows, p=[0.5, 0.3, 0.198, 0.002]),
            "paid": rng.random(rows) < 0.5 + 0.3 * last,
            "shipped_at": [at + timedelta(hours=int(rng.integers(1, 9))) for at in times],
            "released": [datetime(2020, int(m), 1).date() for m in rng.integers(1, 13, rows)],
            "note": [None if rng.random() < 0.2 else f"note {seed} {k}" for k in range(rows)],
            "vector": rng.integers(3, size=(rows, 2)).astype(np.float32),
            "photo": (rng.integers(2, size=(rows, 8, 8)) * (90 + 60 * last)[:, None, None]).astype(
                np.uint8
            ),
        }
    )


def write(name: str, columns: pl.Expr | list[str], keys: dict, rows: pl.DataFrame) -> dict:
    """Check the last day, log it, and copy both models out of MLflow. Returns their scores."""
    import mlflow
    from tidegauge.workings import Sample

    from tidegauge import api, tracking
    from tidegauge.config.monitor import Monitor

    with TemporaryDirectory() as scratch:
        uri = f"sqlite:///{scratch}/mlflow.db"
        usual = {"name": name, "source": {"path": "orders.csv"}, "time_column": "at"}
        monitor = Monitor.parse(
            usual | {"windows": {"reference": "28d"}, "tracking": {"uri": uri}} | keys
        )
        bounds, frame = monitor.bounds(AS_OF), table(25, seed=0).select(columns)
        samples = []
        for window in (bounds.reference, bounds.current):
            inside = frame.filter(window.holds(pl.col("at")))
            samples.append(Sample(frame=inside, seen=len(inside), window=window))
        workings = api.check(*samples, monitor.settings, seed=1, periods=bounds.periods)
        tracking.save(workings, monitor, Path(scratch, "check"), check_id=name, report="")
        run = tracking.upload(Path(scratch, "check"), monitor).run_id
        mlflow.set_tracking_uri(uri)
        scores = {}
        for kind in ("autoencoder", "classifier"):
            logged = mlflow.artifacts.download_artifacts(f"runs:/{run}/{kind}", dst_path=scratch)
            folder = shutil.copytree(logged, FOLDER / f"{name}-{kind}")
            scores[folder.name] = mlflow.pyfunc.load_model(folder).predict(rows)
        return scores


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    rows = table(1, seed=1).with_columns(pl.col("city").replace("Pune", "Never seen"))
    rows[3, "city"], rows[4, "city"], rows[5, "amount"] = "Kyiv", None, 1e9
    rows.write_parquet(FOLDER / "rows.parquet")
    scores = {}
    for name, (columns, keys) in CASES.items():
        scores |= write(name, columns, keys, rows)
    pl.DataFrame(scores).write_csv(FOLDER / "scores.csv")


if __name__ == "__main__":
    main()
