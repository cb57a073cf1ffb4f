"""Seasonal links between periods, and which of a history's first periods to trust."""

from zoneinfo import ZoneInfo

import numpy as np

from tidegauge.detectors.design import Floats, Integers
from tidegauge.windows import DAY, Periods

_FEWEST_TRUSTED, _DEVIATIONS = 14, 12


def like_periods(periods: Periods, numbers: Integers) -> Integers:
    """Return 2 x periods: the index of the period a day earlier, and a week earlier, in local time.

    It is -1 if there is none, or if a day or a week is not a whole number of two or more periods.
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
    """Return series x periods: 1 for trusted first values, -1 for suspect ones, 0 for later ones.

    The first two weeks are learned without being judged, so that weekends become normal. A value
    among them is suspect if it is further than ``gross`` from the median, and also differs from the
    value a week or a day away.
    """
    seasonal = [row for row in links if row.max() >= 0]
    count = max(_FEWEST_TRUSTED, 2 * int(np.sum(seasonal[-1] < 0)) if seasonal else 0)
    count, partners = min(count, first_judged), np.full(values.shape[1], -1)
    if seasonal:  # The first season has none before it, so compare it with the next.
        later = np.flatnonzero(seasonal[-1] >= 0)
        partners[seasonal[-1][later]] = later
        partners[later] = seasonal[-1][later]
    start, partners = values[:, :count], partners[:count]
    deviations = np.abs(start - np.nanmedian(start, axis=1, keepdims=True))
    usual = _DEVIATIONS * np.nanmedian(deviations, axis=1, keepdims=True)
    unlike = (np.abs(start - values[:, partners]) > deviations / 2) & (partners >= 0)
    suspect = (deviations > np.maximum(usual, gross[:, :count])) & (unlike | (not seasonal))
    return np.pad(np.where(suspect, -1, 1), ((0, 0), (0, values.shape[1] - count)))
