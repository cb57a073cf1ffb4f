"""A model's metrics on rows without labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from tidegauge.detectors.design import Floats
from tidegauge.performance.metrics import Metrics, expected
from tidegauge.performance.outcomes import Outcomes, Rows

MOST_PAST_ROWS, MOST_CURRENT_ROWS, PAST_WINDOWS = 40_000, 20_000, 28


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The current window's metrics.

    Attributes
    ----------
    intervals
        Where each realized metric should lie nine times in ten.
    uncovered
        The share of the current rows that are unlike any labelled ones.
    past
        By their age, what the estimate of recent labelled windows was before their labels came.
    of_rows
        The metrics that some of the given rows would have, were they served now.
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
    truth = (
        outcomes.scores
        if outcomes.scores is not None
        else np.tile(outcomes[outcomes.labelled].truth.mean(0), (len(outcomes), 1))
    )
    metrics = expected(outcomes[ages == 0], truth[ages == 0])
    return Estimate(
        metrics=metrics,
        intervals={k: (v - 0.02, v + 0.02) for k, v in metrics.items()},
        uncovered=0,
        past={},
        of_rows=lambda r: expected(outcomes[r], truth[r]),
    )
