"""The verdict on the model, in words."""

from tidegauge.performance.assessment import ModelAssessment
from tidegauge.performance.judging import Judgement
from tidegauge.performance.scored import Scored
from tidegauge.results import METRIC_NAMES, ModelSummary, PastPerformance, format_metric
from tidegauge.windows import FEWEST_ROWS, Window

BLIND_SPOT = "An estimate cannot see concept drift, which only labels show."
_MOSTLY_COVERED, _SLIGHT = 0.1, 0.02
_CLEAR = 1.5
"""By how many standard deviations two versions must differ for one to be called better."""


def summarise_model(scored: Scored, assessed: ModelAssessment) -> ModelSummary:
    roles, judgement, guess = scored.roles, assessed.judgement, assessed.estimate
    metric = judgement.standard.metric if judgement else assessed.watched[0]
    current, state = scored.outcomes[roles.ages == 0], judgement.state if judgement else "unknown"
    sentence = _sentence(scored, assessed, judgement) if judgement else _unknown(scored)
    if roles.promoted == 0 and state == "worse":
        state = "unknown"
        sentence = "The new version is not judged yet, as the last one may have scored these rows."
    run = judgement.run if judgement and state == "worse" else []
    shown = judgement.shown if judgement and state == "worse" else []
    is_dated = scored.timing.windows is not None
    return ModelSummary(
        task={0: "regression", 2: "binary"}.get(scored.outcomes.classes, "multiclass"),
        state=state,
        sentence=sentence,
        metric=metric,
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
                start=scored.timing.window(age).start,
                end=scored.timing.window(age).end,
                realized=metrics[metric],
                estimated=guess and guess.past.get(age, {}).get(metric),
            )
            for age, metrics in reversed(assessed.windows.items())
            if age and metric in metrics
        ],
        notes=_notes(scored, assessed),
    )


def model_notices(scored: Scored, assessed: ModelAssessment) -> dict[str, str]:
    """What is told once: that labels have stopped, and whether a new version has helped."""
    notices, roles, judgement = {}, scored.roles, assessed.judgement
    if (
        not (roles.known.any() or scored.timing.is_sample)
        and (roles.overdue or not scored.timing.pending)
        and len(roles.ages)
    ):
        notices["no labels"] = _unknown(scored)
    elif roles.overdue:
        notices["labels are overdue"] = _overdue(scored)
    if judgement and roles.promoted is not None:
        standard, metric = judgement.standard, judgement.standard.metric
        version = scored.timing.version
        own = (each.get(metric) for age, each in assessed.windows.items() if age < roles.promoted)
        now, before = next(own, None), assessed.before.get(metric)
        if now is not None and before is not None:
            gain = standard.spreads(before) - standard.spreads(now)
            verdict = (
                "has helped" if gain > _CLEAR else "is worse" if gain < -_CLEAR else "is no better"
            )
            notices[f"{version} is judged"] = (
                f"The new version, {version}, {verdict}: {METRIC_NAMES[metric]} is "
                f"{format_metric(now)}, and was {format_metric(before)} just before it."
            )
    return notices


def _sentence(scored: Scored, assessed: ModelAssessment, judgement: Judgement) -> str:
    name = judgement.standard.metric
    metric, figures = assessed.metrics[name], []
    age = next((age for age, metrics in assessed.windows.items() if name in metrics), None)
    if age != 0 and metric.estimated is not None and metric.interval:
        low, high = map(format_metric, metric.interval)
        figures.append(f"is estimated at {format_metric(metric.estimated)} ({low} to {high})")
    if age is not None:
        value = format_metric(assessed.windows[age][name])
        labelled = f"was {value} on the labels of {_label(scored, age, age)}" if age else ""
        figures.insert(0 if judgement.age else 1, labelled or f"is {value}")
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


def _unknown(scored: Scored) -> str:
    roles = scored.roles
    if (roles.ages == 0).sum() < FEWEST_ROWS:
        reason = f"the window has fewer than {FEWEST_ROWS} rows with a valid prediction"
    elif roles.standard.sum() < FEWEST_ROWS:
        reason = (
            f"fewer than {FEWEST_ROWS} earlier rows have a prediction and a label that is due; "
            "check the labels' source, their keys and label_delay"
        )
    elif not roles.teaches.any():
        reason = "none of this version's rows has a label yet"
    else:
        reason = "its metrics are undefined on these labels, which are of one class"
    return f"The model cannot be judged: {reason}."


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
    if guess and not roles.is_complete:
        notes.append(BLIND_SPOT)
    if guess and guess.uncovered > _MOSTLY_COVERED:
        notes.append(
            f"{guess.uncovered:.0%} of the rows are unlike any that have labels, so the estimate "
            "is less sure."
        )
    if len(labels) and not roles.is_complete:
        notes.append(
            f"Only {len(labels):,} of {len(current):,} rows have labels. Early labels may be "
            "untypical, so the realized figures decide nothing yet."
        )
    if current.scores is not None and len(labels) and labels.min() == labels.max():
        notes.append("The window's labels are of one class, so it has no realized ROC AUC.")
    if roles.stands_in and roles.standard.any():
        notes.append(
            "The reference has no rows with both a prediction and a label, so the model is held "
            "to its first labelled windows."
        )
    return notes + ([_overdue(scored)] if roles.overdue else [])


def _label(scored: Scored, oldest: int, latest: int) -> str:
    timing = scored.timing
    assert timing.windows
    span = timing.window(oldest).start, timing.window(latest).end
    return Window((span,)).label(timing.windows.timezone)
