"""Blending several calibrations into one estimate and interval, by their past errors.

Arrays have a row for each period, oldest first, and a last one for the current window. Values are
on a variance-stabilised scale. Each row uses only the labels that had arrived by its time, so the
blend's own errors are out of sample too. A "miss" is a realized value minus its forecast.
"""

from dataclasses import dataclass

import numpy as np

from tidegauge.detectors.design import Floats

Z90 = 1.645
# How fast misses move the weights, and how many windows it takes to forget half of a miss.
LEARNING_RATE, HALF_LIFE = 0.7, 10
# The log odds in favour of the fit to all labels, while sampling noise explains its misses.
STEADY_ODDS = 4
# A candidate that has just missed by this many standard deviations loses half of its weight.
SUDDEN = 4
# The indices of the calibration on all labels, and of the one that follows the latest window.
OVERALL, LATEST = 0, 4
# For each candidate, the label lag at which its prior weight has fallen to 1/e.
REACH = np.array([np.inf, 10, 5, 3, 2, 8, 8, 5, 3, 8, 5])


@dataclass(frozen=True, kw_only=True)
class MetricHistory:
    """One metric's history. What is not known is NaN.

    Attributes
    ----------
    forecasts, next_forecasts
        Periods x calibrations, with labels ``replay_lag`` windows late and one window late.
    noise
        The variance that sampling gives to each realized value.
    row_noise
        The sampling variance of a single current row.
    """

    ages: Floats
    replay_lag: float
    forecasts: Floats
    next_forecasts: Floats
    realized: Floats
    noise: Floats
    row_noise: float


@dataclass(frozen=True, kw_only=True)
class Blend:
    """Each period's blended estimate, and the weights behind the current one.

    Attributes
    ----------
    weights
        Each calibration's weight in the current estimate.
    disagreement
        The variance of the candidates around each estimate.
    steady
        From 0 to 1: how well sampling noise alone explains the misses so far.
    """

    estimates: Floats
    weights: Floats
    disagreement: Floats
    steady: float


def blend(history: MetricHistory) -> Blend:
    """Weight the candidates exponentially by their recent absolute misses."""
    ages, lag = history.ages, history.replay_lag
    candidates = _candidates(history, history.forecasts, lag)
    misses = np.nan_to_num(history.realized[:, None] - candidates)
    recency = _recency(history, history.forecasts, lag, HALF_LIFE)
    losses, count = recency @ np.abs(misses), recency.sum(axis=1)
    scale = (losses.min(axis=1) + np.sqrt(history.noise)) / (count + 1)
    lags = np.r_[np.full(len(ages) - 1, lag), max(ages[-2], 1)][:, None]
    # With late labels, neighbouring misses are correlated, so each gets less weight.
    logits = -LEARNING_RATE * losses / scale[:, None] / np.sqrt(lags) - lags / REACH
    surplus = recency @ (misses[:, OVERALL] ** 2 / history.noise) - count
    steady = np.exp(-(surplus.clip(0) ** 2) / (16 * (recency**2).sum(axis=1) + 1e-9))
    logits[:, OVERALL] += STEADY_ODDS * steady * count / (count + 2)
    # A replay at a shorter lag than the real one favours the calibrations that forget quickly.
    logits[:, OVERALL] += 3 * (lags[:, 0] / lag - 1)
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    soon = candidates if lag == 1 else _candidates(history, history.next_forecasts, 1)
    weights /= 1 + np.minimum(_latest_miss(history, soon, lags[:, 0]) / SUDDEN, 100) ** 8
    weights[:, LATEST] += 1 - weights.sum(axis=1)
    estimates = (weights * candidates).sum(axis=1)
    own, corrected, (usual, weekly) = np.split(weights[-1], [LATEST + 1, -2])
    return Blend(
        estimates=estimates,
        weights=own + np.r_[corrected, 0] + (usual + weekly) * np.array([0, 1, 1, 1, 0]) / 3,
        disagreement=(weights * (candidates - estimates[:, None]) ** 2).sum(axis=1),
        steady=float(steady[-1]),
    )


def half_width(history: MetricHistory, blended: Blend, uncertainty: float) -> float:
    """Return half the width of the 90% interval.

    It covers sampling noise, the calibration's ``uncertainty``, and any excess in past misses.
    """
    known = history.noise + blended.disagreement
    weights = _recency(history, history.forecasts, 1, 2 * HALF_LIFE)[-1]
    misses = history.realized - blended.estimates
    excess = ((misses / Z90) ** 2 - known)[weights > 0]
    extra = 0.0
    if len(excess):
        order, weights = np.argsort(excess), weights[weights > 0]
        # As in conformal prediction, the miss to come counts among the ranks.
        ranks = weights[order].cumsum() / (weights.sum() + weights.mean())
        extra = max(0.0, np.interp(0.9, ranks, excess[order])) * (1 + 3 / len(excess))
        # One sudden drift must not leave the interval wide for weeks.
        extra = min(extra, (4 * np.nanquantile(np.abs(misses), 0.7) / Z90) ** 2)
        extra *= np.sqrt(np.clip(history.ages[-2] / history.replay_lag, 1, 16))
        extra *= 1 - blended.steady
    carried = blended.weights[LATEST] ** 2 * history.noise[-2]
    return Z90 * float(np.sqrt(known[-1] + uncertainty + max(extra, carried)))


def _candidates(history: MetricHistory, forecasts: Floats, lag: float) -> Floats:
    """Return the candidate estimates, as periods x candidates.

    They are the calibrations, the same corrected by their typical miss, the metric's recent value,
    and the calibrations' mean corrected by its misses a multiple of seven windows before.
    """
    realized, mean = history.realized, forecasts[:, 1:LATEST].mean(axis=1)
    recency = _recency(history, forecasts, lag, 7)
    corrected = [
        forecast + _midmean(realized - forecast, recency, doubt=2)
        for forecast in forecasts.T[:LATEST]
    ]
    # The recent value must not hide a forecast that the features have moved out of its usual range.
    low = np.where(recency > 0, mean, np.inf).min(axis=1)
    high = np.where(recency > 0, mean, -np.inf).max(axis=1)
    usual = np.where(low <= high, _midmean(realized, recency) - mean.clip(low, high), 0)
    alike = _recency(history, forecasts, lag, 28) * (
        (history.ages - history.ages[:, None]) % 7 == 0
    )
    weekly = _midmean(realized - mean, alike, doubt=0.5)
    return np.column_stack([forecasts, *corrected, mean + usual, mean + weekly])


def _latest_miss(history: MetricHistory, candidates: Floats, lags: Floats) -> Floats:
    """Each candidate's miss of the latest labelled window, in units of the misses before it."""
    misses = np.nan_to_num(np.abs(history.realized[:, None] - candidates))
    known = _recency(history, history.next_forecasts, history.replay_lag, np.inf) > 0
    latest, count = known.cumsum(axis=1).argmax(axis=1), known.sum(axis=1) - 1
    earlier = known & (np.arange(len(known)) < latest[:, None])
    ranked = np.sort(np.where(earlier[..., None], misses, np.inf), axis=1)
    # Of normal misses, 85% are within 1.44 standard deviations.
    usual = ranked[np.arange(len(known)), (0.85 * count).astype(int)].min(axis=1) / 1.44
    noise, variance = history.noise[latest], np.where(count > 0, usual**2, 0)
    # Misses far beyond sampling have long tails, and an old one is the less likely to have lasted.
    doubt = (variance - 3 * noise).clip(0) * 4 * lags * (1 + 4 / count.clip(1))
    deviation = np.sqrt(np.maximum(variance, noise) + doubt)
    return (count >= 0)[:, None] * misses[latest] / deviation[:, None]


def _recency(history: MetricHistory, forecasts: Floats, lag: float, half_life: float) -> Floats:
    """For each period, the weight of each miss known by then. The latest has a weight of 1."""
    gaps, seen = (
        history.ages - history.ages[:, None],
        np.isfinite(history.realized + forecasts[:, 0]),
    )
    known = (gaps >= lag) & seen
    known[-1] = seen
    nearest = np.where(known, gaps, gaps.max()).min(axis=1, keepdims=True)
    return known * 0.5 ** (np.abs(gaps - nearest) / half_life)


def _midmean(values: Floats, weights: Floats, doubt: float = 1e-12) -> Floats:
    """For each row of weights, the mean of the middle half, shrunk by ``doubt`` zeros."""
    order = np.argsort(values)
    upto, total = weights[:, order].cumsum(axis=1), weights.sum(axis=1, keepdims=True)
    inside = np.diff(upto.clip(total / 4, 3 * total / 4), axis=1, prepend=total / 4)
    return 2 * inside @ np.nan_to_num(values[order]) / (total[:, 0] + doubt)
