"""Columns that would separate any two windows by construction, and so are left out.

A column left out is never watched, so each rule is strict, and its nulls are watched all the same.
"""

import re
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.dtypes import plain, type_of, unnamed
from tidegauge.encoding.calendar_parts import Calendar
from tidegauge.encoding.units import Units

_KEY_WORDS = {"id", "uid", "uuid", "guid", "key", "pk", "index", "idx", "seq", "unnamed", ""}
_NUMBER_WORDS = {"no", "nr", "number"}
_IN_ORDER = 0.99
_NEAR_UNIQUE = 0.95
_PROBED_ROWS = 500


@dataclass(frozen=True, kw_only=True)
class Screening:
    """Which columns are watched, which only for their nulls, and why the others are left out."""

    watched: list[str]
    nulls_only: list[str]
    skipped: dict[str, str]


def screen(
    pooled: pl.DataFrame, reference_rows: int, settings: Settings, units: Units, kept: float = 1
) -> Screening:
    """Sort out the columns of aligned, pooled windows, which hold a share ``kept`` of the rows."""
    columns, calendar = settings.columns, None
    if units.time_column and units.periods:
        calendar = Calendar(unnamed(pooled, units.time_column), units.periods.length)
    roles = {
        columns.key: "the key",
        None if units.name in ("row", "period") else units.name: "the unit",
        units.time_column: "the time column",
    } | dict.fromkeys(columns.ignore, "ignored")
    watched, nulls_only, skipped = [], [], {}
    for name in pooled.columns:
        values = unnamed(pooled, name)
        if name in roles:
            skipped[name] = roles[name]
        elif not values.count():
            skipped[name] = "null in both windows"
        elif type_of(values.dtype) == "other" and name not in columns.image:
            skipped[name] = f"{values.dtype.base_type()} values, which need unnesting or encoding"
        elif name not in columns.declared and (
            reason := _by_construction(name, values, reference_rows, calendar, kept)
        ):
            skipped[name] = reason.replace("{time}", f"`{units.time_column}`")
        else:
            watched.append(name)
        if name in skipped and name not in columns.ignore and 0 < values.count() < len(values):
            nulls_only.append(name)
            skipped[name] += "; only its nulls are watched"
    return Screening(watched=watched, nulls_only=nulls_only, skipped=skipped)


def calendar_parts(frame: pl.DataFrame, settings: Settings, period: timedelta) -> dict[str, str]:
    """The columns of one window that only repeat its time column, each with its reason."""
    time = settings.time_column
    if time is None or frame.schema[time] != pl.Datetime or not frame[time].count():
        return {}
    calendar = Calendar(unnamed(frame, time), period)
    reasons = {
        name: _calendar_part(name, plain(unnamed(frame, name)), calendar)
        for name, dtype in frame.schema.items()
        if type_of(dtype) in ("number", "text") and name not in settings.columns.declared
    }
    return {name: why.format(time=f"`{time}`") for name, why in reasons.items() if why}


def _by_construction(
    name: str, values: pl.Series, reference_rows: int, calendar: Calendar | None, kept: float
) -> str | None:
    windows = values[:reference_rows], values[reference_rows:]
    if type_of(values.dtype) == "time" and all(w.drop_nulls().n_unique() == 1 for w in windows):
        return "one moment in each window"
    if type_of(values.dtype) == "time" and calendar and (part := calendar.start(values)):
        return f"the {part} of {{time}}"
    if values.dtype == pl.List and len(set(windows[0].list.len().unique()) - {None, 0}) > 1:
        return "lists of several lengths, so no embedding"
    if type_of(values.dtype) not in ("number", "text"):
        return None
    if calendar and (reason := _calendar_part(name, values, calendar)):
        return reason
    words = _words(name)
    keyed = words[-1] in _KEY_WORDS | _NUMBER_WORDS or words[0] == "id"
    keyed &= not re.search(r"NO\d", name)  # A gas.
    present = values.drop_nulls()
    probe = present.gather_every(max(len(present) // _PROBED_ROWS, 1))
    if len(present) < 40 or probe.n_unique() < len(probe) / 10:
        return None
    if values.dtype.is_float() and not all(_whole(some) for some in (probe, present)):
        return None
    if values.dtype == pl.String and present.n_unique() >= _NEAR_UNIQUE * len(present):
        prose = np.median(probe.str.count_matches(" ")) >= 3
        return "free text; list it under columns.text to watch it" if prose else "a near-unique key"
    if keyed and _is_key(present):
        return "a key with few rows each" + _advice(present, calendar)
    if keyed and calendar and _is_passing(values, calendar.times):
        return "a key whose values come and go"
    if values.dtype == pl.String:
        return None
    # Row numbers start again in every file, so each window is taken alone.
    steps = np.concatenate([np.diff(np.sort(w.drop_nulls().cast(pl.Float64))) for w in windows])
    if np.mean(steps == 0) <= (1 - _NEAR_UNIQUE) * kept and np.mean(steps == 1) > 0.75 * kept:
        return "a row number"
    if calendar and _rises_with(values, calendar.times):
        return "a counter that rises with {time}"
    return None


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+", spaced) or [name.strip()]


def _calendar_part(name: str, values: pl.Series, calendar: Calendar) -> str | None:
    words = [word for word in _words(name) if word not in {"name", "num", *_NUMBER_WORDS}]
    part = calendar.part(values, words[-1] if words else "")
    return part and f"the {part} of {{time}}"


def _rank_correlation(values: pl.Series, times: pl.Series) -> float:
    """Spearman's, over the rows that have both; 0 if either is constant."""
    frame = pl.DataFrame({"time": times.to_physical(), "value": values.to_physical()})
    tie = frame.drop_nulls().select(pl.corr("time", "value", method="spearman").fill_nan(None))
    return tie.item() or 0.0


def _whole(values: pl.Series) -> bool:
    return bool((values % 1 == 0).all())


def _advice(keys: pl.Series, calendar: Calendar | None) -> str:
    shared = calendar is None and keys.n_unique() < _NEAR_UNIQUE * len(keys)
    return "; make it the unit if those rows are alike" if shared else ""


def _is_key(values: pl.Series) -> bool:
    """Whether values have at most ten rows each on average, and none is common."""
    counts = values.unique_counts().to_numpy()
    return len(counts) >= max(len(values) / 10, 20) and counts.max() <= max(len(values) / 100, 10)


def _is_passing(values: pl.Series, times: pl.Series) -> bool:
    """Whether most values, like sessions, last for under a tenth of the time."""
    frame = pl.DataFrame({"time": times.to_physical(), "value": values}).drop_nulls()
    span = pl.col("time").max() - pl.col("time").min()
    lives = frame.group_by("value").agg(span)["time"].to_numpy()
    return len(lives) > 0 and np.median(lives) < frame.select(span).item() / 10


def _rises_with(values: pl.Series, times: pl.Series) -> bool:
    """Whether the column keeps the order of time, through enough times to rule out chance."""
    step = max(len(values) // _PROBED_ROWS, 1)
    return (
        _rank_correlation(values.gather_every(step), times.gather_every(step)) > 0.9
        and _rank_correlation(values, times) > _IN_ORDER
        and times.filter(values.is_not_null()).n_unique() >= 10
    )
