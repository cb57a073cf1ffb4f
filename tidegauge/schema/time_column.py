"""Choose the time column, where its periods begin, and what is permuted."""

import re
from dataclasses import replace
from datetime import timedelta
from typing import cast

import numpy as np
import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.schema.apply import pool
from tidegauge.schema.model import Schema
from tidegauge.windows import DAY, Periods, smallest_pvalue

_DATE_NAME = r"(?i)time|date|epoch|created|(^|[\W_])(ts|dt|ds|at|day)$"
_OTHER_TIMES = r"(?i)birth|dob|expir|due|update|modif|sign_?up|regist|last_|end"
_YEAR, _DECADE = 366, 3652


def may_be_times(schema: Schema) -> list[str]:
    """The timestamp columns, and numbers named like one, such as a date written 20240131."""
    return schema.names("time") + [n for n in schema.names("number") if re.search(_DATE_NAME, n)]


def count_minutes(times: pl.LazyFrame) -> pl.LazyFrame:
    """The ``rows`` in each ``minute`` of one column of times, earliest first."""
    minutes = times.group_by(minute=pl.first().dt.truncate("1m"))
    return minutes.agg(rows=pl.len().cast(pl.Int64)).drop_nulls().sort("minute")


def rank_time_columns(counts: dict[str, pl.DataFrame]) -> list[str]:
    """Rank columns by their ``count_minutes``. A likely event time is complete and precise."""
    most = max((int(each["rows"].sum()) for each in counts.values()), default=0)

    def merit(name: str) -> tuple[bool, bool, bool, bool, int]:
        minutes, rows = counts[name]["minute"], counts[name]["rows"].sum()
        days = minutes.dt.epoch("d").n_unique()
        complete, usual = (
            rows >= 0.99 * most and len(minutes) > 1,
            not re.search(_OTHER_TIMES, name),
        )
        return complete, usual, days <= _DECADE, len(minutes) > days, -days

    return sorted(sorted(counts), key=merit, reverse=True)


def infer_unit(
    schema: Schema,
    before: pl.DataFrame,
    after: pl.DataFrame,
    *,
    settings: Settings,
    periods: Periods,
) -> tuple[Schema, Periods]:
    """The schema with its time column and unit, given each window's timestamp columns.

    Unless one is configured, a time column's periods are the unit only if the windows share none
    and have enough of them. A reference without times, such as a training file, has no periods.
    """
    time, unit = settings.time_column, settings.unit
    if time is not None:
        timed = time in before and time in after
        if timed and periods.origin is None:
            periods = _aligned(before[time].alias("time"), after[time].alias("time"), periods)
        unit = (unit or "period") if time in before or unit not in (None, "period") else "row"
        return schema.having(time_column=time, unit=unit), periods
    names = [name for name in before.columns if name not in settings.columns.declared]
    pooled = {column.name: column.alias("time") for column in pool(before, after, names)}
    found = []
    if len(names) > 1:
        counts = {n: count_minutes(t.to_frame().lazy()).collect() for n, t in pooled.items()}
        names = rank_time_columns(counts)
    for name in names:
        old, new = pooled[name][: len(before)], pooled[name][len(before) :]
        if pooled[name].count() and _may_be_events(old, new, apart=True):
            cut = _aligned(old, new, periods)
            earlier, later = (set(cut.index(window).drop_nulls().unique()) for window in (old, new))
            apart = (
                smallest_pvalue(len(earlier), len(later)) <= settings.alpha and not earlier & later
            )
            if _may_be_events(old, new, apart=apart):
                found.append((name, cut, apart))
    time, periods, apart = max(found, key=lambda each: each[2], default=(None, periods, False))
    return schema.having(time_column=time, unit=unit or ("period" if apart else "row")), periods


def _may_be_events(before: pl.Series, after: pl.Series, *, apart: bool) -> bool:
    """Whether these could be event times, and not dates such as sign-ups.

    The windows may overlap by up to a year, or a decade if they share no period (``apart``). The
    current window must not end a decade before the reference does.
    """
    if not before.count() or not after.count():
        return True
    days = [window.drop_nulls().dt.epoch("d").to_numpy() for window in (before, after)]
    shared = min(map(np.max, days)) - max(map(np.min, days))
    return bool(shared <= (_DECADE if apart else _YEAR) and days[0].max() - days[1].max() < _DECADE)


def _aligned(before: pl.Series, after: pl.Series, periods: Periods) -> Periods:
    """Align the periods with the boundaries of the two tables.

    Files of whole local days with UTC times would otherwise start and end with a partial day, which
    looks like drift. The origin that gives the fewest periods is chosen.
    """
    periods = replace(periods, timezone=cast(pl.Datetime, before.dtype).time_zone or "UTC")
    grain = min(periods.length, timedelta(minutes=30))
    before, after = (
        window.dt.convert_time_zone("UTC").dt.truncate(grain).drop_nulls().unique()
        for window in (before, after)
    )
    step = DAY if periods.length > DAY else grain
    origins = [periods.start(0) + k * step for k in range(min(periods.length // step, 48))]
    candidates = [replace(periods, origin=origin) for origin in origins]
    return min(candidates, key=lambda c: c.index(before).n_unique() + c.index(after).n_unique())
