"""Columns that only repeat the time column: its month, its weekday, or a label for each day."""

from collections.abc import Callable
from datetime import timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from tidegauge.encoding.levels import factorise
from tidegauge.schema.model import CalendarPart
from tidegauge.windows import DAY

_ZONES = sorted(range(-12, 15), key=abs)
_AGREEMENT = 0.9  # Summer time moves one row in 24 to another day.
_ENOUGH_VALUES = 5
_RECENT = 60 * DAY


class _Part(NamedTuple):
    """A calendar part: how to compute it, the words in its column names, and its cycle length."""

    of: Callable[[pl.Series], pl.Series]
    words: str
    cycle: timedelta = timedelta.max


_PARTS = {
    "year": _Part(lambda t: t.dt.year(), "year yr"),
    "month": _Part(lambda t: t.dt.month(), "month mnth mon mo ym"),
    "quarter": _Part(lambda t: t.dt.quarter(), "quarter qtr"),
    "day of the month": _Part(lambda t: t.dt.day(), "day dom dayofmonth"),
    "day of the year": _Part(lambda t: t.dt.ordinal_day(), "day doy dayofyear"),
    "weekday": _Part(lambda t: t.dt.weekday(), "weekday dow dayofweek week day", 7 * DAY),
    "week": _Part(lambda t: (t.dt.epoch("d") + 3) // 7, "week wk weekofyear"),
    "date": _Part(lambda t: t.dt.epoch("d"), "date day dt ds"),
    "hour": _Part(lambda t: t.dt.hour(), "hour hr", DAY),
}
_ONLY_NUMBERS = ("day of the month", "day of the year", "hour")


class Calendar:
    """Detects calendar columns, given some rows' sorted times and the length of a period."""

    def __init__(self, times: pl.Series, period: timedelta) -> None:
        self.times, self.period = times, period

    def part(self, values: pl.Series, word: str) -> CalendarPart | None:
        """Return the calendar part that a column repeats, if any. ``word`` ends the column's name.

        The values must change when the part does, and either equal it up to an offset or label it
        one to one. If there are too few values to show that, the name must match too.
        """
        known = values.is_not_null().to_numpy()
        values = values.drop_nulls()
        changes = (values[1:] != values[:-1]).sum()
        if values.is_empty() or changes > 2 * self._most_changes + 2:
            return None
        codes = factorise(values)[1]
        numbers = values.cast(pl.Float64).to_numpy() if values.dtype.is_numeric() else None
        distinct, best, most = int(codes.max()), None, _AGREEMENT
        for (name, hours), keys in self._keys.items():
            keys, named = keys[known], word in _PARTS[name].words.split()
            if not changes / 2 - 1 <= np.count_nonzero(np.diff(keys)) <= 2 * changes:
                continue
            proven = distinct >= _ENOUGH_VALUES or (distinct > 1 and (named or numbers is None))
            if numbers is not None and name != "week":
                shift = float(np.median(numbers - keys))
                share = float(np.mean(numbers == keys + shift))
                exact = shift == 0 and (named or name == "year" or (distinct > 1 and share == 1))
                if (exact or proven) and share > most:
                    best, most = CalendarPart(name=name, hours=hours, shift=shift), share
            if name not in _ONLY_NUMBERS and self._may_label(values, name, named, distinct):
                share = min(_explained(keys, codes), _explained(codes, keys)) - 1e-6
                if share > most:
                    best, most = CalendarPart(name=name, hours=hours, shift=None), share
        return best

    def _may_label(self, values: pl.Series, name: str, named: bool, distinct: int) -> bool:
        """Whether the values could label this part.

        Numbers count as labels of days only if they rise, since a daily measurement changes as
        often.
        """
        if distinct < (2 if named or values.dtype.is_temporal() else _ENOUGH_VALUES):
            return False
        if name == "weekday":
            return named or self.times[-1] - self.times[0] > 14 * DAY
        if not values.dtype.is_numeric() or (named and name != "date"):
            return True
        steps = np.diff(values.cast(pl.Float64).to_numpy())
        return bool(np.sum(steps < 0) <= np.sum(steps > 0) / 20)

    @cached_property
    def _keys(self) -> dict[tuple[str, int], np.ndarray]:
        """Each calendar part in each time zone, and for each first day of the week.

        Parts whose cycle fits in one period are left out, since they can be tested as features.
        """
        weeks = [zone - 24 * day for day in range(7) for zone in _ZONES if -12 <= zone < 12]
        moments = self.times.dt.epoch("us").to_numpy()
        found: dict[tuple[str, int], np.ndarray] = {}
        for name, part in _PARTS.items():
            if self.period < part.cycle:
                zones = weeks if name == "week" else _ZONES
                local = np.add.outer(np.array(zones) * 3_600_000_000, moments).ravel()
                keys = part.of(pl.Series(local).cast(pl.Datetime("us"))).cast(pl.Int64).to_numpy()
                found |= {
                    (name, z): k for z, k in zip(zones, np.split(keys, len(zones)), strict=True)
                }
        return found

    @cached_property
    def _most_changes(self) -> int:
        return self.times.dt.truncate(min(self.period, DAY)).n_unique()


def disagrees(part: CalendarPart, rows: pl.DataFrame, past: pl.DataFrame) -> pl.Series:
    """Whether each row's ``value`` is wrong for its ``time``, given the labels of ``past`` rows.

    A part that is new must not reuse a recent label. The time zone may be off by an hour, for
    summer time, or by 14 hours for parts that seldom change.
    """
    past = past.select("time", "value").drop_nulls()
    past = past.with_columns(key=_keys(past["time"], part.name, part.hours))
    labels = past.group_by("key").agg(pl.col("value").mode().min(), pl.max("time"))
    recent = labels.filter(pl.col("time") > pl.max("time") - _RECENT)
    labels = recent if part.name in ("month", "quarter") else labels  # The year may be in them.

    def wrong(hours: int) -> pl.Series:
        keys = _keys(rows["time"], part.name, hours)
        if part.shift is not None:
            return rows["value"] != keys + part.shift
        expected = keys.replace_strict(labels["key"], labels["value"], default=None)
        stale = rows["value"].is_in(recent["value"].implode()).set(keys.is_null(), None)
        return (rows["value"] != expected).zip_with(expected.is_not_null(), stale)

    doubt = 14 if part.name in ("year", "quarter", "month", "week") else 1
    return wrong(part.hours) & wrong(part.hours - doubt) & wrong(part.hours + doubt)


def _keys(times: pl.Series, name: str, hours: int) -> pl.Series:
    """Compute a calendar part of each time, on a clock ``hours`` ahead of UTC."""
    local = times.dt.convert_time_zone("UTC").dt.replace_time_zone(None) + timedelta(hours=hours)
    return _PARTS[name].of(local).cast(pl.Int64)


def _explained(keys: np.ndarray, codes: np.ndarray) -> float:
    """The share of rows that have the commonest code of their key."""
    keys, codes = (np.unique(each, return_inverse=True)[1] for each in (keys, codes))
    pairs, counts = np.unique(keys * len(keys) + codes, return_counts=True)
    firsts = np.flatnonzero(np.diff(pairs // len(keys), prepend=-1))
    return np.maximum.reduceat(counts, firsts).sum() / len(keys)
