"""Infer each column's role. A name may suggest one, but only the values confirm it."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.dtypes import unnamed
from tidegauge.schema.apply import pool
from tidegauge.schema.calendar import Calendar
from tidegauge.schema.model import TYPE_NAMES, CalendarPart, ColumnRole, Schema
from tidegauge.windows import Periods

_KEY_WORDS = {"id", "uid", "uuid", "guid", "key", "pk", "seq", "no", "nr", "number"}
_NEAR_UNIQUE = 0.95
_FEWEST_ROWS, _PROBED_ROWS = 40, 2000
_FEWEST_VALUES, _MANY_KEYS = 5, 500

Found = tuple[ColumnRole, str | None]


def infer_roles(
    schema: Schema,
    reference: pl.DataFrame,
    current: pl.DataFrame,
    settings: Settings,
    periods: Periods,
    kept: float,
) -> Schema:
    """Infer a role for each column that is not settled yet.

    Roles come from the reference, so that a fault in the current window cannot change them.
    ``kept`` is the share of the reference's rows that were sampled.
    """
    time, columns = schema.time_column, dict(schema.columns)
    unsettled = [name for name, column in columns.items() if not column.settled]
    pooled = pool(reference, current, sorted({*unsettled, *filter(None, [time])}))
    past = _Rows(pooled[: len(reference)], time, periods, kept)
    both = _Rows(pooled, time, periods, kept)
    for name in unsettled:
        column, rows = columns[name], past if unnamed(past.frame, name).count() else both
        role, reason, part = "feature", None, None
        if name == time:
            role, reason = "time", "the time column"
        elif not unnamed(pooled, name).count():
            reason = "null in both windows"
        elif name in schema.records:
            reason = "JSON text, whose fields are tested"
        elif column.type == "other":
            reason = f"{TYPE_NAMES['other']}, which need unnesting or encoding"
        elif column.type in ("number", "text", "time") and name not in settings.columns.declared:
            words = [word for word in _words(name) if word not in {"name", "num", *_KEY_WORDS}]
            # The turn of a month may show only in both windows, and a fault only in the current.
            parts = (each.part(name, words[-1] if words else "") for each in (past, both))
            if part := next(filter(None, parts), None):
                label = "one value for each" if part.shift is None else "the"
                role, reason = "calendar", f"{label} {part.name} of `{time}`"
            elif column.type != "time":
                role, reason = rows.role(name)
            elif all(
                unnamed(w, name).n_unique() == 1 for w in (past.frame, pooled[len(reference) :])
            ):
                reason = "one moment in each window"
        if name == settings.columns.key:
            role, reason = role if role in ("row_number", "counter") else "key", "the key"
        if name == schema.unit:
            role, reason, part = "feature", "the unit", None
        probe = past.probe(name).drop_nulls()
        varies = probe.dtype.is_nested() or probe.n_unique() > 1
        settled = name == time or (varies and not column.since)
        columns[name] = column.having(role=role, reason=reason, part=part, settled=settled)
    return schema.having(columns=columns)


@dataclass(frozen=True)
class _Rows:
    """Typed rows, sampled from a window at the rate ``kept``."""

    frame: pl.DataFrame
    time: str | None
    periods: Periods
    kept: float

    @cached_property
    def times(self) -> pl.Series | None:
        timed = self.time and self.frame.schema[self.time] == pl.Datetime
        return unnamed(self.frame, self.time) if timed and self.frame[self.time].count() else None  # type: ignore[arg-type, index]

    @cached_property
    def probed(self) -> pl.Series:
        """The positions of evenly spaced rows, in the order of time if there is one."""
        step = 1 + len(self.frame) // _PROBED_ROWS
        if self.times is None:
            return pl.int_range(0, len(self.frame), step, eager=True)
        return self.times.arg_sort(nulls_last=True)[: self.times.count()].gather_every(step)

    @cached_property
    def calendar(self) -> Calendar | None:
        times = self.times
        return None if times is None else Calendar(times.gather(self.probed), self.periods.length)

    @cached_property
    def period_numbers(self) -> pl.Series:
        if self.times is None:
            return pl.zeros(len(self.frame), pl.Int64, eager=True)
        return self.periods.index(self.times)

    @cached_property
    def fullest_period(self) -> pl.Series:
        """Whether each row is in the period with most rows, or in any if that has too few."""
        inside = self.period_numbers == self.period_numbers.drop_nulls().mode().min()
        return inside if inside.sum() >= _FEWEST_ROWS else inside.is_not_null()

    def probe(self, name: str) -> pl.Series:
        """A column in the ``probed`` rows."""
        return unnamed(self._probes, name)

    @cached_property
    def _probes(self) -> pl.DataFrame:
        return self.frame[self.probed]

    def part(self, name: str, word: str) -> CalendarPart | None:
        if not self.calendar:
            return None
        return self.calendar.part(self.probe(name), word)

    def role(self, name: str) -> Found:
        """The role of a column of numbers or text that repeats no part of the time."""
        values = unnamed(self.frame, name)
        sample = self.probe(name)
        probe = sample.drop_nulls()
        if values.count() < _FEWEST_ROWS or probe.n_unique() < _FEWEST_VALUES:
            return "feature", None
        words = _words(name)
        named = (words[-1] in _KEY_WORDS or words[0] == "id") and not re.search(r"NO\d", name)
        if values.dtype == pl.String:
            return self._text_role(values, probe, named)
        numbers = probe.cast(pl.Float64).to_numpy()
        whole = bool(np.all(numbers == np.round(numbers)))
        if whole and self._is_row_number(values, probe):
            return "row_number", "a row number"
        if self.times is not None and self._rises(values, numbers):
            return "counter", f"a counter that rises with `{self.time}`"
        if whole and named and self._is_passing(values):
            return "counter", "a key whose values come and go"
        if whole and named and self._is_numeric_key(values.drop_nulls()):
            return "key", "a key" + self._advice(values)
        return "period_constant" if self._is_period_constant(sample) else "feature", None

    def _text_role(self, values: pl.Series, probe: pl.Series, named: bool) -> Found:
        present = values.drop_nulls()
        if probe.n_unique() > len(probe) / 2 and present.n_unique() >= _NEAR_UNIQUE * len(present):
            if np.median(probe.str.count_matches(" ")) >= 3:
                return "free_text", "free text; list it under columns.text to test its meaning"
            return "key", "a near-unique key"
        if named and _has_few_rows_each(present):
            return "key", "a key with few rows each" + self._advice(values)
        if self._is_passing(values):
            return "key", "a key whose values come and go"
        return "feature", None

    def _is_row_number(self, values: pl.Series, probe: pl.Series) -> bool:
        """Whether values are distinct and mostly consecutive within one period.

        Only one period is examined, since each file may start counting again.
        """
        if probe.n_unique() < len(probe) / 20:
            return False
        steps = np.diff(np.sort(values.filter(self.fullest_period).drop_nulls().cast(pl.Float64)))
        repeats, ones = np.sum(steps == 0), np.sum(steps == 1)
        most = len(steps) * self.kept
        return len(steps) >= _FEWEST_ROWS - 1 and repeats <= 0.05 * most and ones > 0.75 * most

    def _rises(self, values: pl.Series, numbers: np.ndarray) -> bool:
        """Whether the column rises with time, apart from a restart every few weeks."""
        steps, ranks = np.diff(numbers), np.argsort(np.argsort(numbers))
        rises, falls = np.sum(steps > 0), np.sum(steps < 0)
        if rises < 10 or self.calendar.times.n_unique() < 10:  # type: ignore[union-attr]
            return False
        if falls <= min(rises / 10, self._probed_periods.n_unique() // 14):
            return True
        rows = pl.DataFrame({"time": self.times, "value": values}).drop_nulls()
        tie = pl.corr(pl.col("time").to_physical(), "value", method="spearman")
        return (
            np.corrcoef(ranks, np.arange(len(ranks)))[0, 1] > 0.9 and rows.select(tie).item() > 0.99
        )

    def _is_passing(self, values: pl.Series) -> bool:
        """Whether most rows have a short-lived value, like a session id.

        A value is short-lived if it spans under a tenth of the time.
        """
        if self.times is None or values.gather(self.probed).n_unique() < 20:
            return False
        rows = pl.DataFrame({"time": self.times.to_physical(), "value": values}).drop_nulls()
        span = pl.col("time").max() - pl.col("time").min()
        lives = rows.group_by("value").agg(span, pl.len())
        brief = lives.filter(pl.col("time") < rows.select(span).item() / 10, pl.col("len") > 1)
        return brief["len"].sum() > 0.7 * len(rows)

    def _is_numeric_key(self, values: pl.Series) -> bool:
        """Whether values are many and uniformly spread, as keys are and measurements are not."""
        distinct = np.unique(values.cast(pl.Float64).to_numpy())
        if len(distinct) < 20 or not np.isfinite(distinct).all():
            return False
        shares = np.histogram(values.cast(pl.Float64).to_numpy(), 5)[0] / len(values)
        few_each = values.is_sorted() or len(distinct) >= _NEAR_UNIQUE * len(values)
        return shares.min() > 0.1 and (few_each or len(distinct) >= _MANY_KEYS)

    def _is_period_constant(self, probe: pl.Series) -> bool:
        """Whether nearly every period has one value, as with a daily exchange rate."""
        if self.times is None:
            return False
        probe, periods = probe.drop_nulls(), self._probed_periods.filter(probe.is_not_null())
        same = (periods[1:] == periods[:-1]).fill_null(False)
        changes = (probe[1:] != probe[:-1]).filter(same).sum()
        count = periods.n_unique()
        return count >= _FEWEST_VALUES and same.sum() > 4 * count and changes <= 1.2 * count

    @cached_property
    def _probed_periods(self) -> pl.Series:
        return self.period_numbers.gather(self.probed)

    def _advice(self, keys: pl.Series) -> str:
        shared = self.times is None and keys.n_unique() < _NEAR_UNIQUE * keys.count()
        return "; make it the unit if rows that share it are alike" if shared else ""


def _has_few_rows_each(values: pl.Series) -> bool:
    """Whether values have at most ten rows each on average, and none is common."""
    counts = values.unique_counts().to_numpy()
    return len(counts) >= max(len(values) / 10, 20) and counts.max() <= max(len(values) / 100, 10)


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W\d_]+", spaced) or [name.strip()]
