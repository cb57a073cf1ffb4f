"""Columns that would separate any two windows by construction, and so are left out.

A column left out is never watched, so each rule is strict.
"""

import re
from collections.abc import Callable
from datetime import timedelta

import numpy as np
import polars as pl

from tidegauge.encoding.schema import kind_of
from tidegauge.windows import DAY, Periods

_KEY_NAME = re.compile(
    r"(^|[\W_])(id|uid|uuid|guid|key|pk|index|idx|seq|rowid|rownum)([\W_]*\d*$)|^unnamed|^$"
)
_NEAR_UNIQUE = 0.95
_SAMPLED_ROWS = 2000

# Each calendar part, the words that name it, and how long a period must be to hold all its values.
_PARTS: dict[str, tuple[Callable[[pl.Series], pl.Series], str, timedelta]] = {
    "year": (lambda t: t.dt.year(), "year|yr", timedelta.max),
    "quarter": (lambda t: t.dt.quarter(), "quarter|qtr", timedelta.max),
    "month": (lambda t: t.dt.month(), "month|mnth|mon|mo", timedelta.max),
    "month and year": (lambda t: t.dt.year() * 100 + t.dt.month(), "month|ym", timedelta.max),
    "week": (lambda t: t.dt.week(), "week|wk|weekofyear", timedelta.max),
    "day of the month": (lambda t: t.dt.day(), "day|dom|dayofmonth", timedelta.max),
    "day of the year": (lambda t: t.dt.ordinal_day(), "day|doy|dayofyear", timedelta.max),
    "date": (lambda t: t.dt.date().cast(pl.Int32), "date|day|dt|ds|dteday", timedelta.max),
    "weekday": (lambda t: t.dt.weekday(), "weekday|dow|dayofweek|day", 7 * DAY),
    "hour": (lambda t: t.dt.hour(), "hour|hr", DAY),
}


def reason_to_skip(
    values: pl.Series,
    reference_rows: int,
    times: pl.Series | None,
    periods: Periods | None,
    *,
    declared: bool = False,
) -> str | None:
    """Why a pooled column is left out, if it is. A ``declared`` one is kept if it can be tested."""
    kind = kind_of(values.dtype)
    if values.null_count() == len(values):
        return "null in both windows"
    if kind == "other":
        return f"{values.dtype.base_type()} values are not tested; unnest or encode them"
    if declared or kind not in ("number", "text"):
        return None
    if times is not None and (part := _calendar_part(values, times, periods or Periods())):
        return f"the {part} of `{times.name}`"
    if kind == "text":
        return _unique_text(values.drop_nulls())
    return _identifier(values, reference_rows, times)


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).strip().lower()


def _unique_text(values: pl.Series) -> str | None:
    if len(values) < 40 or values.n_unique() < _NEAR_UNIQUE * len(values):
        return None
    if values.head(_SAMPLED_ROWS).str.count_matches(" ").median() >= 3:  # type: ignore[operator]
        return "free text; list it under columns.text to watch its meaning"
    return "a near-unique key"


def _identifier(values: pl.Series, reference_rows: int, times: pl.Series | None) -> str | None:
    """Whole numbers, nearly all distinct, and named as a key, or consecutive, or in time order.

    Uniqueness is judged within each window because row numbers start again in every file.
    """
    head = values.head(100).drop_nulls()
    if head.n_unique() < len(head) / 2 or (values.dtype.is_float() and (head % 1 != 0).any()):
        return None
    windows = values[:reference_rows].drop_nulls(), values[reference_rows:].drop_nulls()
    gaps = np.concatenate([window.sort().diff().drop_nulls().to_numpy() for window in windows])
    if len(gaps) < 20 or (gaps % 1 != 0).any():
        return None
    if np.mean(gaps > 0) >= _NEAR_UNIQUE:
        if _KEY_NAME.search(_words(values.name)):
            return "a near-unique key"
        if np.mean(gaps == 1) > 0.75:
            return "a row number"
    if times is not None and np.mean(gaps > 0) > 0.5 and _rises_with(values, times):
        return f"a counter that rises with `{times.name}`"
    return None


def _rises_with(values: pl.Series, times: pl.Series) -> bool:
    """Whether the column never falls as time passes, through enough times to rule out chance."""
    frame = pl.DataFrame({"time": times, "value": values}).drop_nulls()
    ordered = frame.gather_every(max(len(frame) // _SAMPLED_ROWS, 1)).sort("time", "value")
    return ordered["time"].n_unique() >= 10 and ordered["value"].is_sorted()


def _calendar_part(values: pl.Series, times: pl.Series, periods: Periods) -> str | None:
    """The part of the time that the column repeats, on the clock of any time zone.

    A column is a calendar part when its name says so and it matches one to one, or when it holds
    the very numbers of the year or the date.
    """
    words = set(re.split(r"[\W_]+", _words(values.name)))
    named = [
        part
        for part, (_, names, cycle) in _PARTS.items()
        if words & set(names.split("|")) and periods.length < cycle
    ]
    if not named and not _spells_time(values, times):
        return None
    pairs = pl.DataFrame({"time": times.dt.truncate("15m"), "value": values}).drop_nulls().unique()
    if not named:
        return "time" if len(pairs) else None
    for part in named:
        if pairs["value"].n_unique() > 1 and _matches(pairs, _PARTS[part][0]):
            return part
    return None


def _spells_time(values: pl.Series, times: pl.Series) -> bool:
    """Whether each value is its row's time, to within a day, as an epoch or a written date."""
    if values.null_count() > len(values) / 2:
        return False
    for part in (slice(0, 5), slice(None)):  # Most columns fail on their first rows.
        some, seconds = values[part], times[part].dt.epoch("s")
        if some.dtype == pl.String:
            spelt = [some.str.head(10).str.to_date("%F", strict=False).dt.epoch("s")]
        else:
            spelt = [some.cast(pl.Float64) / scale for scale in (1, 1e3, 1e6, 1e9)]
        if not any(
            ((s - seconds).abs().fill_null(np.inf) < 2e5).eq(some.is_not_null()).all()
            for s in spelt
        ):
            return False
    return True


def _matches(pairs: pl.DataFrame, part: Callable[[pl.Series], pl.Series]) -> bool:
    """Whether the part determines the value, at one UTC offset or, across a clock change, two."""
    if pairs["time"].n_unique() < len(pairs) / 2:
        return False
    for minutes in sorted(range(-12 * 60, 14 * 60 + 1, 30), key=abs):
        parts = part(pairs["time"] + timedelta(minutes=minutes))
        tally = pairs.group_by(parts.alias("part"), "value").len()
        commonest = tally.sort("len").unique("part", keep="last")
        if commonest["len"].sum() >= 0.95 * len(pairs) and commonest["value"].n_unique() > 1:
            return True
    return False
