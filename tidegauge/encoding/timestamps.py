"""Timestamps other than the event time, as numbers: seconds after it, or years."""

import numpy as np
import polars as pl

from tidegauge.encoding.epochs import SECONDS_A_YEAR, from_epoch
from tidegauge.encoding.rare import COMMON_ROWS


def placeholders(times: pl.Series, origins: pl.Series) -> list[float]:
    """Moments such as 1970-01-01 for "never", in years: far from all others and from the events."""
    moments, rows = np.unique(years(times).drop_nulls(), return_counts=True)
    gaps, events = np.diff(moments, prepend=-np.inf, append=np.inf), years(origins)
    alone = moments[(gaps[:-1] > 1) & (gaps[1:] > 1) & (rows >= COMMON_ROWS)]
    return [moment for moment in alone.tolist() if not (events - moment).abs().lt(1).any()]


def moves_with(times: pl.Series, origins: pl.Series, dummies: list[float]) -> bool:
    """False for dates that stay put, such as a release date, whose offsets would always drift."""
    real = ~years(times).is_in(dummies)
    times, origins = times.filter(real), origins.filter(real)
    return _dependence(years(times), origins) > _dependence(offsets(times, origins, []), origins)


def years(times: pl.Series) -> pl.Series:
    return 1970 + _microseconds(times) / 1e6 / SECONDS_A_YEAR


def offsets(times: pl.Series, origins: pl.Series, dummies: list[float]) -> pl.Series:
    """Seconds after the origins. Placeholder dates are infinite, or their offsets would grow."""
    seconds = (_microseconds(times) - _microseconds(origins)) / 1e6
    return seconds.zip_with(~years(times).is_in(dummies), seconds * np.inf) if dummies else seconds


def _dependence(values: pl.Series, origins: pl.Series) -> float:
    """How far the rows below some value lean early or late, in standard errors.

    Dates that span decades show a tie to a few weeks only at their ends, so all cuts are tried.
    """
    known = values.is_not_null() & origins.is_not_null()
    numbers, times = values.filter(known).to_numpy(), years(origins).filter(known).to_numpy()
    order, rows = np.argsort(numbers), len(numbers)
    below = np.flatnonzero(np.diff(numbers[order])) + 1
    if not len(below) or not np.ptp(times):
        return 0
    sums = np.abs(np.cumsum((times[order] - times.mean()) / times.std())[below - 1])
    return np.max(sums / np.sqrt(below * (1 - below / rows)))


def _microseconds(times: pl.Series) -> pl.Series:
    if times.dtype == pl.String:  # Rows sent to a served model arrive as JSON.
        times = times.str.to_datetime(time_unit="us", time_zone="UTC")
    elif times.dtype.is_numeric():
        times = times.to_frame().select(from_epoch(pl.first(), times.dtype)).to_series()
    return times.cast(pl.Int64, strict=False)
