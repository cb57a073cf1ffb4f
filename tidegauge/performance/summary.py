"""The verdict on the model, in words."""

import numpy as np

from tidegauge.performance.assessment import ModelAssessment
from tidegauge.performance.judging import Judgement
from tidegauge.performance.scored import Scored
from tidegauge.performance.versions import compare_versions
from tidegauge.results import METRIC_NAMES, ModelSummary, PastPerformance, format_metric
from tidegauge.windows import FEWEST_ROWS, Window

BLIND_SPOT = "An estimate cannot detect concept drift. Only labels can."
NO_VERDICT, OVERDUE = "no verdict", "labels are overdue"
UNMATCHED = "No label matches a recent row. Check that both tables use the same key format."
_MOSTLY_COVERED, _SLIGHT = 0.1, 0.02


def summarise_model(scored: Scored, assessed: ModelAssessment) -> ModelSummary:
    roles, judgement, guess = scored.roles, assessed.judgement, assessed.estimate
    metric = judgement.standard.metric if judgement else assessed.watched[0]
    current, state = scored.outcomes[roles.ages == 0], judgement.state if judgement else "unknown"
    sentence = (
        _sentence(scored, assessed, judgement) if judgement else unjudged(assessed.why_unjudged)
    )
    if roles.promoted == 0 and state == "worse":
        state = "unknown"
        sentence = (
            "The new version is not judged yet, because the previous one may have scored these "
            "rows."
        )
    run = judgement.run if judgement and state == "worse" else []
    shown = judgement.shown if judgement and state == "worse" else []
    is_dated = scored.timing.windows is not None
    return ModelSummary(
        task={0: "regression", 2: "binary"}.get(scored.outcomes.classes, "multiclass"),
        state=state,
        sentence=sentence,
        metric=metric,
        usual=judgement and judgement.standard.usual,
        loss=judgement and judgement.loss,
        basis="realized" if run or (judgement and judgement.age is not None) else "estimated",
        worse_windows=[scored.timing.window(age).end for age in reversed(shown) if is_dated],
        rows=len(current),
        labelled=int(current.labelled.sum()),
        label_lag=None if roles.lag is None else roles.lag.total_seconds(),
        uncovered=guess and guess.uncovered,
        segments=assessed.segments,
        past=[
            PastPerformance(
                start=scored.timing.window(each.oldest).start,
                end=scored.timing.window(each.latest).end,
                realized=each.metrics[metric],
                estimated=guess and guess.past.get(each.latest, {}).get(metric),
            )
            for each in reversed(assessed.recent)
            if each.latest and metric in each.metrics
        ],
        notes=_notes(scored, assessed),
    )


def model_notices(scored: Scored, assessed: ModelAssessment, seed: int) -> dict[str, str]:
    """Return one-time notices: problems with labels, and whether a new version has helped."""
    notices, roles, judgement = {}, scored.roles, assessed.judgement
    are_due = bool(roles.overdue) or not scored.timing.pending
    if scored.timing.is_sample or np.sum(roles.ages == 0) < FEWEST_ROWS or scored.problems:
        return {}
    # A new monitor or version is expected to wait for labels, so that needs no notice.
    is_waiting = not roles.teaches.any() and (roles.standard.any() or not are_due)
    if not (judgement or is_waiting):
        notices[NO_VERDICT] = unjudged(assessed.why_unjudged)
    elif roles.overdue:
        notices[OVERDUE] = _overdue(scored)
    elif are_due and scored.is_unmatched:
        notices[OVERDUE] = UNMATCHED
    if judgement and (sentence := compare_versions(scored, judgement.standard, seed)):
        notices[f"{scored.timing.version} is judged"] = sentence
    return notices


def unjudged(reason: str) -> str:
    return f"The model cannot be judged: {reason}."


def _sentence(scored: Scored, assessed: ModelAssessment, judgement: Judgement) -> str:
    name = judgement.standard.metric
    metric, figures = assessed.metrics[name], []
    latest = next((each for each in assessed.recent if name in each.metrics), None)
    if not (latest and latest.latest == 0) and metric.estimated is not None and metric.interval:
        low, high = map(format_metric, metric.interval)
        figures.append(f"is estimated at {format_metric(metric.estimated)} ({low} to {high})")
    if latest:
        value = format_metric(latest.metrics[name])
        past = (
            latest.oldest
            and f"was {value} on the labels of {_label(scored, latest.oldest, latest.latest)}"
        )
        figures.insert(0 if judgement.age else 1, past or f"is {value}")
    opening = {
        "worse": "is worse" if judgement.run else "is probably worse",
        "unknown": "may be worse",
        "healthy": "shows no loss" if judgement.loss < _SLIGHT else "shows no clear loss",
    }[judgement.state]
    standard, level = judgement.standard, metric.reference or 0
    where = "in its first windows" if scored.roles.stands_in else "on the reference"
    if abs(standard.drop(level)) > standard.spread / 2:
        level, where = standard.usual, where.replace("on the", "in a usual window of the")
    return (
        f"The model {opening}: {METRIC_NAMES[name]} {' and '.join(figures)}, against "
        f"{format_metric(level)} {where}."
    )


def _overdue(scored: Scored) -> str:
    ages = scored.roles.overdue
    return (
        f"The labels of {_label(scored, ages[-1], ages[0])} are overdue. Until they arrive, the "
        "model is judged by estimates alone."
    )


def _notes(scored: Scored, assessed: ModelAssessment) -> list[str]:
    roles, guess, notes = scored.roles, assessed.estimate, list(scored.notes)
    current = scored.outcomes[roles.ages == 0]
    labels = current.actual[current.labelled]
    if guess and not roles.decides.any():
        notes.append(BLIND_SPOT)
    if guess and guess.uncovered > _MOSTLY_COVERED:
        notes.append(
            f"{guess.uncovered:.0%} of the rows are unlike any that have labels, so the estimate "
            "is less certain."
        )
    if len(labels) and not roles.decides.any():
        notes.append(
            f"The realized figures are from {len(labels):,} of {len(current):,} rows. They do not "
            "affect the verdict until the labels are due and complete, because early labels may "
            "be biased."
        )
    if current.scores is not None and len(labels) and labels.min() == labels.max():
        notes.append("The window's labels are all of one class, so it has no realized ROC AUC.")
    if roles.stands_in and roles.standard.any():
        notes.append(
            "The reference has no rows with both a prediction and a label, so the model is "
            "compared with its first labelled windows."
        )
    if scored.is_unmatched:
        notes.append(UNMATCHED)
    return notes + ([_overdue(scored)] if roles.overdue and guess else [])


def _label(scored: Scored, oldest: int, latest: int) -> str:
    timing = scored.timing
    assert timing.windows
    span = timing.window(oldest).start, timing.window(latest).end
    return Window((span,)).label(timing.windows.timezone)
