"""Metrics that are outside their expected range, grouped by what they have in common."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace

import polars as pl

from tidegauge.history.metrics import Metric
from tidegauge.history.profiling import distinct_rows
from tidegauge.history.questions import Course, Question
from tidegauge.history.series import Series
from tidegauge.history.timeline import Timeline

_MOSTLY_DISTINCT = 0.7
"""A share of distinct rows that is over two standard errors of its estimate below 1."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Departure:
    """A metric outside its expected range. Periods are given by their numbers.

    Attributes
    ----------
    at, since
        The period of the current window in which it was furthest out of range, and the period in
        which it began.
    value, forecast
        The observed and the forecast value in period ``at``, on the metric's scale.
    course
        For each ``period``, the ``value`` and the ``low`` and ``high`` ends of its expected range.
    """

    metric: Metric
    question: Question
    score: float
    at: int
    since: int
    value: float
    forecast: float
    course: pl.DataFrame


def departure_of(course: Course, row: int, series: Series) -> Departure:
    """Build the ``Departure`` of one metric, at the current period where it is furthest out."""
    question, metrics, values, track = course
    at, numbers = (
        series.first_current + int(track.score[row, series.first_current :].argmax()),
        series.numbers,
    )
    ranges = {"low": track.low[row], "high": track.high[row]}
    return Departure(
        metric=metrics[row],
        question=question,
        score=float(track.score[row, at]),
        at=int(numbers[at]),
        since=int(numbers[track.since[row, at]]),
        value=float(values[row, at]),
        forecast=float(track.forecast[row, at]),
        course=pl.DataFrame({"period": numbers, "value": values[row]} | ranges),
    )


def without_chance_copies(departures: list[Departure], timeline: Timeline) -> list[Departure]:
    """Drop a departure of ``stale`` that a null or stuck column explains.

    The other columns may have so few combinations that any two periods share them. The period's
    own rows then repeat each other too, which those of a stale copy do not.
    """
    if not any(d.metric.name in ("nulls", "variety", "level") for d in departures):
        return departures

    def is_chance(departure: Departure) -> bool:
        profile = timeline.profiles.get(departure.at)
        return profile is not None and distinct_rows(profile) < _MOSTLY_DISTINCT * profile.rows

    return [d for d in departures if not (d.metric.name == "stale" and is_chance(d))]


def by_cause(departures: list[Departure], first_current: int) -> list[list[Departure]]:
    """Group departures by column. Drop a pair if a change in one of its columns explains it."""
    groups = defaultdict(list)
    for departure in sorted(departures, key=lambda d: (d.since < first_current, -d.score)):
        groups[departure.metric.columns].append(departure)
    pairs = [
        group[0]
        for columns, group in groups.items()
        if len(columns) == 2
        if not any((c,) in groups and groups[c,][0].since >= group[0].since for c in columns)
    ]
    causes = [group for columns, group in groups.items() if len(columns) < 2]
    while pairs:  # The column that is in most of the broken pairs is the likeliest to be at fault.
        blame: Counter[str] = Counter()
        for pair in pairs:
            blame.update(dict.fromkeys(pair.metric.columns, pair.score))
        column = max(blame, key=lambda name: blame[name])
        pair = next(pair for pair in pairs if column in pair.metric.columns)
        ordered = tuple(sorted(pair.metric.columns, key=lambda name: name != column))
        causes.append([replace(pair, metric=replace(pair.metric, columns=ordered))])
        pairs = [pair for pair in pairs if column not in pair.metric.columns]

    def precedence(group: list[Departure]) -> tuple[bool, bool, float]:
        """Sort new causes first, and table-wide ones before others, as they affect all columns."""
        lead = group[0]
        whole = not lead.metric.columns and (lead.metric.name != "rows" or lead.score > 1.5)
        return lead.since < first_current, not whole, -lead.score / max(len(lead.metric.columns), 1)

    return sorted(causes, key=precedence)
