"""Three tests of each metric: a sudden change, a gradual one, and a gap to a fixed reference."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats, Integers
from tidegauge.history import lasting, promotion
from tidegauge.history.forecasts import GROSS, Limits, Track, follow
from tidegauge.history.metrics import Metric
from tidegauge.history.seasons import like_periods, trusted_start
from tidegauge.history.series import Series
from tidegauge.history.tail import strictness
from tidegauge.history.timeline import Timeline

Question = Literal["sudden", "gradual", "reference"]
Course = tuple[Question, list[Metric], Floats, Track]

_USUAL_SPAN, _LONGEST_DEPARTURE = 183, 126
# Metrics that seldom change unless a pipeline breaks get tight limits. The others get wider ones.
_STEADY = Limits(worst=1.6, mean=5, noise=4.5, caution=4, patience=_LONGEST_DEPARTURE)
_MOVING = Limits(worst=2.5, mean=9, noise=5.5, caution=6)
_GRADUAL = Limits(worst=2, mean=6, noise=5, caution=30)
_LIMITS = {
    **dict.fromkeys(("location", "bulk", "spread", "level", "other_value", "variety"), _MOVING),
    **dict.fromkeys(("top", "bottom"), _MOVING._replace(beyond=0.25)),
    "size": Limits(worst=2, mean=7, noise=4.5, caution=6, beyond=0.3),
    "empty": Limits(worst=0, mean=12, noise=0, caution=0, patience=np.inf, habits=True),
    "rows": Limits(worst=1.3, mean=5, noise=4.5, caution=4, habits=True),
    "gap": _STEADY._replace(worst=1.3, habits=True),
}
_ADDS_UP, _TIES = ("bulk", "spread", "level", "nulls"), ("correlation", "agreement")


def judge(series: Series, reference: Series, timeline: Timeline, alpha: float) -> list[Course]:
    """Run each test that applies, and return its course. The test for sudden changes is first."""
    # Widen the limits with the number of values tested, to allow for multiple comparisons.
    wider = strictness(alpha) * (max(len(series.metrics), 50) * series.current_length / 30) ** 0.07
    span = 1 if timeline.is_sample else len(timeline.profiles) / _USUAL_SPAN
    scales = np.array([wider, wider, wider, 1, wider, span, 1])  # Of each of the ``Limits``.
    limits = np.array([_LIMITS.get(m.name, _STEADY) for m in series.metrics]) * scales
    limits[series.named("empty")] = _LIMITS["empty"]

    links = like_periods(timeline.periods, series.numbers)
    gross = GROSS * np.maximum(series.least.min(axis=1)[:, None], limits[:, 2:3] * series.noise)
    trusted = trusted_start(series.values, gross, links, series.first_current)
    restart = -1 if timeline.accepted is None else timeline.accepted - int(series.numbers[0])
    follow_all = partial(
        follow,
        noise=series.noise,
        least=series.least,
        limits=limits,
        links=links,
        trusted=trusted,
        longest=span * _LONGEST_DEPARTURE,
    )
    restarts, promoted = np.full(len(series.metrics), restart), None
    sudden = follow_all(series.values, restart=restarts)
    if timeline.promoted is not None and timeline.reference:
        promoted = max(timeline.promoted - int(series.numbers[0]), 0)
        restarts = promotion.restarts(series, reference, sudden, promoted, timeline.outputs)
        sudden = follow_all(series.values, restart=restarts)
    if (disturbed := _disturbed(series.metrics, sudden)).any():
        sudden = follow_all(np.where(disturbed, np.nan, series.values), restart=restarts)

    # What came before a new baseline must not enter the means that follow it.
    outdated = np.logical_or.accumulate(sudden.settled[:, ::-1], axis=1)[:, ::-1]
    outdated |= np.arange(len(series.numbers)) < np.maximum(restarts, promoted or 0)[:, None]
    calm = _without(series, (sudden.score >= 1) | (trusted < 0) | outdated)
    courses: list[Course] = [
        ("sudden", series.metrics, series.values, sudden),
        _gradual(calm, Limits._make(np.multiply(_GRADUAL, scales)), trusted != 0),
    ]
    if timeline.reference:
        sound = _without(series, sudden.score >= GROSS)
        courses.append(_from_reference(sound, reference, wider, promoted, restarts))
    return courses


def _gradual(series: Series, limits: Limits, unjudged: NDArray[np.bool_]) -> Course:
    some = series[chosen := series.named(*_ADDS_UP)]
    means, errors = lasting.moving_means(some.values, some.noise)
    track = follow(
        means,
        errors,
        some.least,
        np.tile(limits, (len(chosen), 1)),
        longest=limits.patience,
        links=np.full((2, len(series.numbers)), -1),
        trusted=unjudged[chosen].astype(np.int64),
        lag=lasting.STRETCH,
    )
    return "gradual", some.metrics, means, track


def _from_reference(
    series: Series, reference: Series, wider: float, promoted: int | None, restarts: Integers
) -> Course:
    some = series[chosen := series.named(*_ADDS_UP, *_TIES)]
    least, current = some.least * 4 / 3, series.current_length
    if reference.values.shape[1] == 1:
        least[[not metric.pools for metric in some.metrics], 0] = np.inf
    restart = latest = periods = None
    if promoted is not None:
        restart = np.maximum(restarts[chosen], promoted)
        latest = promotion.latest_level(reference.values[chosen], restarts[chosen])
        periods = promotion.periods_trained_on(series, reference)
    means, track = lasting.hold_to_reference(
        some.values,
        some.noise,
        least,
        reference.values[chosen],
        reference.noise[chosen],
        length=current if current > 1 else lasting.STRETCH,
        first_judged=series.first_current,
        strictness=wider,
        restart=restart,
        latest=latest,
        reference_periods=periods,
    )
    track.score[:, :-1] = 0  # Earlier means reach back out of the current window.
    return "reference", some.metrics, means, track


def _disturbed(metrics: list[Metric], track: Track) -> NDArray[np.bool_]:
    """Mark a column's other metrics during a lasting gross fault, so that they do not learn it."""
    gross = track.score >= GROSS
    goes_on = gross & (track.since < np.arange(gross.shape[1]))
    disturbed = np.zeros(gross.shape, bool)
    for m in np.flatnonzero(goes_on.any(axis=1)).tolist():
        if len(names := metrics[m].columns) == 1:
            disturbed[[names[0] in metric.columns for metric in metrics]] |= goes_on[m]
    return disturbed & ~gross


def _without(series: Series, marked: NDArray[np.bool_]) -> Series:
    """The series without the periods that are marked for their column or for the whole table."""
    odd = defaultdict[tuple[str, ...], NDArray[np.bool_]](lambda: np.zeros(marked.shape[1], bool))
    for m in np.flatnonzero(marked.any(axis=1)):
        odd[series.metrics[m].columns] |= marked[m]
    left_out = np.array([odd[()] | odd[metric.columns] for metric in series.metrics])
    return replace(series, values=np.where(left_out, np.nan, series.values))
