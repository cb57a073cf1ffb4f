"""A scored table whose true chances are known, with shifts that do or do not harm the model."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
from scipy.special import expit

from tidegauge.config.monitor import Monitor
from tidegauge.windows import DAY

START = datetime(2025, 1, 1, tzinfo=UTC)
COLUMNS = {"prediction": ["pred"], "target": ["y"], "key": "id"}
WATCHED = {"columns": COLUMNS, "performance": {"score": "score"}, "detectors": ["scan"]}


def rows(count, seed=0, *, change=None):
    """The model leans on ``usage`` and a little on ``age``, and ignores ``noise``.

    A ``harmless`` change moves ``noise``, a ``harmful`` one brings ``usage`` near the boundary, and
    a ``concept`` change flips a quarter of the labels.
    """
    rng = np.random.default_rng(seed)
    usage, age, noise = rng.normal(size=(3, count))
    usage *= 0.35 if change in ("harmful", "both") else 1
    noise += 1.5 if change in ("harmless", "both") else 0
    score = expit(5 * usage + 0.5 * age)
    y = (rng.random(count) < score) ^ (rng.random(count) < 0.25 * (change == "concept"))
    region = rng.choice(["north", "south"], count)
    return pl.DataFrame(
        {"id": seed * 10**6 + np.arange(count), "usage": usage, "age": age, "noise": noise}
        | {"region": region, "score": score, "pred": (score > 0.5) * 1, "y": y * 1}
    )


def day(number):
    """When that day begins."""
    return START + number * DAY


def days(count, changes=None, *, size=300):
    """``changes`` maps the numbers of some days to their change."""
    return pl.concat(
        rows(size, k, change=(changes or {}).get(k)).with_columns(
            t=pl.Series([day(k) + row * DAY / size for row in range(size)])
        )
        for k in range(count)
    )


def monitor(folder, table, performance=None, **settings):
    table.write_parquet(folder / "rows.parquet")
    given = WATCHED | {"name": "churn", "source": {"path": "rows.parquet"}, "time_column": "t"}
    given["performance"] = {"score": "score", "label_delay": "1d"} | (performance or {})
    given |= {"windows": {"reference": "21d"}, "retrain": {"deployment": "a/b"}}
    return Monitor.parse(given | settings, folder=folder)
