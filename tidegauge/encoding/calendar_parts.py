"""Recognising columns that only repeat the time column: its month, its date, its epoch."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np
import polars as pl

from tidegauge.windows import DAY

# A row's local date may be that of any time zone.
_OFFSETS = (timedelta(hours=-12), timedelta(0), timedelta(hours=14))
_PROBED_ROWS = 30
_WEEK = "week wk weekofyear"


@dataclass(frozen=True)
class _Part:
    label: str
    names: str
    of: Callable[[pl.Series], pl.Series]
    cycle: timedelta = timedelta.max


_PARTS = (
    _Part("year", "year yr", lambda t: t.dt.year()),
    _Part("month", "month mnth mon mo", lambda t: t.dt.month()),
    _Part("quarter", "quarter qtr", lambda t: t.dt.quarter()),
    _Part("week", _WEEK, lambda t: t.dt.week()),
    _Part("day of the month", "day dom dayofmonth", lambda t: t.dt.day()),
    _Part("day of the year", "day doy dayofyear", lambda t: t.dt.ordinal_day()),
    _Part("weekday", "weekday dow dayofweek week day", lambda t: t.dt.weekday(), 7 * DAY),
    _Part("date", "date day dt ds", lambda t: t.dt.epoch("d")),
    _Part("date", "", lambda t: t.dt.strftime("%Y%m%d").cast(pl.Int32)),
    _Part("month", "month ym", lambda t: t.dt.strftime("%Y%m").cast(pl.Int32)),
)


@dataclass(frozen=True)
class Calendar:
    """The pooled rows' times, and the length of a period."""

    times: pl.Series
    period: timedelta

    def part(self, values: pl.Series, last_word: str) -> str | None:
        """The part of the time that a column repeats in every row, if it does.

        It must hold the part's very numbers or, when its name ends in a word for the part, the
        numbers counted from elsewhere or a label for each. A cycle that fits in a period is kept,
        since its mix says something about the data.
        """
        probe = values.gather(self._probed)
        if not probe.count():
            return None
        if all(_spells_time(*pair) for pair in ((probe, self._probe), (values, self.times))):
            return "time"
        if last_word in ("hour", "hr") and self.period < DAY and values.dtype.is_numeric():
            return "hour" if ((values - self.times.dt.hour()) % 24).n_unique() <= 2 else None
        if last_word in _WEEK.split() and self._counts_weeks(values):
            return "week"
        for part, likely in zip(_PARTS, self._likely(probe), strict=True):
            named = last_word in part.names.split()
            if self.period < part.cycle and (named or likely):
                pairs = pl.DataFrame({"time": self._hours, "value": values}).drop_nulls().unique()
                if _repeats(pairs["value"], _in_any_zone(part, pairs["time"]), part, named):
                    return part.label
        return None

    def start(self, moments: pl.Series) -> str | None:
        """The part of the time that a timestamp column holds the start of, in every row."""
        for label, starts in self._starts.items():
            gaps = moments.dt.epoch() - starts
            if gaps.count() and (gaps == 0).all():
                return label
        return None

    def _likely(self, probe: pl.Series) -> np.ndarray:
        """For each part, whether the probed rows hold its very numbers."""
        if not probe.dtype.is_numeric():
            return np.zeros(len(_PARTS), dtype=bool)
        numbers = probe.cast(pl.Float64).to_numpy()
        return ((numbers == self._probed_parts).any(axis=1) | np.isnan(numbers)).all(axis=1)

    def _counts_weeks(self, values: pl.Series) -> bool:
        """Whether one value follows another, a week each, whichever day weeks start on."""
        frame = pl.DataFrame({"time": self.times.dt.epoch("s"), "value": values}).drop_nulls()
        lives = frame.group_by("value").agg(first=pl.min("time"), last=pl.max("time")).sort("first")
        first, last = (lives[end].to_numpy() / (7 * 86_400) for end in ("first", "last"))
        in_turn = len(lives) > 1 and (first[1:] > last[:-1]).all()
        return bool(
            in_turn and (last - first < 8 / 7).all() and len(lives) <= last[-1] - first[0] + 3
        )

    @cached_property
    def _starts(self) -> dict[str, pl.Series]:
        lengths = {"time": "1us", "date": "1d", "month": "1mo"}
        return {label: self.times.dt.truncate(every).dt.epoch() for label, every in lengths.items()}

    @cached_property
    def _hours(self) -> pl.Series:
        return self.times.dt.convert_time_zone("UTC").dt.truncate("1h")

    @cached_property
    def _probed(self) -> np.ndarray:
        known = self.times.is_not_null().arg_true().to_numpy()
        return known[np.linspace(0, len(known) - 1, _PROBED_ROWS).astype(int)]

    @cached_property
    def _probe(self) -> pl.Series:
        return self.times.gather(self._probed).dt.convert_time_zone("UTC")

    @cached_property
    def _probed_parts(self) -> np.ndarray:
        return np.array([_in_any_zone(part, self._probe) for part in _PARTS])


def _in_any_zone(part: _Part, times: pl.Series) -> np.ndarray:
    """Offsets x rows."""
    return np.array([part.of(times + offset).to_numpy() for offset in _OFFSETS], dtype=np.int64)


def _repeats(values: pl.Series, parts: np.ndarray, part: _Part, named: bool) -> bool:
    if values.n_unique() == 1:
        return named and _equals(values, parts, shifted=False)
    if named and (values.dtype == pl.String or part.label == "weekday"):
        return _labels(values, parts)
    return _equals(values, parts, shifted=named)


def _equals(values: pl.Series, parts: np.ndarray, *, shifted: bool) -> bool:
    if not values.dtype.is_numeric():
        return False
    gaps = (values.cast(pl.Float64).to_numpy() - parts)[:, values.is_not_null().to_numpy()]
    return any((gaps == shift).any(axis=0).all() for shift in (gaps[:, 0] if shifted else [0]))


def _labels(values: pl.Series, parts: np.ndarray) -> bool:
    """Whether there are about as many values as parts, and each value keeps to one part."""
    codes = values.rank("dense").to_numpy() - 1
    if abs(int(codes.max()) + 1 - len(np.unique(parts[1]))) > 1:
        return False
    own = (parts[:, codes == code] for code in range(codes.max() + 1))
    return all(any((rows == first).any(axis=0).all() for first in rows[:, 0]) for rows in own)


def _spells_time(values: pl.Series, times: pl.Series) -> bool:
    """Whether each value is its row's time, to within two days, as an epoch or an ISO date."""
    if values.dtype == pl.String:
        spellings = [values.str.head(10).str.to_date("%F", strict=False).dt.epoch("s").to_numpy()]
    else:
        spellings = [values.cast(pl.Float64).to_numpy() / scale for scale in (1, 1e3, 1e6, 1e9)]
    known = (values.is_not_null() & times.is_not_null()).to_numpy()
    seconds = times.dt.epoch("s").to_numpy()
    return any((np.abs(spelt - seconds)[known] < 2 * 86_400).all() for spelt in spellings)
