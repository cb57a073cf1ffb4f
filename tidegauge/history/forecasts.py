"""Judge each value of a series against its forecast, in units of past forecast errors.

A "miss" is a forecast error, and a "departure" is a run of values outside the expected range.
Departures do not update the forecast, so a lasting fault stays out of range.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats, Integers
from tidegauge.detectors.jit import jit

_WINDOWS = (28, 3, 4, 4)
"""Forecasts are medians of the last 28 values, the last 3, and 4 at each of two seasonal lags."""
_SEASON = 90
"""With fewer values than this, a trend easily passes all of them."""
GROSS = 2.5
"""A departure of this many times the limit is gross: it is never learned as normal variation."""
STILL_AWAY = 0.6
"""A departure goes on while it keeps this share of the distance that opened it."""


class Limits(NamedTuple):
    """How far a value may lie from its forecast. The largest of these limits applies.

    Attributes
    ----------
    worst, mean, noise
        Multiples of the second worst miss on that side, the mean miss, and the standard error.
    caution
        The limit is wider by a factor of 1 + ``caution`` / the misses so far.
    beyond
        A value is also out of range if it passes all past values by this share of their span.
    patience
        The periods after which a mild departure becomes the baseline.
    habits
        Whether a brief departure is ignored if it also occurred in the two previous seasonal
        periods, such as the last two Sundays.
    """

    worst: float
    mean: float
    noise: float
    caution: float
    beyond: float = np.inf
    patience: float = 42
    habits: bool = False


class Track(NamedTuple):
    """For each series and period: its forecast and range, and the departure that it is part of.

    Attributes
    ----------
    score
        The miss as a share of its limit. It is at least 1 throughout a departure.
    since
        The period in which the departure began or last took another step, or -1.
    settled
        Whether a departure lasted so long that it became the baseline in this period.
    """

    forecast: Floats
    low: Floats
    high: Floats
    score: Floats
    since: NDArray[np.int64]
    settled: NDArray[np.bool_]


def follow(
    values: Floats,
    noise: Floats,
    least: Floats,
    limits: Floats,
    *,
    longest: float,
    links: Integers,
    trusted: Integers,
    restart: int | Integers = -1,
    lag: int = 1,
) -> Track:
    """Forecast and judge an array of series x periods, one period at a time.

    Parameters
    ----------
    least
        Series x 2: the smallest fall and rise that can be a departure.
    limits
        The ``Limits`` of each series, as a row.
    longest
        The periods after which even a gross departure becomes the baseline.
    links, trusted
        From ``like_periods`` and ``trusted_start``.
    restart
        The period from which the data is the new baseline, for all series or for each.
    lag
        How many periods old a value must be to update the forecast. Moving averages need over 1.
    """
    forecast, low, high = np.full((3, *values.shape), np.nan)
    score, since = np.zeros(values.shape), np.full(values.shape, -1)
    track = Track(forecast, low, high, score, since, np.zeros(values.shape, bool))
    previous = np.arange(values.shape[1]) - 1
    links = np.vstack([previous, previous, links])
    restarts = np.full(len(values), restart, np.int64)
    _follow(values, noise, least, limits, longest, links, trusted, restarts, lag, *track)
    return track


@jit
def _median_before(taught: Floats, last: int, earlier: Integers, count: int, room: Floats) -> float:
    """The median of the ``count`` latest values at ``last``, ``earlier[last]`` and so on."""
    found = 0
    while last >= 0 and found < count:
        value, place = taught[last], found
        if not np.isnan(value):
            while place > 0 and room[place - 1] > value:
                room[place] = room[place - 1]
                place -= 1
            room[place] = value
            found += 1
        last = earlier[last]
    return (room[found // 2] + room[(found - 1) // 2]) / 2 if found else np.nan


@jit
def _learn(misses: Floats, worst: Floats, total: Floats, count: Floats) -> None:
    for f in range(len(misses)):
        size = abs(misses[f])
        if not np.isnan(size):
            top = worst[f, int(misses[f] > 0)]
            top[1], top[0] = max(min(size, top[0]), top[1]), max(size, top[0])
            total[f], count[f] = total[f] + size, count[f] + 1


@jit
def _is_habit(values: Floats, taught: Floats, links: Integers, t: int, miss: float) -> bool:
    """Whether the two previous seasonal periods had a similar value, also left unlearned."""
    for earlier in links:
        last, alike = earlier[t], 0
        while alike < 2 and last >= 0 and np.isnan(taught[last]):
            if not abs(values[last] - values[t]) < abs(miss) / 2:
                break
            last, alike = earlier[last], alike + 1
        if alike == 2 and not np.isnan(taught[earlier[t] : t]).all():
            return True
    return False


@jit
def _follow(  # type: ignore[no-untyped-def]
    series, noises, leasts, limits, longest, links, trusted, restarts, lag,
    forecast, low, high, score, since, settled,
):  # fmt: skip
    periods, room = series.shape[1], np.empty(_WINDOWS[0])
    for m in range(len(series)):
        values, noise = series[m], noises[m]
        by_worst, by_mean, by_noise, caution, beyond, patience, habits = limits[m]
        taught, misses = np.full(periods, np.nan), np.full((periods, len(links)), np.nan)
        # For each forecast: the two worst misses on each side, and the sum and count of all.
        worst, total, count = (
            np.zeros((len(links), 2, 2)),
            np.zeros(len(links)),
            np.zeros(len(links)),
        )
        guesses, oddity, limit = np.empty(len(links)), np.empty(len(links)), np.empty(2)
        began, step, side, peak, lessons, usual_noise = -1, -1, 0, 0.0, 0, 0.0
        lowest, highest, jump = np.inf, -np.inf, 0.0
        for t in range(periods):
            if t >= lag and began < 0:
                _learn(misses[t - lag], worst, total, count)
            if t == restarts[m]:
                taught[:t], began = np.nan, -1
            value = values[t]
            if np.isnan(value):
                since[m, t] = step if began >= 0 else -1
                continue
            best, best_loss = 0, np.inf
            for f in range(len(links)):
                last = links[f, t] if f > 1 else (t if began < 0 else began) - lag
                guesses[f] = _median_before(taught, last, links[f], _WINDOWS[f], room)
                if count[f] >= 5 and not np.isnan(guesses[f]):
                    loss = (total[f] - worst[f, 0, 0] - worst[f, 1, 0]) / (count[f] - 2)
                    if loss * (1 + 0.05 * f) < best_loss:
                        best, best_loss = f, loss * (1 + 0.05 * f)
            # A period with few rows misses by more, and is not odd for that.
            weight = max(noise[t] / usual_noise, 1) if usual_noise else 1.0
            miss, ratio = value - guesses[best], 0.0
            if best_loss < np.inf and not np.isnan(miss):
                for s in range(2):
                    past = max(worst[best, s, 1], worst[best, 1 - s, 1] / 2) * by_worst
                    past = max(past, best_loss * by_mean)
                    if beyond < np.inf:
                        edge = highest - guesses[best] if s else guesses[best] - lowest
                        margin = max(beyond * (highest - lowest), 2 * best_loss)
                        past = min(past, edge + margin * max(_SEASON / lessons, 1))
                    past *= 1 + caution / count[best]
                    limit[s] = max(past * weight, noise[t] * by_noise, leasts[m, s])
                    # A value that only returns to the long-run median has not departed.
                    if best == 1 or not (s or habits):
                        back = (guesses[0] - guesses[best]) * (1 if s else -1)
                        limit[s] = max(limit[s], back + leasts[m, s])
                forecast[m, t] = guesses[best]
                low[m, t], high[m, t] = guesses[best] - limit[0], guesses[best] + limit[1]
                ratio = abs(miss) / limit[int(miss > 0)] if trusted[m, t] < 1 else 0.0
            elif trusted[m, t] < 0:
                continue
            if (
                habits
                and began < 0
                and ratio >= 1
                and _is_habit(values, taught, links[2:], t, miss)
            ):
                continue
            goes_on = began >= 0 and int(miss > 0) == side and ratio > STILL_AWAY
            if began >= 0 and not goes_on and t - began <= 2 * lag and peak < GROSS:
                _learn(oddity, worst, total, count)  # It was brief and mild, and may recur.
            if ratio < 1 and not goes_on:
                if began >= 0:
                    taught[max(began - lag + 1, 0) : began] = np.nan
                began, taught[t], score[m, t], lessons = -1, value, ratio, lessons + 1
                lowest, highest = min(lowest, value), max(highest, value)
                misses[t] = (value - guesses) / weight
                usual_noise += (noise[t] - usual_noise) / lessons
                continue
            if not goes_on:
                began, step, side, peak, jump = t, t, int(miss > 0), ratio, ratio
                oddity[:] = (value - guesses) / weight
            elif ratio > peak + 1.5:
                step, jump = t, ratio
            peak = max(peak, ratio)
            score[m, t], since[m, t] = max(ratio, 1), step
            if t - began >= (patience if jump < GROSS else longest):  # A trend is never gross.
                taught[:began], taught[began : t + 1] = np.nan, values[began : t + 1]
                lowest, highest = min(lowest, np.nanmin(taught)), max(highest, np.nanmax(taught))
                began, settled[m, t] = -1, True
