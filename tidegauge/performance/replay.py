"""Backtesting each calibration on recent windows, without those windows' labels."""

import numpy as np

from tidegauge.detectors.design import Floats
from tidegauge.performance.calibration import Calibration
from tidegauge.performance.metrics import ERRORS, Metrics, expected, realized
from tidegauge.performance.misses import MetricHistory
from tidegauge.performance.noise import class_variances, error_variances
from tidegauge.performance.outcomes import Outcomes, Rows
from tidegauge.performance.periods import Periods

NOISE_ROWS = 4000


def replay(
    outcomes: Outcomes, calibration: Calibration, periods: Periods, current: Rows, current_rows: int
) -> dict[str, MetricHistory]:
    """Replay the recent windows, each from the labels that had come by then."""
    single = periods.windows == 1
    dated = periods.ages[np.isfinite(periods.ages)]
    # If the history is too short for the real label lag, use a shorter lag.
    lag = max(1, min(dated[-1], (dated[0] - dated[-1]) // 2)) if len(dated) else 1

    def forecasts(lag: float) -> list[dict[str, Floats]]:
        return [
            forecast(outcomes, calibration, rows, known) if known else {}
            for rows, known in zip(periods.rows, periods.known(lag) * single, strict=True)
        ]

    today = forecast(outcomes, calibration, current, len(periods))
    soon = forecasts(1)
    late = soon if lag == 1 else forecasts(lag)
    actual = [realized(outcomes[r]) if f else {} for r, f in zip(periods.rows, soon, strict=True)]
    before = _row_noise(outcomes, calibration, periods, np.concatenate(periods.rows))
    now = _row_noise(outcomes, calibration, periods, current) if outcomes.classes else before
    sizes, sampled = periods.sizes, len(outcomes[current])
    # Which rows were sampled adds noise too, but as a rule less than their labels do.
    share = 1 / current_rows + max(0, 1 / sampled - 1 / current_rows) / 2
    histories = {}
    for name, values in today.items():
        blank = np.full(len(values), np.nan)
        histories[name] = MetricHistory(
            ages=np.r_[np.minimum(periods.ages, 1e6), 0],
            replay_lag=lag,
            forecasts=np.array([*(each.get(name, blank) for each in late), values]),
            next_forecasts=np.array([*(each.get(name, blank) for each in soon), values]),
            realized=_stabilise(name, np.array([each.get(name, np.nan) for each in [*actual, {}]])),
            noise=np.r_[before.get(name, now[name]) / sizes, now[name] * share],
            row_noise=now[name],
        )
    return histories


def forecast(
    outcomes: Outcomes, calibration: Calibration, rows: Rows, known: int
) -> dict[str, Floats]:
    """Each calibration's metrics of some rows, on the stabilised scale."""
    chosen = outcomes[rows]
    found = [expected(chosen, truth) for truth in calibration.truth(rows, known)]
    return {
        name: _stabilise(name, np.array([each[name] for each in found]))
        for name in found[0]
        if all(name in each for each in found)
    }


def _row_noise(
    outcomes: Outcomes, calibration: Calibration, periods: Periods, rows: Rows
) -> Metrics:
    """Each stabilised metric's sampling variance, times the number of rows."""
    rows = np.arange(len(outcomes))[rows]
    if outcomes.classes:
        rows = rows[:: 1 + len(rows) // NOISE_ROWS]
    chosen, truth = outcomes[rows], calibration.truth(rows, len(periods))[1]
    if not outcomes.classes:
        return error_variances(chosen.truth, truth, periods)
    variances, least = class_variances(chosen, truth), 1 / len(rows)
    return {
        name: (variances[name] + least) / (4 * (value * (1 - value) + least))
        for name, value in expected(chosen, truth).items()
    }


def _stabilise(name: str, values: Floats) -> Floats:
    """Stabilise the variance: take the log of an error, or the arcsine root of a share."""
    if name in ERRORS:
        return np.log(np.maximum(values, 1e-300))
    return np.arcsin(np.sqrt(np.clip(values, 0, 1)))


def restore(name: str, value: float) -> float:
    """Invert ``_stabilise``."""
    if name in ERRORS:
        return float(np.exp(min(value, 700))) if value > -690 else 0.0
    return float(np.sin(np.clip(value, 0, np.pi / 2)) ** 2)
