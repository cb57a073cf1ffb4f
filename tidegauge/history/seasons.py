"""Which earlier periods are like each period, and which of a history's first ones to trust."""

from zoneinfo import ZoneInfo

import numpy as np

from tidegauge.detectors.design import Floats, Integers
from tidegauge.windows import DAY, Periods

_FEWEST_TRUSTED, _DEVIATIONS = 14, 12


def like_periods(periods: Periods, numbers: Integers) -> Integers:
    """2 x periods: the position of the one a day before and a week before, on the local clock.

    It is -1 where there is none, or where a day or a week is no whole number of periods above one.
    """
    places, links = np.arange(len(numbers)), np.full((2, len(numbers)), -1)
    offsets = np.zeros(len(numbers))
    if periods.length < DAY and periods.timezone != "UTC":
        clocks = (periods.start(int(k)).astimezone(ZoneInfo(periods.timezone)) for k in numbers)
        offsets = np.array([(clock.utcoffset() or 0 * DAY) / periods.length for clock in clocks])
    for row, cycle in zip(links, (DAY, 7 * DAY), strict=True):
        if cycle > periods.length and not cycle % periods.length:
            earlier = places - cycle // periods.length
            row[:] = (earlier + np.fix(offsets - offsets[earlier.clip(0)])).clip(-1)
    return links


def trusted_start(values: Floats, gross: Floats, links: Integers, first_judged: int) -> Integers:
    """Series x periods: 1 for values that teach unjudged, -1 for suspect ones, and later 0.

    Two weeks are trusted, so that weekends are learned. A value among them is suspect if it lies
    further than ``gross`` from the middle one, and is unlike that of the week or the day before.
    """
    seasonal = [row for row in links if row.max() >= 0]
    count = max(_FEWEST_TRUSTED, 2 * int(np.sum(seasonal[-1] < 0)) if seasonal else 0)
    count, partners = min(count, first_judged), np.full(values.shape[1], -1)
    if seasonal:  # The first season has only the next to be like.
        later = np.flatnonzero(seasonal[-1] >= 0)
        partners[seasonal[-1][later]] = later
        partners[later] = seasonal[-1][later]
    start, partners = values[:, :count], partners[:count]
    deviations = np.abs(start - np.nanmedian(start, axis=1, keepdims=True))
    usual = _DEVIATIONS * np.nanmedian(deviations, axis=1, keepdims=True)
    unlike = (np.abs(start - values[:, partners]) > deviations / 2) & (partners >= 0)
    suspect = (deviations > np.maximum(usual, gross[:, :count])) & (unlike | (not seasonal))
    return np.pad(np.where(suspect, -1, 1), ((0, 0), (0, values.shape[1] - count)))
