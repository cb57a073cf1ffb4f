"""Small real checks of a watched model, for the tests of its pages."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from tests import checks
from tests.performance import customers
from tidegauge import pipeline
from tidegauge.check_state import CheckState
from tidegauge.reading import Past, pull


@cache
def worse() -> CheckState:
    """Under hostile names, one segment's labels are wrong from day 22, and day 24 has none yet."""
    time, north = pl.col("t"), pl.col("region") == "north"
    wrong = (time >= customers.day(22)) & ~north & (pl.col("id") % 2 == 0)
    table = customers.days(25, {24: "harmless"}, size=200).with_columns(
        y=pl.when(time < customers.day(24)).then(pl.col("y") ^ wrong.cast(pl.Int64)),
        region=pl.when(north).then(pl.lit(checks.SCRIPT)).otherwise(pl.lit(checks.STYLE)),
    )
    names = {"region": checks.IMAGE, "noise": checks.PATTERN, "age": checks.FORMULA}
    with TemporaryDirectory() as folder:
        monitor = customers.monitor(Path(folder), table.rename(names), segments=[checks.IMAGE])
        bounds = monitor.bounds(customers.day(25))
        state = pipeline.check(pull(monitor, bounds, seed=0, past=Past()))
    noted = {"monitor": "shop", "model_version": "<a>/3", "notices": {"new": "`<a>/3` is new"}}
    return replace(state, result=state.result.model_copy(update=noted))
