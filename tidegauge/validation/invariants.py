"""Rules for the columns that the detectors do not test, learned from the reference's periods."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, cast

import polars as pl

from tidegauge.check_state import Samples
from tidegauge.dtypes import unnamed
from tidegauge.encoding.rare import common_values
from tidegauge.schema import Column, pool
from tidegauge.schema.calendar import disagrees
from tidegauge.validation.rules import Rule, Test, unexpected

_VALUE, _TIME, _BEFORE = pl.col("value"), pl.col("time"), ~pl.col("current")
_PERIOD = "current", "period"
_CHARACTERS = r"0-9", r"a-z", r"A-Z", r"\s", r"!-/:-@\[-`{-~"
_SLACK = 0.05
"""The share of rows that may always break a rule."""


class Invariants:
    """A rule may fail in twice the share of rows that fail it in the reference's worst periods."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples

    def rules(self, column: Column) -> Iterator[Rule]:
        watched = column.role in ("feature", "time") and not column.since
        if watched or column.type not in ("number", "text", "boolean", "time"):
            return
        frames = self.samples.reference.frame, self.samples.current.frame
        rows = self._periods.with_columns(value=unnamed(pool(*frames, [column.name]), column.name))
        rows = rows.with_columns(_VALUE.cast(pl.Float64)) if column.type == "number" else rows
        if column.since:
            rows = rows.filter(~_BEFORE | (_TIME.filter(_VALUE.is_not_null()).min() <= _TIME))
        if rows.filter(_BEFORE)["value"].count():
            yield from filter(None, _Column(column, rows).rules())

    @cached_property
    def _periods(self) -> pl.DataFrame:
        """The window, time and period of each pooled row. An untimed window is one period."""
        samples, time = self.samples, self.samples.schema.time_column
        before, after = samples.reference.frame, samples.current.frame
        current = pl.int_range(len(before) + len(after), eager=True) >= len(before)
        times = (
            unnamed(pool(before, after, [time]), time) if time else pl.Series().clear(len(current))
        )
        times = times if times.count() else times.cast(pl.Datetime("us", "UTC"))
        periods = samples.periods.index(times if samples.time_column else times.clear(len(times)))
        return pl.DataFrame({"current": current, "time": times, "period": periods})


class _Column:
    """One column's pooled ``rows``, with their window, time and period."""

    def __init__(self, column: Column, rows: pl.DataFrame) -> None:
        self.column, self.rows, self.past = column, rows, rows.filter(_BEFORE)
        sizes = (
            rows.group_by(*_PERIOD).len().group_by("current").agg(pl.mean("len")).sort("current")
        )
        self.growth: float = sizes["len"][1] / sizes["len"][0]

    def rules(self) -> Iterator[Rule | None]:
        role, numeric = self.column.role, self.column.type == "number"
        if self.column.since:
            yield self._rule("is filled", "is null", _VALUE.is_null().cast(pl.Int8), (0, 0))
        if part := self.column.part:
            wrong = pl.lit(disagrees(part, self.rows, self.past)).cast(pl.Int8)
            yield self._rule(
                f"is {self.column.reason}", f"is not {self.column.reason}", wrong, (0, 0)
            )
            return
        if role != "period_constant":
            copies = pl.when(_VALUE.is_not_null()).then(pl.len().over(*_PERIOD, "value"))
            share = copies / _VALUE.count().over(*_PERIOD).clip(10)
            yield self._rule("is not stuck", "is stuck at one value", share, (0, 0.9))
            if role in ("key", "row_number", "counter"):
                yield self._rule("is unique", "repeats a value", copies, (1, 1), self.growth)
        if numeric:
            yield self._steps() if role in ("key", "row_number") else self._range()
        elif role in ("key", "free_text"):
            yield from self._format()
        elif self.column.type == "text":
            levels = {"value_set": common_values(self.past["value"]).to_list()}
            yield self._rule(
                "keeps its levels", "has a new level", _VALUE, levels, test="be_in_set"
            )

    def _steps(self) -> Rule | None:
        """Keys may move to any range, but the gaps between them must stay about as large."""
        steps = _VALUE.diff().over(*_PERIOD, order_by="value")
        steps = pl.when(steps > 0).then(steps)
        usual = self.past.select(steps.quantile(0.9)).item() or 1
        bounds = 0, 30 * usual / min(self.growth, 1)
        return self._rule("keeps its step", "takes far larger steps than it did", steps, bounds)

    def _range(self) -> Rule | None:
        """A counter may grow ten times as fast, and a measurement may far exceed its range."""
        finite = self.past.filter(_VALUE.is_finite())["value"]
        low, high = (cast(float, finite.quantile(q) or 0) for q in (0.001, 0.999))
        span = high - low or abs(high)
        # A quantity that starts near zero, such as rainfall, has a long tail.
        below = above = span * (5 if low > span else 20)
        if self.column.since and self.column.role == "feature" and finite.n_unique() > 20:
            below = above = span / 2
        elif self.column.role == "counter":
            stretch = (_TIME.max() - _TIME.min()).dt.total_seconds()
            past, whole = (rows.select(stretch).item() or 1 for rows in (self.past, self.rows))
            reach = span * (1 + 10 * (whole / past - 1) * max(self.growth, 1))
            earlier = self.rows["time"].min() != self.past["time"].min()
            below, above = reach if earlier else span, reach
        bounds = low - below, high + above
        return self._rule("stays in range", "is far outside its past range", _VALUE, bounds)

    def _format(self) -> Iterator[Rule | None]:
        cells = self.past["value"].drop_nulls().cast(pl.String)
        lengths, room = cells.str.len_chars(), 2 if self.column.role == "free_text" else 1.25
        shortest, longest = (cast(float, lengths.quantile(q)) for q in (0.01, 0.99))
        bounds, text = (shortest / room - 1, longest * room + 1), _VALUE.cast(pl.String)
        yield self._rule("keeps its length", "has an unusual length", text.str.len_chars(), bounds)
        unseen = [c for c in _CHARACTERS if cells.str.contains(f"[{c}]").sum() <= len(cells) / 1000]
        if unseen and self.column.role == "key":
            regex, problem = {"regex": f"[{''.join(unseen)}]"}, "has a new kind of character"
            yield self._rule("keeps its format", problem, text, regex, test="not_match_regex")

    def _rule(
        self,
        description: str,
        problem: str,
        measure: pl.Expr,
        limits: tuple[float, float] | dict[str, Any],
        growth: float = 1,
        test: Test = "be_between",
    ) -> Rule | None:
        """A rule on a measure of each row, unless the reference often breaks it."""
        if isinstance(limits, tuple):
            limits = {"min_value": limits[0], "max_value": limits[1]}
        values = self.rows.select(measure).to_series()
        before, after = values[: len(self.past)], values[len(self.past) :]
        broken = self.past.select("period", share=unexpected(test, before, limits))
        usual = broken.group_by("period").mean()["share"].quantile(0.9, "higher") or 0
        allowed = _SLACK + 2 * usual * max(growth, 1) + 3 / max(after.count(), 4)
        if allowed >= 0.95 or not after.count():
            return None
        return Rule(
            column=self.column.name,
            description=description,
            problem=f"{problem} in {{rows}} rows; fix the job that writes it, or ignore the column",
            test=test,
            values=after,
            arguments=limits,
            mostly=1 - allowed,
        )
