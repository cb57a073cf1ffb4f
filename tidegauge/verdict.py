"""From the history, the detectors' evidence and the outcome of validation to a result."""

from typing import Any

from tidegauge.check_state import Prepared, Samples
from tidegauge.config.settings import Settings
from tidegauge.detectors import Evidence, Hypothesis, combining
from tidegauge.encoding.columns import Category, Number
from tidegauge.errors import InsufficientData, UncheckableData
from tidegauge.explain import explain, explain_departures, headline
from tidegauge.explain.effects import Effect
from tidegauge.history import Assessment, tail
from tidegauge.history.timeline import FEWEST_PERIODS
from tidegauge.preparation import summarise
from tidegauge.results import (
    EXPECTED,
    TABLE_KINDS,
    TOO_LITTLE_HISTORY,
    DetectorResult,
    Expectation,
    Finding,
    HistorySummary,
    Result,
    Segment,
    SegmentResult,
    most_severe,
    severity_of,
)
from tidegauge.schema import TYPE_NAMES
from tidegauge.windows import FEWEST_ROWS, format_duration

_SHORT_HISTORY = 28


def decide(
    prepared: Prepared, evidence: dict[str, Evidence], assessment: Assessment | None = None
) -> Result:
    """Decide from the detectors' evidence, and explain the decision."""
    if assessment:
        verdict = _calibrated(prepared, evidence, assessment)
    else:
        verdict = combining.decide(evidence, smallest_pvalue=prepared.design.smallest_pvalue)
    explanation = explain(prepared, evidence, verdict.pvalue, verdict.hypotheses)
    return Result(
        **_outcome(verdict.pvalue, explanation.effect, explanation.findings, prepared.settings),
        smallest_pvalue=None if assessment else prepared.design.smallest_pvalue,
        columns=explanation.columns,
        segments=explanation.segments,
        examples=explanation.examples,
        detectors={
            name: DetectorResult(pvalue=e.pvalue, statistic=e.statistic, details=e.details)
            for name, e in evidence.items()
        },
        skipped=prepared.skipped,
        reference=prepared.reference,
        current=prepared.current,
        alpha=prepared.settings.alpha,
        unit=prepared.schema.unit,
        seed=prepared.seed,
    )


def complete(
    samples: Samples,
    expectations: list[Expectation],
    error: UncheckableData | None,
    tested: Result | None,
    assessment: Assessment | None = None,
) -> Result:
    """The whole result. Invalid data keeps the findings in its other columns, but no p-value."""
    reference, current, unit = samples.reference, samples.current, samples.schema.unit
    fields: dict[str, Any] = dict(
        tested or {"reference": summarise(reference), "current": summarise(current)}
    )
    fields |= {
        "validation": expectations,
        "schema_changes": _schema_changes(samples),
        "alpha": samples.settings.alpha,
        "unit": unit,
        "time_column": samples.time_column,
        "period": format_duration(samples.periods.length) if unit == "period" else None,
        "seed": samples.seed,
    }
    if assessment:
        fields |= _with_history(tested, assessment, samples)
    if error:
        fields |= _unchecked(error, fields.get("findings", []), assessment, samples)
    result = Result(**fields)
    if result.history and result.history.expected and result.status != "invalid_data":
        summary = EXPECTED + result.summary
        return result.model_copy(update={"alerting": False, "summary": summary})
    return result


def _calibrated(
    prepared: Prepared, evidence: dict[str, Evidence], assessment: Assessment
) -> combining.Verdict:
    """The detectors' verdict against ordinary periods, joined with each column's history."""
    variables, encoding = prepared.encoding.variables, prepared.encoding
    if prepared.schema.unit == "period":
        rows, alpha = prepared.current.rows_used, prepared.settings.alpha
        verdict = tail.calibrate(evidence, rows, assessment.inflation, alpha)
        pvalue, pvalues = verdict.pvalue, verdict.hypotheses
    else:
        # Against rows without times, any real period differs. So the detectors decide only where
        # profiles do not look: in segments, residuals, vectors, lists, text and images.
        plain = [isinstance(encoding.column(v.name), Number | Category) for v in variables]
        pvalues = {
            h: p
            if h.test == "residual"
            or (h.test == "values" and (h.segment is not None or not plain[h.variables[0]]))
            else 1
            for h, p in combining.decide(evidence).hypotheses.items()
        }
        pvalue = 1
    places = {variable.name: v for v, variable in reversed(list(enumerate(variables)))}
    for name in assessment.columns.keys() & places.keys():
        names = {
            d.metric.name for g in assessment.departures for d in g if d.metric.columns == (name,)
        }
        hypothesis = Hypothesis("nulls" if names == {"nulls"} else "values", (places[name],))
        pvalues[hypothesis] = min(pvalues.get(hypothesis, 1), assessment.columns[name])
    ranked = sorted(pvalues, key=lambda h: (pvalues[h], h.variables, h.test, h.segment or -1))
    return combining.Verdict(pvalue=pvalue, hypotheses={h: pvalues[h] for h in ranked})


def _with_history(
    tested: Result | None, assessment: Assessment, samples: Samples
) -> dict[str, Any]:
    """The history's new findings, then those that only a detector made, then the lasting ones."""
    timeline, alpha = assessment.timeline, samples.settings.alpha
    own = [_with_detectors(each, tested) for each in explain_departures(assessment, samples)]
    start, named = (
        timeline.periods.start(timeline.first_current),
        {c for f in own for c in f.columns},
    )
    copied = any(finding.kind == "repeated_rows" for finding in own)  # The detectors count copies.
    others = [
        finding
        for finding in (tested.findings if tested and not copied else [])
        if named.isdisjoint(finding.columns) and not (own and finding.kind == "joint")
        if samples.schema.unit == "period" or _is_beyond_ordinary(finding)
    ]
    new = [finding for finding in own if finding.since and finding.since >= start]
    findings = new + others + [finding for finding in own if finding not in new]
    quiet = (p for p in (assessment.pvalue, tested and tested.pvalue) if p and p > alpha)
    pvalue = min([1.0, *quiet, *(finding.pvalue for finding in findings)])
    closest = Effect(tested.effect, tested.effect_interval) if tested else Effect(0, (0, 0))  # type: ignore[arg-type]
    effect = max((Effect(f.effect, f.effect_interval) for f in findings), default=closest)
    fields = _outcome(pvalue, effect, findings, samples.settings)
    if (count := len(timeline.past)) < _SHORT_HISTORY and not findings:
        fields["summary"] += f" With a history of {count} periods, small changes may be missed."
    if samples.profiles_only and not findings:
        fields["summary"] += " Without the reference's rows, only profiles were compared."
    current = {k for k in timeline.profiles if k >= timeline.first_current}
    expected = current <= timeline.excluded
    history = HistorySummary(periods=count, expected=expected, settled=assessment.settled)
    return fields | {"history": history, "segments": _with_findings(tested, own)}


def _is_beyond_ordinary(finding: Finding) -> bool:
    """Whether a change against rows without times is more than any real period would show."""
    if finding.kind == "dependency":
        return finding.broken_pipeline
    return finding.severity in ("moderate", "major")


def _with_detectors(finding: Finding, tested: Result | None) -> Finding:
    """A column's finding has the p-value of that column, if a detector's evidence is stronger."""
    column = tested.columns.get(finding.columns[0]) if tested else None
    if not column or len(finding.columns) > 1 or finding.kind in TABLE_KINDS:
        return finding
    return finding.model_copy(update={"pvalue": min(finding.pvalue, column.pvalue)})


def _with_findings(tested: Result | None, findings: list[Finding]) -> list[SegmentResult]:
    """Each segment with the p-value of its strongest evidence, from a detector or the history."""
    segments = []
    for each in tested.segments if tested else []:
        own = Segment(column=each.column, value=each.value)
        pvalue = min([each.pvalue, *(f.pvalue for f in findings if f.segment == own)])
        segments.append(each.model_copy(update={"pvalue": pvalue}))
    return sorted(segments, key=lambda segment: segment.pvalue)


def _outcome(
    pvalue: float, effect: Effect, findings: list[Finding], settings: Settings
) -> dict[str, Any]:
    drift, broken = pvalue <= settings.alpha, any(each.broken_pipeline for each in findings)
    severity = most_severe(findings).severity if drift else None
    # Few rows may leave room for far more than the effect that they show.
    material = broken or severity_of(effect.interval[1]) != "negligible"
    return {
        "status": "drift" if drift else "no_drift",
        "summary": headline(severity, pvalue, effect, findings),
        "pvalue": pvalue,
        "effect": effect.size,
        "effect_interval": effect.interval,
        "severity": severity,
        "alerting": drift and material and effect.size >= settings.min_effect,
        "findings": findings,
    }


def _unchecked(
    error: UncheckableData, findings: list[Finding], assessment: Assessment | None, samples: Samples
) -> dict[str, Any]:
    """The fields of a result without a test. A window that is small as usual raises no alert."""
    few, problems = isinstance(error, InsufficientData), list(error.problems)
    whole = [each.sentence for each in findings[:1] if each.kind in TABLE_KINDS]
    has_reference = samples.profiles_only or len(samples.reference.frame) >= FEWEST_ROWS
    usual = assessment and assessment.is_often_tested and has_reference
    if few and samples.timeline and samples.awaits_history:
        count = len(samples.timeline.past)
        lack = f"a verdict needs {FEWEST_PERIODS} earlier periods, and the history has {count}"
        summary = f"{TOO_LITTLE_HISTORY}: {lack}. Whether this window has drifted is not known."
        fields = {"summary": summary, "problems": [lack], "alerting": False}
        return fields | {"status": "insufficient_data"}
    if few and usual and findings and findings[0].kind != "missing_rows":
        return {}
    first, *rest = whole + problems
    summary = f"{'Too little' if few else 'Invalid'} data: {first}"
    summary += f" (and {len(rest)} more)." if rest else "."
    if quiet := bool(few and usual and not findings):
        rows, problems = samples.current.seen, []
        summary = f"Too little data to test: {rows} rows, which is not unusual for this window."
    return dict.fromkeys(["pvalue", "effect", "effect_interval", "severity"]) | {
        "status": "insufficient_data" if few else "invalid_data",
        "summary": summary,
        "problems": problems,
        "alerting": not quiet,
    }


def _schema_changes(samples: Samples) -> list[str]:
    """A sentence for each column that is new in the window, or that a second table adds."""
    reference, window = samples.reference.frame, samples.current.window
    return [
        f"`{name}` is a new column of {TYPE_NAMES[column.type]}"
        for name, column in samples.schema.columns.items()
        if (column.since == window.end if window else len(reference) and name not in reference)
        and name != samples.schema.time_column
    ]
