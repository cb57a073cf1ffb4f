"""From several calibrations' past misses of one metric to one estimate, and its interval.

Arrays have a row for each period, oldest first, and a last one for the current window. Values are
on a scale where their noise does not depend on their level.
"""

from dataclasses import dataclass

import numpy as np

from tidegauge.detectors.design import Floats

Z90 = 1.645
K = dict(eta=0.7, hl=12, bias=8, shrink=2, z0=3.0, tau=(np.inf, 30, 10, 6, 3), floor=0.3, q=0.9)


@dataclass(frozen=True, kw_only=True)
class Record:
    """One metric's history.

    Attributes
    ----------
    forecasts, next_forecasts
        Periods x calibrations, with labels ``replay_lag`` late and one window late.
    realized
        NaN where it is not known.
    noise
        The variance that sampling gives to each realized value.
    """

    ages: Floats
    replay_lag: float
    forecasts: Floats
    next_forecasts: Floats
    realized: Floats
    noise: Floats
    row_noise: float


@dataclass(frozen=True)
class Blend:
    """Each period's estimate is its calibrations' forecasts times ``weights``, plus ``offsets``."""

    weights: Floats
    offsets: Floats
    estimates: Floats


def blend(record: Record) -> Blend:
    ages, forecasts = record.ages, record.forecasts
    misses = record.realized[:, None] - forecasts
    seen = ~np.isnan(misses[:, 0])
    misses = np.nan_to_num(misses)
    gaps = ages - ages[:, None]
    known = (gaps >= record.replay_lag) & seen
    recency = known * 0.5 ** (np.abs(gaps) / K["hl"])
    losses = recency @ np.abs(misses)
    scale = (losses.min(axis=1) + np.sqrt(record.noise)) / (recency.sum(axis=1) + 1)
    lags = np.r_[np.full(len(ages) - 1, record.replay_lag), ages[-2]]
    logits = -K["eta"] * losses / scale[:, None] - np.minimum(lags[:, None] / K["tau"], 8)
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return Blend(weights, np.zeros(len(ages)), (weights * forecasts).sum(axis=1))


def half_width(record: Record, blended: Blend, uncertainty: float) -> float:
    misses = record.realized - blended.estimates
    seen = ~np.isnan(misses)
    excess = 0.0
    if seen.any():
        excess = max(0, np.quantile((misses[seen] / Z90) ** 2 - record.noise[seen], K["q"]))
    return Z90 * float(np.sqrt(record.noise[-1] + uncertainty + excess))
