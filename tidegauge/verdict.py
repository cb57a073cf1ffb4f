"""From the detectors' evidence and the outcome of validation to a result."""

from typing import Any

from tidegauge.check_state import Prepared, Samples
from tidegauge.detectors import Evidence, combining
from tidegauge.errors import InsufficientData, UncheckableData
from tidegauge.explain import explain, headline
from tidegauge.preparation import summarise
from tidegauge.results import DetectorResult, Expectation, Result, severity_of
from tidegauge.schema import TYPE_NAMES
from tidegauge.windows import format_duration


def decide(prepared: Prepared, evidence: dict[str, Evidence]) -> Result:
    """Decide from all the evidence, and explain the decision."""
    settings, verdict = prepared.settings, combining.decide(evidence)
    explanation = explain(prepared, evidence, verdict.pvalue, verdict.hypotheses)
    drift, effect = verdict.pvalue <= settings.alpha, explanation.effect
    severity = severity_of(effect.size) if drift else None
    return Result(
        status="drift" if drift else "no_drift",
        summary=headline(severity, verdict.pvalue, effect, explanation.findings),
        pvalue=verdict.pvalue,
        smallest_pvalue=prepared.design.smallest_pvalue,
        effect=effect.size,
        effect_interval=effect.interval,
        severity=severity,
        alerting=drift and effect.size >= settings.min_effect,
        findings=explanation.findings,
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
        alpha=settings.alpha,
        unit=prepared.schema.unit,
        seed=prepared.seed,
    )


def complete(
    samples: Samples,
    expectations: list[Expectation],
    error: UncheckableData | None,
    tested: Result | None,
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
    if error:
        few = isinstance(error, InsufficientData)
        more = f" (and {len(error.problems) - 1} more)" if len(error.problems) > 1 else ""
        fields |= dict.fromkeys(["pvalue", "effect", "effect_interval", "severity"]) | {
            "status": "insufficient_data" if few else "invalid_data",
            "summary": f"{'Too little' if few else 'Invalid'} data: {error.problems[0]}{more}.",
            "problems": list(error.problems),
            "alerting": True,
        }
    return Result(**fields)


def _schema_changes(samples: Samples) -> list[str]:
    """A sentence for each column that is new in the window, or that a second table adds."""
    reference, window = samples.reference.frame, samples.current.window
    return [
        f"`{name}` is a new column of {TYPE_NAMES[column.type]}"
        for name, column in samples.schema.columns.items()
        if (column.since == window.end if window else len(reference) and name not in reference)
        and name != samples.schema.time_column
    ]
