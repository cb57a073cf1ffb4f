"""What happened in a column whose metrics left their range, from its rows if they show it."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tidegauge.check_state import Samples
from tidegauge.dtypes import as_text, unnamed
from tidegauge.encoding.timestamps import years
from tidegauge.explain.diagnosis import LEAST_UNIT_FACTOR, RENAMED, Diagnosis, other_unit, sentinel
from tidegauge.explain.formatting import figures, percents, quoted
from tidegauge.explain.numbers import describe_numbers
from tidegauge.explain.profiled_column import describe_profiled
from tidegauge.explain.sentences import describe_levels
from tidegauge.history import Departure
from tidegauge.history.metrics import from_arcsine
from tidegauge.history.summaries import FEWEST_CELLS
from tidegauge.results import Segment
from tidegauge.schema import pool
from tidegauge.schema.text import MARKS

_QUANTILES = (0.2, 0.35, 0.5, 0.65, 0.8)


@dataclass(frozen=True)
class DepartedColumn:
    """One column's departures, the newest and strongest first."""

    departures: list[Departure]
    samples: Samples
    segment: Segment | None

    def cause(self) -> Diagnosis:
        before, after = self._cells
        cause = self._of_nulls()
        if not cause and min(len(before), len(after)) >= FEWEST_CELLS:
            cause = self._of_rows(before, after)
        if not cause and self.samples.profiles_only:
            numeric = after.dtype.is_numeric()
            cause = describe_profiled(self._newest, numeric=numeric, rows=len(after))
        cause, name = cause or self._of_metrics(), self.departures[0].metric.columns[0]
        where = self.segment and f" where `{self.segment.column}` is {quoted(self.segment.value)}"
        return cause._replace(sentence=f"`{name}`{where or ''}: {cause.sentence}")

    def _of_nulls(self) -> Diagnosis | None:
        if not (nulls := self._newest.get("nulls")):
            return None
        was, now = from_arcsine(nulls.forecast), from_arcsine(nulls.value)
        if nulls is not self.departures[0] and now < was + 0.1:
            return None
        return Diagnosis("nulls", f"nulls {percents(was, now)}", abs(now - was), now > was)

    def _of_rows(self, before: pl.Series, after: pl.Series) -> Diagnosis | None:
        if before.dtype.is_nested() or before.dtype == pl.Binary:
            return None
        if dated := before.dtype == pl.Datetime:
            before, after = years(before), years(after)
        if numeric := before.dtype.is_numeric():
            before, after = before.cast(pl.Float64), after.cast(pl.Float64)
            kind, text = describe_numbers(before, after, dated=dated)
        else:
            before, after = as_text(before), as_text(after)
            kind, text = describe_levels(before, after)
        commonest = after.mode().min()
        was, now = (int((side == commonest).sum()) / len(side) for side in (before, after))
        if now == 1 and was < 0.9 and before.n_unique() > 1:
            return Diagnosis("stuck", f"stuck at one value ({text})", now - was)
        if not numeric:
            return self._of_levels(
                before, after, Diagnosis(kind, text, _distance(before, after), False)
            )
        if factor := _unit_factor(before, after):
            return _in_another_unit(text, factor)
        if kind == "levels" and (marked := _as_sentinel(text, was, now)):
            return marked
        effect = _largest_gap(before, after) - 0.5 / math.sqrt(len(after))
        return self._of_numbers(before, after, Diagnosis(kind, text, effect, kind == "rounding"))

    def _of_levels(self, before: pl.Series, after: pl.Series, plain: Diagnosis) -> Diagnosis:
        was, now = (int(side.str.contains(MARKS).sum()) / len(side) for side in (before, after))
        if marked := _as_sentinel(plain.sentence, was, now):
            return marked
        gone = before.filter(~before.is_in(after.unique().implode())).unique_counts().to_numpy()
        if gone.max(initial=0) / len(before) * len(after) > FEWEST_CELLS:
            return Diagnosis("renamed", f"{RENAMED} ({plain.sentence})", plain.effect)
        return plain

    def _of_numbers(
        self, before: pl.Series, after: pl.Series, plain: Diagnosis
    ) -> Diagnosis | None:
        lead, values = self.departures[0], after.to_numpy()
        low, high = np.quantile(before, [0.0005, 0.9995], method="nearest")
        far = (values < 2 * low - high) | (values > 2 * high - low)
        count, inside = int(far.sum()), (low <= values) & (values <= high)
        # A shift takes all values along, whereas a fault leaves the others where they were.
        if count and {"high", "low"} & set(self._newest) and inside.sum() > (~far).sum() / 2:
            sentence = f"{count:,} {'value is' if count == 1 else 'values are'} far outside its"
            return Diagnosis("outliers", f"{sentence} past range", count / len(after))
        if plain.kind != "rounding" and lead.metric.name == "decimals":
            was, now = (f"{round(each, 1):g}" for each in (lead.forecast, lead.value))
            shifted = f"{plain.sentence}, and " * (plain.kind == "shift")
            sentence = f"{shifted}its number of decimals went from {was} to {now}"
            return Diagnosis("rounding", sentence, plain.effect)
        # One period's rows may not show what several periods add up to.
        lagging = lead.question != "sudden" and lead.metric.name in ("bulk", "spread")
        return None if lagging and plain.kind != "rounding" else plain

    def _of_metrics(self) -> Diagnosis:
        """The diagnosis when the rows show nothing. Its effect assumes normal distributions."""
        lead = self.departures[0]
        lately = " over the latest periods" * (lead.question != "sudden")
        if "variety" in self._newest:
            return Diagnosis("stuck", "far more of its values are equal than usual", 1)
        if (size := self._newest.get("size")) and abs(size.value - size.forecast) > math.log(10):
            return _in_another_unit("its values changed", math.exp(size.value - size.forecast))
        if lead.metric.name == "spread":
            miss = lead.value - lead.forecast
            sentence = f"its spread is {math.exp(miss):.2g} times as wide{lately}"
            return Diagnosis("scale", sentence, math.tanh(abs(miss) / 2), False)
        if not (moved := self._newest.get("bulk") or self._newest.get("location")):
            return Diagnosis("shape", "outside the range expected from its history", 0.1, False)
        metric, ends = moved.metric, np.array([moved.forecast, moved.value])
        was, now = figures(*metric.in_units(ends).tolist())
        effect = math.erf(1.3 * np.ptp(ends) / 2**1.5)
        return Diagnosis("shift", f"typical value {was} to {now}{lately}", effect, False)

    @cached_property
    def _newest(self) -> dict[str, Departure]:
        """By its metric's name, the strongest departure of those that are as new as the first.

        Those of the rows that the finding is about take precedence.
        """
        lead, whole = self.departures[0], self.segment is None
        newest = [d for d in reversed(self.departures) if d.since >= lead.since]
        newest.sort(key=lambda departure: (departure.metric.segment is None) == whole)
        return {departure.metric.name: departure for departure in newest}

    @cached_property
    def _cells(self) -> tuple[pl.Series, pl.Series]:
        """The reference's values from before the change, and those of the period that departed."""
        samples, lead = self.samples, self.departures[0]
        frames, name = (samples.reference.frame, samples.current.frame), lead.metric.columns[0]
        cells, keep = unnamed(pool(*frames, [name]), name), []
        for frame, current in zip(frames, (False, True), strict=True):
            time = samples.schema.time_column or ""
            wanted = pl.repeat(True, len(frame), eager=True)
            if time in frame and unnamed(frame, time).count() and lead.question == "sudden":
                numbers = samples.periods.index(unnamed(frame, time))
                wanted = numbers == lead.at if current else numbers < lead.since
            if self.segment and self.segment.column in frame:
                wanted &= as_text(frame[self.segment.column]) == self.segment.value
            keep.append(wanted)
        before, after = cells[: len(frames[0])], cells[len(frames[0]) :]
        return before.filter(keep[0]).drop_nulls(), after.filter(keep[1]).drop_nulls()


def _as_sentinel(change: str, was: float, now: float) -> Diagnosis | None:
    """A value is taken for a sentinel if its share of the rows leapt from almost nothing."""
    if now > 0.05 and was < now / 20:
        return sentinel(change, now - was)
    return None


def _in_another_unit(change: str, factor: float) -> Diagnosis:
    return other_unit(change + ", about {times} times as much", factor)


def _unit_factor(before: pl.Series, after: pl.Series) -> float | None:
    """The factor by which values and spread grew, if it is negative or about two either way.

    Values around zero that only spread out or draw in must do so by five, as that is common enough.
    """
    was, now = (np.quantile(side, _QUANTILES, method="lower") for side in (before, after))
    sign = -1 if (was > 0).all() and (now < 0).all() else 1
    with np.errstate(all="ignore"):
        factors = np.log(sign * now[::sign] / was)[was != 0]
        spread = np.log(np.ptp(now) / np.ptp(was))
    if len(factors) < 2 or not np.isfinite(factors).all():
        return None
    factor = float(np.median(factors))
    is_centred = abs(was[len(was) // 2]) < np.ptp(was) / 4 and was[0] < 0 < was[-1]
    size = max(abs(factor), math.log(5 if is_centred else LEAST_UNIT_FACTOR))
    alike = np.ptp(factors) < 0.6 * size and not np.sign(factor) * (factor - spread) > 0.6 * size
    return sign * math.exp(factor) if alike and (sign < 0 or abs(factor) == size) else None


def _largest_gap(before: pl.Series, after: pl.Series) -> float:
    """The Kolmogorov-Smirnov distance, at the current window's values."""
    was, now = (side.sort().search_sorted(after, "right") / len(side) for side in (before, after))
    return float(np.abs((now - was).to_numpy()).max())


def _distance(before: pl.Series, after: pl.Series) -> float:
    """The share of rows in levels that grew, beyond a standard error each."""
    was, now = (side.value_counts(name="share", normalize=True) for side in (before, after))
    shares = now.join(was, "values", "left").fill_null(0).drop("values").to_numpy().T
    return float((shares[0] - shares[1] - np.sqrt(shares[1] / len(after))).clip(0).sum())
