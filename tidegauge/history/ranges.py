"""Each column's main metrics in their own units, beside the range that was expected of them."""

import numpy as np
import polars as pl

from tidegauge.history.metrics import Metric
from tidegauge.history.questions import Course
from tidegauge.history.series import Series
from tidegauge.schema import Schema
from tidegauge.windows import Periods


def expected_ranges(
    sudden: Course, series: Series, periods: Periods, schema: Schema
) -> pl.DataFrame:
    """A row for each period's ``start``, ``column`` and ``metric`` that has a value.

    It holds the ``value``, the ``low`` and ``high`` ends of the range, and whether the value
    ``departed``. An end is NaN where there is none. The count of rows is the time column's metric.
    """
    _, metrics, values, track = sudden
    rows, count = _main(metrics), len(series.numbers)
    starts = pl.Series([periods.start(number) for number in series.numbers.tolist()])
    columns = pl.Series([(*metrics[m].columns, schema.time_column)[0] for m in rows])
    figures = np.array(
        [metrics[m].in_units(np.array([values[m], track.low[m], track.high[m]])) for m in rows]
    )
    figures[~np.isfinite(figures)] = np.nan
    of_metric, of_period = np.divmod(np.arange(len(rows) * count), count)
    return pl.DataFrame(
        {
            "start": starts.gather(of_period),
            "column": columns.gather(of_metric),
            "metric": pl.Series([metrics[m].name for m in rows]).gather(of_metric),
            **{name: figures[:, k].ravel() for k, name in enumerate(("value", "low", "high"))},
            "departed": (track.score[rows] >= 1).ravel(),
        }
    ).filter(pl.col("value").is_not_nan())


def _main(metrics: list[Metric]) -> list[int]:
    """Return the indices of the metrics that best describe each column."""
    columns: dict[tuple[str, ...], dict[str, int]] = {}
    for m, metric in enumerate(metrics):
        if not metric.segment:
            columns.setdefault(metric.columns, {}).setdefault(metric.name, m)
    chosen = []
    for own in columns.values():
        of_levels = ("level", "new_values") if "level" in own else ("variety",)
        names = ("location", "spread") if "location" in own else of_levels
        chosen += [own[name] for name in ("rows", *names, "nulls") if name in own]
    return chosen
