"""Detecting small lasting changes, which no single period would show."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tidegauge.detectors.design import Floats, Integers
from tidegauge.history.forecasts import STILL_AWAY, Track

STRETCH = 7
"""The periods that a moving mean covers."""
_SEGMENT, _STANDARD_ERRORS = 35, 3.2


def moving_means(values: Floats, noise: Floats, length: int = STRETCH) -> tuple[Floats, Floats]:
    """Means of each stretch of series x periods, and their standard errors from sampling alone.

    The highest and lowest of five or more values are left out, so that no one period decides.
    """
    stretches, variances = (
        sliding_window_view(
            np.pad(each, ((0, 0), (length - 1, 0)), constant_values=np.nan), length, 1
        )
        for each in (values, noise**2)
    )
    stretches, place = np.sort(stretches), np.arange(length)
    count = np.isfinite(stretches).sum(axis=2, keepdims=True)
    kept = (place >= (count > 4)) & (place < count - (count > 4))
    known = (count[..., 0] > length / 2) & np.isfinite(values)
    means = np.where(known, np.mean(stretches, axis=2, where=kept), np.nan)
    return means, np.sqrt(np.nanmean(variances, axis=2) / count[..., 0])


def persistence(values: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Each series' variance between periods, and the correlation of neighbouring periods.

    Both are biased low in a short series, and are corrected as for an AR(1) process (Kendall 1954).
    One series says little about its correlation, so those that vary by more than sampling share it.
    """
    count = np.isfinite(values).sum(axis=1)
    centred = values - np.nanmean(values, axis=1, keepdims=True)
    variance = np.nanmean(centred**2, axis=1)
    rho = np.nan_to_num(np.nanmean(centred[:, 1:] * centred[:, :-1], axis=1) / variance)
    rho, varying = rho + (1 + 4 * rho) / count, variance > 2 * np.nanmean(noise**2, axis=1)
    if varying.any():
        shared = len(rho[varying]) / (len(rho[varying]) + 3)
        rho[varying] += shared * (rho[varying].mean() - rho[varying])
    rho = np.clip(rho, 0, 0.9)
    return variance / (1 - share_left(rho, count).clip(max=0.7)), rho


def is_noise(values: Floats, noise: Floats) -> bool:
    """Whether the series show no variance beyond sampling noise, and no autocorrelation."""
    scores = (values - np.nanmean(values, axis=1, keepdims=True)) / noise
    scores = scores[np.nanstd(scores, axis=1) > 0.1]
    count = np.isfinite(scores).sum(axis=1)
    ratios = np.nansum(scores**2, axis=1) / (count - 1)
    rho = np.nansum(scores[:, 1:] * scores[:, :-1], axis=1) / np.nansum(scores**2, axis=1)
    # Both in standard errors: of a variance on Wilson and Hilferty's scale, and of a correlation.
    excess, alike = (np.cbrt(ratios) - 1) * np.sqrt(4.5 * count), (rho + 1 / count) * count**0.5
    return bool(len(scores)) and all(
        each.max() < 3 and each.sum() < 2.3 * len(each) ** 0.5 for each in (excess, alike)
    )


def share_left(rho: Floats, count: Floats | int) -> Floats:
    """The variance of a mean of ``count`` neighbouring periods, as a share of one period's."""
    lost = 2 * rho * (1 - rho**count) / (count * (1 - rho) ** 2)
    return ((1 + rho) / (1 - rho) - lost) / count


def hold_to_reference(
    values: Floats,
    noise: Floats,
    least: Floats,
    reference: Floats,
    reference_noise: Floats,
    *,
    length: int,
    first_judged: int,
    strictness: float,
    restart: Integers | None = None,
    latest: Floats | None = None,
    reference_periods: int | None = None,
) -> tuple[Floats, Track]:
    """Compare moving means with a fixed reference level, allowing for normal variation.

    That variation is the median over several segments of the past, so neither a step nor one odd
    period widens the limit.

    If the reference took over in a series' period ``restart``, earlier periods are not compared
    with it. Any value between its level and its ``latest`` value is then in range. The fewer
    ``reference_periods`` it covers, the wider the limit.
    """
    means, errors = moving_means(values, noise, length)
    past, spreads = max(min(first_judged, values.shape[1] - length), STRETCH), []
    drawn_from = reference_periods or max(reference.shape[1], _SEGMENT)
    for first in np.linspace(0, max(past - _SEGMENT, 0), 5).astype(int):
        segment = values[:, first : min(first + _SEGMENT, past)]
        variance, rho = persistence(segment, noise[:, :past])
        shares = share_left(rho, length) + share_left(rho, drawn_from)
        # A variance from few periods is itself uncertain, as in Student's t.
        spreads.append(variance * shares * (1 + 8 / np.isfinite(segment).sum(axis=1)))
    variance = np.nanmedian(spreads, axis=0)[:, None]
    sampling = np.nanmean(reference_noise**2, axis=1, keepdims=True) / reference.shape[1]
    limit = strictness * _STANDARD_ERRORS * np.sqrt(np.maximum(variance, errors**2) + sampling)
    below, above = np.maximum(limit, least[:, :1]), np.maximum(limit, least[:, 1:])
    level = np.nanmedian(reference, axis=1, keepdims=True) + np.zeros(means.shape)
    if latest is not None:
        low, high = np.fmin(level, latest[:, None]), np.fmax(level, latest[:, None])
        level = np.where(np.isfinite(means), np.clip(means, low, high), level)
    if restart is not None:
        means = _since_restart(means, values, level, restart, length)
    score = np.maximum((level - means) / below, (means - level) / above)
    since = np.full(means.shape, -1)
    began = since[:, 0].copy()
    for t, ratio in enumerate(score.T):
        away = (ratio >= 1) | ((began >= 0) & ~(ratio <= STILL_AWAY))
        since[:, t] = began = np.where(away, np.where(began >= 0, began, t), -1)
    score = np.nan_to_num(np.where(since >= 0, np.maximum(score, 1), score))
    return means, Track(
        level, level - below, level + above, score, since, np.zeros(means.shape, bool)
    )


def _since_restart(
    means: Floats, values: Floats, level: Floats, restart: Integers, length: int
) -> Floats:
    """Shorten each mean that starts before the restart, if that brings it nearer the level.

    The change that the new reference includes began at an unknown earlier period.
    """
    periods = np.arange(means.shape[1])
    nearest = np.where(periods >= restart[:, None], means, np.nan)
    for t in periods[restart.min(initial=len(periods)) : restart.max(initial=0) + length - 1]:
        for first in range(max(t - length + 2, 0), t + 1):
            shorter = np.nanmean(values[:, first : t + 1], axis=1)
            nearer = np.abs(shorter - level[:, t]) < np.abs(nearest[:, t] - level[:, t])
            nearest[:, t] = np.where(nearer & (first <= restart), shorter, nearest[:, t])
    return nearest
