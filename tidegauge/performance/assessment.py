"""The model's metrics in the current window, and the verdict on them."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tidegauge.config.performance import METRICS, Performance
from tidegauge.detectors.design import Floats, Integers
from tidegauge.errors import InputError
from tidegauge.performance.estimation import PAST_WINDOWS, Estimate, estimate
from tidegauge.performance.judging import Judge, Judgement
from tidegauge.performance.metrics import Metrics, realized
from tidegauge.performance.outcomes import Outcomes
from tidegauge.performance.roles import Mask
from tidegauge.performance.scored import Scored
from tidegauge.performance.standards import standards
from tidegauge.results import Metric, SegmentPerformance
from tidegauge.windows import FEWEST_ROWS

_STATES = "healthy", "unknown", "worse"
_MOST_WINDOWS = 60


@dataclass(frozen=True, kw_only=True)
class ModelAssessment:
    """The figures of one check of the model.

    Attributes
    ----------
    watched, judgement
        The metrics that may raise an alert, and the verdict on the worst of them if there is one.
    windows
        By their age, latest first, the metrics of this version's labelled windows.
    before
        The metrics of the last labelled windows before this version was promoted.
    """

    metrics: dict[str, Metric]
    watched: list[str]
    judgement: Judgement | None
    estimate: Estimate | None
    windows: dict[int, Metrics]
    before: Metrics
    segments: list[SegmentPerformance]


def assess_model(scored: Scored, unusual: Mask, *, strictness: float, seed: int) -> ModelAssessment:
    """Nothing is learned from the ``unusual`` rows, such as those of a holiday."""
    outcomes, roles, settings = scored.outcomes, scored.roles, scored.settings.performance
    assert settings
    watched, is_current = _watched(outcomes, settings), roles.ages == 0
    current, reference = outcomes[is_current], outcomes[roles.standard]
    teaches = roles.teaches & ~(unusual & ~roles.standard)

    rows = scored.sample[(teaches | is_current)[scored.sample]]
    guess, found, level = _estimate(scored, rows, seed), realized(current), realized(reference)
    windows = {0: found} if roles.is_complete else {}
    windows |= _by_window(outcomes, roles.ages, teaches & roles.served, PAST_WINDOWS)
    judgements = []
    if len(reference) >= FEWEST_ROWS:
        own = _by_window(outcomes, roles.ages, roles.standard, _MOST_WINDOWS)
        latest = outcomes.labelled & (roles.ages == min(windows, default=-1))
        size = min(len(current), int(latest.sum()) or len(current))
        limits = standards(reference, [*own.values()], [*windows.values()], size, seed)
        unshifted = guess.of_rows(roles.standard[rows]) if guess else {}
        judgements = [
            Judge(limits[name], settings.tolerance, strictness)(windows, guess, unshifted)
            for name in watched
            if name in limits
        ]
    return ModelAssessment(
        metrics=_metrics(outcomes, level, guess.metrics if guess else {}, found, guess),
        watched=watched,
        judgement=max(filter(None, judgements), key=_badness, default=None),
        estimate=guess,
        windows=windows,
        before=_before_promotion(scored),
        segments=_segments(scored, guess, rows),
    )


def _estimate(scored: Scored, rows: Integers, seed: int) -> Estimate | None:
    """From those rows of the sample, without any label of the current window."""
    ages, given = scored.roles.ages[rows], scored.outcomes[rows]
    if min(np.sum(ages == 0), np.sum(ages != 0)) < FEWEST_ROWS:
        return None
    given = replace(given, actual=np.where(ages == 0, np.nan, given.actual))
    features, count = scored.features, int(np.sum(scored.roles.ages == 0))
    features = features.filter(np.isin(scored.sample, rows)) if features.width else features
    return estimate(given, features, ages, current_rows=count, seed=seed)


def _before_promotion(scored: Scored) -> Metrics:
    """Of the last two labelled windows that the last version scored."""
    roles = scored.roles
    if roles.promoted is None:
        return {}
    earlier = roles.known & roles.served & (roles.ages > roles.promoted)
    return realized(
        scored.outcomes[earlier & np.isin(roles.ages, np.unique(roles.ages[earlier])[:2])]
    )


def _metric_names(outcomes: Outcomes) -> list[str]:
    names = METRICS["classification" if outcomes.classes else "regression"]
    return [name for name in names if name != "roc_auc" or outcomes.scores is not None]


def _watched(outcomes: Outcomes, settings: Performance) -> list[str]:
    names = _metric_names(outcomes)
    if lacking := [name for name in settings.metrics if name not in names and len(outcomes)]:
        raise InputError(
            f"performance.metrics: this model has no {lacking[0]}; choose from {', '.join(names)}, "
            "or set performance.score or performance.task"
        )
    return list(settings.metrics) or [n for n in ("roc_auc", "accuracy", "mae") if n in names]


def _by_window(outcomes: Outcomes, ages: Floats, rows: Mask, most: int) -> dict[int, Metrics]:
    """The metrics of the latest windows that have enough of those rows."""
    places = np.flatnonzero(rows & ~np.isnan(ages))
    places = places[np.argsort(ages[places], kind="stable")]
    groups = np.split(places, np.flatnonzero(np.diff(ages[places])) + 1)
    large = [group for group in groups if len(group) >= FEWEST_ROWS][:most]
    return {int(ages[group[0]]): realized(outcomes[group]) for group in large}


def _badness(judgement: Judgement) -> tuple[int, float]:
    """While all is well, the first of the watched metrics speaks for the model."""
    return _STATES.index(judgement.state), judgement.loss * (judgement.state != "healthy")


def _metrics(
    outcomes: Outcomes,
    reference: Metrics,
    estimated: Metrics,
    found: Metrics,
    guess: Estimate | None = None,
) -> dict[str, Metric]:
    return {
        name: Metric(
            reference=reference.get(name),
            estimated=estimated.get(name),
            interval=guess.intervals.get(name) if guess else None,
            realized=found.get(name),
        )
        for name in _metric_names(outcomes)
    }


def _segments(scored: Scored, guess: Estimate | None, sample: Integers) -> list[SegmentPerformance]:
    """Each segment with enough rows in the current window."""
    outcomes, roles, found = scored.outcomes, scored.roles, []
    used = np.flatnonzero((roles.ages == 0) | roles.standard)
    places = np.full(len(outcomes), -1)
    places[sample] = np.arange(len(sample))
    for column in scored.segments:
        levels = pl.DataFrame({"level": column.gather(used), "row": used})
        groups = levels.group_by("level").all().filter(pl.col("row").list.len() >= FEWEST_ROWS)
        for level, members in zip(*groups.sort("level"), strict=True):
            rows = members.to_numpy()
            now, before = rows[roles.ages[rows] == 0], rows[roles.standard[rows]]
            if len(now) < FEWEST_ROWS:
                continue
            sampled, current = places[now][places[now] >= 0], outcomes[now]
            figures = guess.of_rows(sampled) if guess else {}, realized(current)
            found.append(
                SegmentPerformance(
                    column=column.name,
                    value=level,
                    rows=len(now),
                    labelled=int(current.labelled.sum()),
                    performance=_metrics(outcomes, realized(outcomes[before]), *figures),
                )
            )
    return found
