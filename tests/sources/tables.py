"""A table with a column of each kind, and short ways to read windows."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.config.source import Parsing
from tidegauge.reading import pull, read_tables

PASSWORD = "correct-horse"
START = datetime(2024, 3, 1, tzinfo=UTC)
AS_OF = START + timedelta(days=33)


def events(days=35, a_day=48, seed=0):
    rng, rows = np.random.default_rng(seed), days * a_day
    return pl.DataFrame(
        {
            "at": [START + timedelta(seconds=k * 86_400 // a_day) for k in range(rows)],
            "amount": rng.lognormal(6, 1.5, rows) * rng.choice([1, 1, 1, -1], rows),
            "units": rng.integers(5000, size=rows),
            "city": rng.choice(["Zürich", "São Paulo", 'The "Hub", East'], rows),
            "paid": rng.random(rows) < 0.5,
        }
    ).with_columns(
        pl.when(pl.col("units") % 9 > 0).then(pl.col("amount").round(2)),
        pl.when(pl.col("units") % 7 > 0).then(pl.col("city")),
    )


def monitor(source, folder=None, **settings):
    source = source if isinstance(source, dict) else {"path": str(source)}
    given = {
        "name": "events",
        "source": source,
        "time_column": "at",
        "windows": {"reference": "28d"},
    }
    return Monitor.parse(given | settings, folder=folder)


def pulled(source, as_of=AS_OF, **settings):
    config = monitor(source, **settings)
    return pull(config, config.bounds(as_of), seed=1)


def windows(source, as_of=AS_OF, **settings):
    """The reference's and the current window's samples."""
    samples = pulled(source, as_of, **settings)
    return samples.reference, samples.current


def frames(reference, current=None, parsing=None, **settings):
    """Two tables as read. The same one stands on both sides if only one is given."""
    samples = read_tables(
        reference,
        reference if current is None else current,
        Settings.parse(settings),
        seed=1,
        parsing=Parsing.parse(parsing or {}),
    )
    return [samples.reference.frame, samples.current.frame]


def assert_same_rows(left, right):
    """Whatever the order of rows and columns, and the width of numbers."""
    assert_frame_equal(
        left,
        right,
        check_row_order=False,
        check_column_order=False,
        check_dtypes=False,
        check_exact=True,
    )
