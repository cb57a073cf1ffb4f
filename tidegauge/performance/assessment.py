"""The model's metrics in the current window, and the verdict on them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np
import polars as pl

from tidegauge.config.performance import METRICS, Performance
from tidegauge.detectors.design import Integers, Mask
from tidegauge.errors import InputError
from tidegauge.performance.estimation import PAST_WINDOWS, Estimate, estimate
from tidegauge.performance.judging import Judge, Judgement
from tidegauge.performance.metrics import Metrics, realized
from tidegauge.performance.outcomes import Outcomes
from tidegauge.performance.scored import Scored
from tidegauge.performance.standards import standards
from tidegauge.performance.stretches import Stretch, fault_in_labels, rows_needed, stretches
from tidegauge.results import Metric, ModelState, SegmentPerformance
from tidegauge.windows import FEWEST_ROWS

_NO_SKILL, _IMBALANCED = 0.52, 0.8


@dataclass(frozen=True, kw_only=True)
class ModelAssessment:
    """The figures of one check of the model.

    Attributes
    ----------
    watched, judgement
        The metrics that may raise an alert, and the verdict on the worst of them.
    why_unjudged
        Why there is no verdict, if there is none.
    recent
        This version's labelled windows, latest first.
    fault
        Why the latest labels look broken, or None if they do not.
    """

    metrics: dict[str, Metric]
    watched: list[str]
    judgement: Judgement | None
    why_unjudged: str
    estimate: Estimate | None
    recent: list[Stretch]
    fault: str | None
    segments: list[SegmentPerformance]


def assess_model(scored: Scored, unusual: Mask, *, strictness: float, seed: int) -> ModelAssessment:
    """Estimate and judge the model's metrics.

    The estimator does not learn from ``unusual`` rows, such as those of a holiday.
    """
    outcomes, roles, settings = scored.outcomes, scored.roles, scored.settings.performance
    assert settings
    current, reference = outcomes[roles.ages == 0], outcomes[roles.standard]
    teaches = roles.teaches & ~(unusual & ~roles.standard)
    rows = scored.sample[(teaches | (roles.ages == 0))[scored.sample]]
    guess, level = _estimate(scored, rows, seed), realized(reference)
    watched, why_unjudged = _watched(reference, settings), _why_unjudged(scored)
    windows_of = partial(stretches, outcomes, roles.ages, needed=rows_needed(reference))
    recent = windows_of(roles.decides | (teaches & roles.served))[: PAST_WINDOWS + 1]
    judgement = None
    if not why_unjudged:
        own, others = (
            [each.metrics for each in side] for side in (windows_of(roles.standard), recent)
        )
        size = len(recent[0].outcomes if recent else current)
        limits = standards(reference, own, others, size, seed)
        judges = [Judge(limits[n], settings.tolerance, strictness) for n in watched if n in limits]
        if not recent and roles.promoted:
            # The previous version may have scored that window, so use it only if it shows no loss.
            first = windows_of(roles.known & roles.served & (roles.ages == roles.promoted))
            recent = [each for each in first if all(judge.passes(each.metrics) for judge in judges)]
        windows = {each.latest: each.metrics for each in recent}
        unshifted = guess.of_rows(roles.standard[rows]) if guess else {}
        found = filter(None, (judge(windows, guess, unshifted) for judge in judges))
        judgement = max(found, key=lambda each: _rank(each, settings.tolerance), default=None)
    if judgement and judgement.state != "worse" and level.get("roc_auc", 1) < _NO_SKILL:
        judgement = None
        why_unjudged = (
            f"its ROC AUC on the reference is {level['roc_auc']:.2f}, no better than chance; check "
            "that the score is of the positive class, and that each key has its own label"
        )
    return ModelAssessment(
        metrics=_metrics(outcomes, level, guess.metrics if guess else {}, realized(current), guess),
        watched=watched,
        judgement=judgement,
        why_unjudged=why_unjudged
        or "this version does not yet have enough labels to compute its metrics",
        estimate=guess,
        recent=recent,
        fault=fault_in_labels(recent[0].outcomes, reference) if judgement and recent else None,
        segments=_segments(scored, guess, rows),
    )


def _why_unjudged(scored: Scored) -> str | None:
    """Return why the model cannot be judged at all, or None if it can."""
    if scored.problems:
        return "its scores are not all probabilities"
    if np.sum(scored.roles.ages == 0) < FEWEST_ROWS:
        return f"the window has fewer than {FEWEST_ROWS} rows with a valid prediction"
    if scored.roles.standard.sum() < FEWEST_ROWS:
        return (
            f"fewer than {FEWEST_ROWS} earlier rows have a prediction and a label that is due; "
            "check the labels' source, their keys and label_delay"
        )
    return None


def _estimate(scored: Scored, rows: Integers, seed: int) -> Estimate | None:
    """Estimate the metrics from those rows, with the current window's labels hidden."""
    ages, given = scored.roles.ages[rows], scored.outcomes[rows]
    if min(np.sum(ages == 0), np.sum(ages != 0)) < FEWEST_ROWS or scored.problems:
        return None
    given = replace(given, actual=np.where(ages == 0, np.nan, given.actual))
    features, count = scored.features, int(np.sum(scored.roles.ages == 0))
    features = features.filter(np.isin(scored.sample, rows)) if features.width else features
    return estimate(given, features, ages, current_rows=count, seed=seed)


def _metric_names(outcomes: Outcomes) -> list[str]:
    names = METRICS["classification" if outcomes.classes else "regression"]
    return [name for name in names if name != "roc_auc" or outcomes.scores is not None]


def _watched(outcomes: Outcomes, settings: Performance) -> list[str]:
    """Return the metrics that can raise an alert.

    F1 is added for imbalanced classes, where ignoring the rare class costs little accuracy.
    """
    names = _metric_names(outcomes)
    if lacking := [name for name in settings.metrics if name not in names and len(outcomes)]:
        raise InputError(
            f"performance.metrics: this model has no {lacking[0]}; choose from {', '.join(names)}, "
            "or set performance.score or performance.task"
        )
    usual = ["roc_auc", "accuracy", "mae"]
    if outcomes.classes and len(outcomes) and outcomes.truth.mean(axis=0).max() > _IMBALANCED:
        usual.append("f1")
    return list(settings.metrics) or [name for name in usual if name in names]


def _rank(judgement: Judgement, tolerance: float) -> tuple[int, float]:
    """Rank a judgement. Losses under the tolerance tie, so the first watched metric wins."""
    return get_args(ModelState).index(judgement.state), max(judgement.loss, tolerance)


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
    """Return the metrics of each segment that has enough rows in the current window."""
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
