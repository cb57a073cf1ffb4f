"""Finding which changes a newly promoted model has learned, so that they become normal.

A departure ends only if the new training data has about the same value. A change that the model was
not trained on stays a departure, and so does a fault that begins later.
"""

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats, Integers
from tidegauge.history.forecasts import Track
from tidegauge.history.lasting import STRETCH
from tidegauge.history.series import Series

_ROLLOUT = 2
"""The periods after the first under a new version, in which the old one may still have served."""
_FEWEST_PERIODS = 3
"""A small training file may also be a sample of many periods."""
_MUST_AGREE = ("nulls", "level", "bulk", "spread")
"""Metrics that do not depend on the number of rows, so the training data must match them."""


def restarts(
    series: Series, reference: Series, sudden: Track, promoted: int, outputs: tuple[str, ...]
) -> Integers:
    """For each metric, the period from which its forecast starts again, or -1.

    ``promoted`` is the position of the first period under the new version. The model's own
    ``outputs`` may change in any way with it, except to go missing or get stuck.
    """
    metrics, periods = series.metrics, len(series.numbers)
    found = np.full(len(metrics), -1)
    has_rows = np.flatnonzero(np.isfinite(series.values[series.named("rows")[0], :promoted]))
    first = has_rows[-1] if len(has_rows) else promoted
    for t in range(first, min(promoted + STRETCH, periods)):
        departed, since = sudden.score[:, t] >= 1, sudden.since[:, t]
        learned = departed & _is_near(series.values[:, t], sudden.forecast[:, t], reference)
        causes = {(metrics[m].columns, since[m]) for m in np.flatnonzero(learned)}
        for m in np.flatnonzero(departed).tolist():
            columns, agrees = metrics[m].columns, metrics[m].name in _MUST_AGREE
            follows = columns and not (agrees and metrics[m].pools)
            if learned[m] or (follows and any(c == columns and since[m] <= s for c, s in causes)):
                found[m] = since[m]
    for m, metric in enumerate(metrics):
        if metric.name not in ("nulls", "variety") and set(metric.columns) & set(outputs):
            found[m] = min(promoted + _ROLLOUT, periods - 1)
    return found


def latest_level(reference: Floats, restarted: Integers) -> Floats:
    """Return each metric's value at the end of the training data, which may span a change."""
    last, lately = reference[:, -1], np.nanmedian(reference[:, -3:], axis=1)
    return np.where((restarted >= 0) & np.isfinite(last), last, lately)


def periods_trained_on(series: Series, reference: Series) -> int:
    """Count the periods in the training data. Without times, estimate them from its rows."""
    if (periods := reference.values.shape[1]) > 1:
        return periods
    [row] = series.named("rows")
    log_rows = reference.values[row, 0] - np.nanmedian(series.values[row])
    return max(round(np.exp(np.nan_to_num(log_rows))), _FEWEST_PERIODS)


def _is_near(values: Floats, forecast: Floats, reference: Series) -> NDArray[np.bool_]:
    """Whether the training data, as a whole or at its end, is much nearer than the forecast."""
    trained = reference.values
    levels = np.nanmedian(trained, axis=1), np.nanmedian(trained[:, -3:], axis=1), trained[:, -1]
    near = np.fmin.reduce(np.abs(values - np.array(levels))) < np.abs(values - forecast) / 2
    if trained.shape[1] == 1:  # Without times, table-wide metrics cannot be compared.
        near[[not metric.columns for metric in reference.metrics]] = False
    return near
