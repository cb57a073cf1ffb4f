"""Judging the current window against the table's history."""

import warnings
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from tidegauge.detectors.design import Integers
from tidegauge.history import lasting
from tidegauge.history.causes import Departure, by_cause, departure_of, without_chance_copies
from tidegauge.history.forecasts import GROSS
from tidegauge.history.questions import Course, judge
from tidegauge.history.ranges import expected_ranges
from tidegauge.history.series import Series, series_of
from tidegauge.history.summaries import FEWEST_CELLS
from tidegauge.history.tail import tail_pvalue
from tidegauge.history.timeline import Timeline
from tidegauge.schema import Schema


@dataclass(frozen=True, kw_only=True, eq=False)
class Assessment:
    """The result of comparing the current window with the history.

    Attributes
    ----------
    departures
        The metrics outside their expected range, grouped by cause. The most likely cause comes
        first, and so does the strongest departure in each group.
    columns
        The p-value of each column's most unusual metric.
    faulty
        Past periods to leave out of a reference, because they were far out of range or came before
        a new baseline.
    settled
        The columns whose change lasted so long that it has just become their baseline.
    inflation
        The variance inflation of the current window, due to correlation between its periods.
    is_independent
        Whether the past periods differ by no more than their sampling noise. It is not computed for
        a monitor, and is then False.
    is_often_tested
        Whether more than a fifth of the periods have enough rows to be judged.
    ranges
        A monitor's ``expected_ranges``.
    """

    timeline: Timeline
    pvalue: float
    departures: list[list[Departure]]
    columns: dict[str, float]
    faulty: frozenset[int]
    settled: list[str]
    inflation: float
    is_independent: bool
    is_often_tested: bool
    ranges: pl.DataFrame | None

    def without(self, columns: Collection[str]) -> Self:
        """Return a copy without the departures that involve those columns."""
        kept = [
            group for group in self.departures if set(columns).isdisjoint(group[0].metric.columns)
        ]
        return replace(self, departures=kept)


def assess(timeline: Timeline, schema: Schema, alpha: float) -> Assessment:
    """Track every metric from the first period with rows to the end of the current window."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # Gaps are NaN.
        series, reference = series_of(timeline, schema)
        courses, first = judge(series, reference, timeline, alpha), series.first_current
        inflation = _inflation(series)
        is_independent = timeline.is_sample and _is_independent(series)
        periods, is_monitor = timeline.periods, not timeline.is_sample
        ranges = expected_ranges(courses[0], series, periods, schema) if is_monitor else None
    found, scores, settled = [], defaultdict[tuple[str, ...], float](float), set[str]()
    for course in courses:
        _, metrics, _, track = course
        for m, score in enumerate(track.score[:, first:].max(axis=1).tolist()):
            scores[metrics[m].columns] = max(scores[metrics[m].columns], score)
            if score >= 1:
                found.append(departure_of(course, m, series))
        lately = track.settled[:, max(first - lasting.STRETCH, 0) :]
        for m in np.flatnonzero(lately.any(axis=1)).tolist():
            settled.update(metrics[m].columns or [schema.time_column or ""])
    past = series.numbers[:first]
    rows = np.array([p.rows if (p := timeline.profiles.get(k)) else 0 for k in past.tolist()])
    return Assessment(
        timeline=timeline,
        pvalue=tail_pvalue(max(scores.values()), alpha),
        departures=by_cause(without_chance_copies(found, timeline), timeline.first_current),
        columns={c[0]: tail_pvalue(score, alpha) for c, score in scores.items() if len(c) == 1},
        faulty=_unfit_as_reference(past, courses, timeline.accepted),
        settled=sorted(settled),
        inflation=inflation,
        is_independent=is_independent,
        is_often_tested=bool(np.mean(rows >= FEWEST_CELLS) > 0.2),
        ranges=ranges,
    )


def _is_independent(series: Series) -> bool:
    means, first = series[series.named("bulk", "level", "nulls")], series.first_current
    return lasting.is_noise(means.values[:, :first], means.noise[:, :first])


def _inflation(series: Series) -> float:
    """Estimate the variance inflation from the most autocorrelated columns."""
    bulks, first = series[series.named("bulk")], series.first_current
    recent, current = slice(max(first - 42, 0), first), series.current_length
    rho = lasting.persistence(bulks.values[:, recent], bulks.noise[:, recent])[1]
    alike = np.asarray(np.quantile(rho, 0.8) if len(rho) else 0.0)
    return float(current * lasting.share_left(alike, current))


def _unfit_as_reference(
    past: Integers, courses: list[Course], accepted: int | None
) -> frozenset[int]:
    tracks = [track for *_, track in courses]
    unfit = tracks[0].score[:, : len(past)].max(axis=0) >= GROSS
    unfit[: max(track.since[track.settled].max(initial=0) for track in tracks)] = True
    return frozenset(past[unfit if accepted is None else unfit | (past < accepted)].tolist())
