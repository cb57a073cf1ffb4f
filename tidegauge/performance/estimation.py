"""Estimating a model's metrics on rows without labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from tidegauge.detectors.design import Floats
from tidegauge.performance.calibration import calibrate
from tidegauge.performance.coverage import coverage
from tidegauge.performance.metrics import Metrics
from tidegauge.performance.misses import blend, half_width
from tidegauge.performance.outcomes import Outcomes, Rows
from tidegauge.performance.periods import split_periods
from tidegauge.performance.replay import forecast, replay, restore

MOST_PAST_ROWS, MOST_CURRENT_ROWS, PAST_WINDOWS = 40_000, 20_000, 28


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The current window's metrics.

    Attributes
    ----------
    intervals
        A 90% interval for each realized metric.
    uncovered
        The share of the current rows that are unlike any labelled ones.
    past
        The estimates for recent labelled windows, made without their labels, by window age.
    of_rows
        A function that estimates the metrics of any of the given rows, as if they were current.
    """

    metrics: Metrics
    intervals: dict[str, tuple[float, float]]
    uncovered: float
    past: dict[int, Metrics]
    of_rows: Callable[[Rows], Metrics]


def estimate(
    outcomes: Outcomes, features: pl.DataFrame, ages: Floats, *, current_rows: int, seed: int
) -> Estimate:
    """Learn from the labelled rows, and estimate the metrics of those of age 0.

    Parameters
    ----------
    ages
        How many windows before the current one each row lies, or NaN if it has no time.
    current_rows
        How many rows the current window has, of which those given are a sample.
    """
    current = ages == 0
    periods = split_periods(ages, outcomes.labelled, PAST_WINDOWS)
    calibration = calibrate(outcomes, features, ages, periods, seed)
    covered = coverage(calibration.basis.terms, outcomes.labelled, current)
    histories = replay(outcomes, calibration, periods, np.flatnonzero(current), current_rows)
    blends = {name: blend(history) for name, history in histories.items()}

    def of_rows(rows: Rows) -> Metrics:
        found = {}
        for name, values in forecast(outcomes, calibration, rows, len(periods)).items():
            if name in blends:
                change = blends[name].weights @ (values - histories[name].forecasts[-1])
                found[name] = restore(name, blends[name].estimates[-1] + change)
        return found

    metrics, intervals = {}, {}
    past: dict[int, Metrics] = {}
    for name, history in histories.items():
        *before, now = blends[name].estimates
        reach = half_width(history, blends[name], history.row_noise / covered.effective_rows)
        metrics[name] = restore(name, now)
        intervals[name] = restore(name, now - reach), restore(name, now + reach)
        for age, value in zip(periods.ages, before, strict=True):
            if np.isfinite(value):
                past.setdefault(int(age), {})[name] = restore(name, value)
    return Estimate(
        metrics=metrics,
        intervals=intervals,
        uncovered=covered.uncovered,
        past=past,
        of_rows=of_rows,
    )
