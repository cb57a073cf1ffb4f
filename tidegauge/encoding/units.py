"""Choosing what is permuted: rows, periods of a time column, or entities."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import cast

import numpy as np
import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.detectors.design import Integers
from tidegauge.dtypes import factorise, type_of, unnamed
from tidegauge.errors import InvalidData
from tidegauge.windows import DAY, Periods, smallest_pvalue

UNKNOWN = -1
_YEAR, _DECADE = 366, 3652


@dataclass(frozen=True, kw_only=True)
class Units:
    """The unit of a comparison.

    Attributes
    ----------
    name
        ``"row"``, ``"period"`` or an entity column.
    time_column
        The event time, whether or not its periods are the unit.
    labels
        Each pooled row's unit, from 0, or ``UNKNOWN`` where it is null. None for single rows.
    """

    name: str
    time_column: str | None
    periods: Periods | None
    labels: Integers | None


def choose_units(
    pooled: pl.DataFrame, reference_rows: int, settings: Settings, periods: Periods
) -> Units:
    """The unit that was asked for; else periods, if the table has a time column that allows it."""
    time_column, name = settings.time_column, settings.unit
    if time_column is None:
        time_column, adopted = _event_time(pooled, reference_rows, settings, periods)
        name = name or ("period" if adopted else "row")
    name = name or "period"
    cut = None
    if time_column is not None:
        times = unnamed(pooled, time_column)
        if type_of(times.dtype) != "time" or times.null_count() == len(times):
            raise InvalidData(f"the time column `{time_column}` holds no timestamps; name another")
        cut = _aligned(times, reference_rows, periods)
    if name == "row":
        return Units(name=name, time_column=time_column, periods=cut, labels=None)
    if name != "period":
        keys = unnamed(pooled, name)
    elif cut is None:
        raise InvalidData("unit is 'period' but there is no time column; name one")
    else:
        keys = cut.index(times)
    labels = _separate(keys, reference_rows)
    return Units(name=name, time_column=time_column, periods=cut, labels=labels)


def fill_unknown(
    units: Units, labels: Integers, reference_rows: int, rng: np.random.Generator
) -> Integers:
    """Make a row without an entity its own, and put one without a time in a period at random."""
    for window in (labels[:reference_rows], labels[reference_rows:]):
        unknown = window == UNKNOWN
        if units.name == "period" and not unknown.all():
            window[unknown] = rng.choice(window[~unknown], unknown.sum())
        else:
            window[unknown] = labels.max() + 1 + np.arange(unknown.sum())
    return labels


def _event_time(
    pooled: pl.DataFrame, reference_rows: int, settings: Settings, periods: Periods
) -> tuple[str | None, bool]:
    """The timestamp column most like an event time, and whether its periods can be the unit."""

    def merit(times: pl.Series) -> tuple[bool, int, float]:
        index = _aligned(times, reference_rows, periods).index(times)
        before, after = _distinct(index, reference_rows)
        enough = smallest_pvalue(len(before), len(after)) <= settings.alpha
        return enough and not before & after, -times.null_count(), -len(before) - len(after)

    merits = {
        name: merit(unnamed(pooled, name))
        for name, dtype in pooled.schema.items()
        if type_of(dtype) == "time"
        and name not in settings.columns.declared
        and _may_be_events(unnamed(pooled, name), reference_rows, apart=True)
    }
    for name in sorted(merits, key=merits.__getitem__, reverse=True):
        if _may_be_events(unnamed(pooled, name), reference_rows, apart=merits[name][0]):
            return name, merits[name][0]
    return None, False


def _may_be_events(times: pl.Series, reference_rows: int, *, apart: bool) -> bool:
    """False for dates such as sign-ups, of which both windows cover the same year.

    Periods that lie ``apart`` may interleave for up to a decade. Nor does a current window end a
    decade before its reference.
    """
    before, after = times[:reference_rows].drop_nulls(), times[reference_rows:].drop_nulls()
    if before.is_empty() or after.is_empty():
        return times.count() > 0
    firsts, lasts = zip(*(np.sort(w.dt.epoch("d"))[[0, -1]] for w in (before, after)), strict=True)
    shared = min(lasts) - max(firsts)
    return bool(shared <= (_DECADE if apart else _YEAR) and lasts[0] - lasts[1] < _DECADE)


def _distinct(keys: pl.Series, reference_rows: int) -> tuple[set[int], set[int]]:
    before, after = keys[:reference_rows], keys[reference_rows:]
    return set(before.drop_nulls().unique()), set(after.drop_nulls().unique())


def _aligned(times: pl.Series, reference_rows: int, periods: Periods) -> Periods:
    """Periods that begin where the two tables were cut, unless their origin is already fixed.

    Files of whole local days, stamped in UTC, would otherwise start and end with part of a day,
    which is unlike any whole one. The origin that gives the fewest pieces wins.
    """
    if periods.origin is not None:
        return periods
    periods = replace(periods, timezone=cast(pl.Datetime, times.dtype).time_zone or "UTC")
    grain = min(periods.length, timedelta(minutes=30))
    before, after = (
        window.dt.convert_time_zone("UTC").dt.truncate(grain).drop_nulls().unique()
        for window in (times[:reference_rows], times[reference_rows:])
    )
    step = DAY if periods.length > DAY else grain
    origins = [periods.start(0) + k * step for k in range(min(periods.length // step, 48))]
    candidates = [replace(periods, origin=origin) for origin in origins]
    return min(candidates, key=lambda c: c.index(before).n_unique() + c.index(after).n_unique())


def _separate(keys: pl.Series, reference_rows: int) -> Integers:
    """Number the units. The odd one with rows in both windows counts as one unit in each.

    Only when many are shared do they stay whole, for the design to pair them.
    """
    labels = factorise(keys)[1] + UNKNOWN
    before, after = (
        np.bincount(window + 1, minlength=labels.max() + 2)[1:] > 0
        for window in (labels[:reference_rows], labels[reference_rows:])
    )
    if (before & after).sum() <= max(2, min(before.sum(), after.sum()) / 10):
        current = labels[reference_rows:]
        current[current != UNKNOWN] += len(before)
    return labels
