"""Combining the drift verdict with the watched model's performance."""

import numpy as np

from tidegauge.check_state import CheckState, Samples
from tidegauge.explain.effects import Effect
from tidegauge.history import tail
from tidegauge.performance.assessment import assess_model
from tidegauge.performance.cause import cause_of_loss, listed
from tidegauge.performance.influence import reliance
from tidegauge.performance.judging import Judgement
from tidegauge.performance.outcomes import Mask
from tidegauge.performance.scored import Scored
from tidegauge.performance.summary import model_notices, summarise_model, unjudged
from tidegauge.results import (
    EXPECTED,
    HARMLESS_DRIFT,
    TABLE_KINDS,
    Finding,
    Impact,
    ModelSummary,
    Result,
    drift_findings,
    most_severe,
)

_NOISE = 0.05
"""A smaller share of the change in the output is within the surrogate model's error."""
_ASSUMED_LOSS = 0.1
"""The loss that is assumed, to rank findings, while the model's state is unknown."""
_MAX_LOSS_RATIO = 2
"""A finding's loss is at most this multiple of the change that it causes in outputs or errors."""


def weigh(samples: Samples, state: CheckState) -> Result:
    """Add the model's metrics to the result, and rank its findings by their harm to the model."""
    scored, result = samples.scored, state.result
    assert scored
    settings = scored.settings
    strictness = tail.strictness(settings.alpha)
    assessed = assess_model(
        scored, _unusual(samples, state), strictness=strictness, seed=samples.seed
    )
    model = summarise_model(scored, assessed)
    notices = result.notices | model_notices(scored, assessed, samples.seed)
    fields = {"performance": assessed.metrics, "model": model, "notices": notices}
    result = result.model_copy(update=fields)
    if not (judgement := assessed.judgement) or (result.pvalue is None and not result.findings):
        return _with_model_sentence(result, model) if result.pvalue else result
    shifts = _shifts(result, scored)
    if model.state == "healthy" and judgement.age != 0 and _outputs_moved_alone(shifts):
        sentence = unjudged("its outputs have changed by more than its features explain")
        model = model.model_copy(update={"state": "unknown", "sentence": sentence, "loss": None})
        return (
            _with_model_sentence(result.model_copy(update={"model": model}), model)
            if result.pvalue
            else result
        )
    losses = {"healthy": 0, "worse": judgement.loss * judgement.explained}
    loss, harms = losses.get(model.state, _ASSUMED_LOSS), shifts
    if model.state == "worse" and _MAX_LOSS_RATIO * _of_features(shifts) < loss:
        # A column that the model ignores may still decide where it errs.
        errors = _shifts(result, scored, of_errors=True)
        harms = {each: max(shift, errors[each]) for each, shift in shifts.items()}
    findings = _ranked(result.findings, shifts, harms, loss)
    if model.state == "worse":
        own = _loss_finding(scored, judgement, model, assessed.fault)
        findings.insert(len(findings) if judgement.explained > 0.5 else 0, own)
    result = result.model_copy(update={"findings": findings})
    return _with_verdict(result, model) if result.pvalue else result


def _unusual(samples: Samples, state: CheckState) -> Mask:
    """Mark the rows of holidays, marked periods and past faults that have ended."""
    assert samples.scored
    times, timeline = samples.scored.times, samples.timeline
    periods = set(timeline.excluded if timeline else ())
    if state.assessment and not state.result.findings:
        periods |= state.assessment.faulty
    if not periods:
        return np.zeros(len(times), bool)
    return samples.periods.index(times).is_in(list(periods)).fill_null(False).to_numpy()


def _shifts(result: Result, scored: Scored, *, of_errors: bool = False) -> dict[Finding, float]:
    """How far each finding moves the model's output or errors, where that can be measured."""
    relied = reliance(
        scored, {each.columns for each in result.findings}, result.seed, of_errors=of_errors
    )
    relied |= {each.columns: 1 for each in result.findings if each.role == "prediction"}
    return {
        each: each.effect * _share_of_rows(each, result) * relied[each.columns]
        for each in result.findings
        if each.columns in relied
    }


def _outputs_moved_alone(shifts: dict[Finding, float]) -> bool:
    """Whether the outputs moved far more than the features explain, as with a serving bug.

    The calibration from past labels is then no longer valid.
    """
    outputs = max((shift for each, shift in shifts.items() if each.role != "feature"), default=0)
    return outputs > max(0.2, 3 * _of_features(shifts))


def _of_features(shifts: dict[Finding, float]) -> float:
    return sum(shift for each, shift in shifts.items() if each.role == "feature")


def _ranked(
    findings: list[Finding], shifts: dict[Finding, float], harms: dict[Finding, float], loss: float
) -> list[Finding]:
    """Sort the findings by impact, dividing ``loss`` among them in proportion to ``harms``.

    A change in the outputs is caused by the features. So it ranks below the features that matter,
    and is never more harmful than the worst of them.
    """
    total = _of_features(harms) if _of_features(harms) >= _NOISE else max([*harms.values(), 1e-12])
    most = max((h for f, h in harms.items() if f.role == "feature" and h >= _NOISE), default=total)

    def weighed(finding: Finding) -> Finding:
        if (harm := harms.get(finding)) is None:
            return finding
        part = min(harm, most) / total if harm / total >= _NOISE else 0
        impact = Impact(output=shifts[finding], loss=min(loss * part, _MAX_LOSS_RATIO * harm))
        return finding.model_copy(update={"impact": impact})

    def rank(each: Finding) -> tuple[bool, bool, bool, float, float]:
        part, size = (each.impact.loss, each.impact.output) if each.impact else (0, each.effect)
        matters = each.severity != "negligible"
        return each.kind in TABLE_KINDS, matters, each.role == "feature", part, size

    return sorted(map(weighed, findings), key=rank, reverse=True)


def _share_of_rows(finding: Finding, result: Result) -> float:
    """The share of the window that a finding's segment holds."""
    segment = finding.segment
    own = (
        s
        for s in result.segments
        if segment and (s.column, s.value) == (segment.column, segment.value)
    )
    return min(next((s.current_rows / max(result.current.rows_used, 1) for s in own), 1), 1)


def _loss_finding(
    scored: Scored, judgement: Judgement, model: ModelSummary, fault: str | None
) -> Finding:
    """Build the finding that reports the model's loss."""
    settings, standard = scored.settings, judgement.standard
    ends = [judgement.value + side * 1.96 * standard.spread for side in (-1, 1)]
    low, high = sorted(map(standard.loss, ends))
    oldest = max(judgement.run, default=0)
    return Finding(
        columns=settings.columns.target,
        kind="performance",
        sentence=f"The labels look broken: {fault}" if fault else model.sentence.removesuffix("."),
        pvalue=tail.tail_pvalue(judgement.score, settings.alpha),
        effect=judgement.loss,
        effect_interval=(low, high),
        role="target",
        since=scored.timing.window(oldest).start if scored.timing.windows else None,
        broken_pipeline=bool(fault),
        impact=Impact(output=0, loss=judgement.loss),
    )


def _with_verdict(result: Result, model: ModelSummary) -> Result:
    """Set the final verdict. A worse model alerts, and drift that does not affect it does not."""
    findings = result.findings
    if not findings:
        return _with_model_sentence(result, model)
    assert result.pvalue
    severity, is_worse = most_severe(findings).severity, model.state == "worse"
    drifts = drift_findings(findings)
    pvalue = min(result.pvalue, *(each.pvalue for each in findings if is_worse), 1)
    effect = max(Effect(each.effect, each.effect_interval) for each in findings)
    is_expected = bool(result.history and result.history.expected)
    summary = f"{model.sentence} {cause_of_loss(findings, model.loss or 0)}"
    if not is_worse:
        fault = ", which looks like a broken pipeline" * drifts[0].broken_pipeline
        opening = HARMLESS_DRIFT if severity == "negligible" else f"{severity.title()} drift{fault}"
        summary = f"{opening} (p = {pvalue:.2g}). {listed(drifts)}. {model.sentence}"
    return result.model_copy(
        update={
            "status": "drift",
            "summary": EXPECTED * is_expected + summary,
            "pvalue": pvalue,
            "effect": effect.size,
            "effect_interval": effect.interval,
            "severity": severity,
            "alerting": not is_expected
            and (is_worse or (result.alerting and severity != "negligible")),
        }
    )


def _with_model_sentence(result: Result, model: ModelSummary) -> Result:
    return result.model_copy(update={"summary": f"{result.summary} {model.sentence}"})
