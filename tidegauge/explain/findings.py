"""From the scan's hypotheses, or else the classifier, to a short ranked list of findings."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tidegauge.check_state import Prepared
from tidegauge.detectors import Evidence, Hypothesis
from tidegauge.detectors.evidence import first_with_classifier
from tidegauge.detectors.threads import borrowed_threads, in_threads
from tidegauge.encoding.columns import Number
from tidegauge.explain import sentences
from tidegauge.explain.causes import culprit_first, distinct_causes, reliance
from tidegauge.explain.cells import Cells
from tidegauge.explain.columns import describe_column
from tidegauge.explain.effects import Effect, Ruler
from tidegauge.explain.examples import most_drifted
from tidegauge.explain.spelling import quoted
from tidegauge.results import ColumnResult, Example, Finding, Role, SegmentResult


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """The parts of a result that say what changed. Without drift there are no findings."""

    effect: Effect
    findings: list[Finding]
    columns: dict[str, ColumnResult]
    segments: list[SegmentResult]
    examples: list[Example]


@borrowed_threads()
def explain(
    prepared: Prepared,
    evidence: dict[str, Evidence],
    pvalue: float,
    pvalues: dict[Hypothesis, float],
) -> Explanation:
    """Explain a verdict, given its p-value and those of the scan's hypotheses."""
    learned = first_with_classifier(evidence.values())
    alpha, names = prepared.settings.alpha, [v.name for v in prepared.encoding.variables]
    rejected = [hypothesis for hypothesis, p in pvalues.items() if p <= alpha]
    case = _Case(prepared, names, rejected, learned, Ruler(prepared.design, len(prepared.order)))

    leaders = _leaders(names, pvalues)
    effects = {name: case.ruler.measure(Cells.of(h, prepared)) for name, h in leaders.items()}
    distinct = distinct_causes(rejected, names, len(prepared.segments))
    causes = in_threads(lambda hypothesis: case.cause(hypothesis, pvalues[hypothesis]), distinct)
    if not causes and pvalue <= alpha:
        weights = reliance(prepared, learned) if learned else [effects[n].size for n in names]
        ranked = tuple(np.argsort(weights)[::-1].tolist())
        causes = [case.cause(Hypothesis("diffuse", ranked), pvalue)]
    findings = [finding for finding, _ in causes]
    found = [Effect(finding.effect, finding.effect_interval) for finding in findings]
    return Explanation(
        effect=max(found, default=next(iter(effects.values()))),
        findings=findings,
        columns={
            name: ColumnResult(
                pvalue=pvalues.get(h, 1), effect=effects[name].size, role=case.role(name)
            )
            for name, h in sorted(leaders.items())
        },
        segments=_segments(prepared, pvalues),
        examples=most_drifted(prepared, [cells for _, cells in causes], learned),
    )


def _leaders(names: list[str], pvalues: dict[Hypothesis, float]) -> dict[str, Hypothesis]:
    """Each column's strongest hypothesis outside segments, the strongest column first."""
    whole = [h for h in pvalues if h.segment is None and h.test in ("nulls", "values")]
    leaders: dict[str, Hypothesis] = {}
    for hypothesis in whole + [Hypothesis("values", (v,)) for v in range(len(names))]:
        leaders.setdefault(names[hypothesis.variables[0]], hypothesis)
    return leaders


def _segments(prepared: Prepared, pvalues: dict[Hypothesis, float]) -> list[SegmentResult]:
    strongest = {hypothesis.segment: p for hypothesis, p in reversed(pvalues.items())}
    results = [
        SegmentResult(
            **segment.model_dump(),
            pvalue=strongest.get(k, 1),
            reference_rows=np.sum(rows < prepared.reference_rows),
            current_rows=np.sum(rows >= prepared.reference_rows),
        )
        for k, (segment, rows) in enumerate(prepared.segments.items())
    ]
    return sorted(results, key=lambda result: result.pvalue)


@dataclass(frozen=True)
class _Case:
    """What is needed to put a hypothesis into words. ``names`` has each variable's column."""

    prepared: Prepared
    names: list[str]
    rejected: list[Hypothesis]
    learned: Evidence | None
    ruler: Ruler

    def cause(self, hypothesis: Hypothesis, pvalue: float) -> tuple[Finding, Cells]:
        if hypothesis.test == "pair":
            hypothesis = culprit_first(hypothesis, self.rejected)
        cells = Cells.of(hypothesis, self.prepared)
        columns = tuple(dict.fromkeys(self.names[v] for v in hypothesis.variables))
        if hypothesis.test == "pair":
            kind, sentence = sentences.describe_pair(columns, *cells.split(cells.codes))
        elif hypothesis.test == "diffuse":
            kind, sentence = sentences.describe_whole(columns)
            columns, cells = columns[:1], self._joint_cells(cells)
        else:
            effects = self._effects_in_column(hypothesis)
            if len({h.variables for h in effects}) > 1:  # A column changed as much as any part.
                hypothesis = max(effects, key=lambda h: effects[h])
                cells = Cells.of(hypothesis, self.prepared)
            kind, sentence = describe_column(self.prepared, hypothesis, effects)
        where = None
        if hypothesis.segment is not None:
            where = list(self.prepared.segments)[hypothesis.segment]
            sentence += f" where `{where.column}` is {quoted(where.value)}"
        effect = self.ruler.measure(cells)
        return Finding(
            columns=columns,
            kind=kind,
            sentence=sentence,
            pvalue=pvalue,
            effect=effect.size,
            effect_interval=effect.interval,
            role=self.role(*columns),
            segment=where,
        ), cells

    def role(self, *columns: str) -> Role:
        declared = self.prepared.settings.columns
        if set(columns) & set(declared.target):
            return "target"
        return "prediction" if set(columns) & set(declared.prediction) else "feature"

    def _joint_cells(self, leading: Cells) -> Cells:
        """The classifier's scores, if they show more of the change than the leading column."""
        if self.learned is None:
            return leading
        _, codes = Number.fit("score", pl.Series(self.learned.scores))
        return max(
            leading, replace(leading, codes=codes, scale="continuous"), key=self.ruler.measure
        )

    def _effects_in_column(self, cause: Hypothesis) -> dict[Hypothesis, float]:
        """The effect of every change found in the column and segment of a cause."""
        return {
            h: self.ruler.measure(Cells.of(h, self.prepared)).size
            for h in self.rejected
            if h.test in ("nulls", "values") and h.segment == cause.segment
            if self.names[h.variables[0]] == self.names[cause.variables[0]]
        }
