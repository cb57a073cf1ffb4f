"""From the detectors' hypotheses, or else the classifier, to a short ranked list of findings."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tidegauge.check_state import Prepared
from tidegauge.detectors import Evidence, Hypothesis
from tidegauge.detectors.evidence import first_with_classifier
from tidegauge.detectors.threads import borrowed_threads, in_threads
from tidegauge.detectors.variables import NULL
from tidegauge.encoding.columns import Number
from tidegauge.explain import sentences
from tidegauge.explain.causes import distinct_causes, importances, likely_cause_first
from tidegauge.explain.coded_rows import CodedRows
from tidegauge.explain.columns import describe_column
from tidegauge.explain.dependencies import Dependency, find_dependencies
from tidegauge.explain.effects import Effect, EffectEstimator
from tidegauge.explain.examples import most_drifted
from tidegauge.explain.formatting import quoted
from tidegauge.explain.pairs import describe_pair
from tidegauge.results import (
    ColumnResult,
    Example,
    Finding,
    FindingKind,
    SegmentResult,
    severity_of,
)

_SERIOUS = ("moderate", "major")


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
    """Explain a verdict, given its p-value and those of the detectors' hypotheses."""
    trained = first_with_classifier(evidence.values())
    alpha, names = prepared.settings.alpha, [v.name for v in prepared.encoding.variables]
    dependencies, pvalues = _with_sources(prepared, evidence, pvalues)
    rejected = [hypothesis for hypothesis, p in pvalues.items() if p <= alpha]
    estimator = EffectEstimator(prepared)
    explainer = _Explainer(prepared, names, rejected, dependencies, trained, estimator)

    strongest, role_of = _by_column(names, pvalues), prepared.settings.columns.role_of
    effects = {name: explainer.effect(hypothesis) for name, hypothesis in strongest.items()}
    distinct = distinct_causes(explainer.candidates(pvalues), names, len(prepared.segments))
    causes = in_threads(lambda each: explainer.cause(each, pvalues[each]), distinct)
    # With few periods, the classifier's scores also hold each period's ordinary quirks.
    partial = prepared.design.folds > 1 and all(f.kind == "dependency" for f, _ in causes)
    if pvalue <= alpha and (partial or not causes):
        weights = importances(prepared, trained) if trained else [effects[n].size for n in names]
        ranked = tuple(np.argsort(weights)[::-1].tolist())
        joint = explainer.cause(Hypothesis("diffuse", ranked), pvalue)
        if all(joint[0].effect_interval[0] > 1.5 * f.effect_interval[1] for f, _ in causes):
            causes = [joint]
    findings = [finding for finding, _ in causes]
    found = [Effect(finding.effect, finding.effect_interval) for finding in findings]
    return Explanation(
        effect=max(found, default=next(iter(effects.values()))),
        findings=findings,
        columns={
            name: ColumnResult(
                pvalue=pvalues.get(h, 1), effect=effects[name].size, role=role_of(name)
            )
            for name, h in sorted(strongest.items())
        },
        segments=_segments(prepared, pvalues),
        examples=most_drifted(prepared, [coded for _, coded in causes], trained),
    )


def _with_sources(
    prepared: Prepared, evidence: dict[str, Evidence], pvalues: dict[Hypothesis, float]
) -> tuple[dict[Hypothesis, Dependency], dict[Hypothesis, float]]:
    """The rejected residuals as hypotheses that also list their sources, and all p-values."""
    found = [h for h, p in pvalues.items() if h.test == "residual" and p <= prepared.settings.alpha]
    if not found:
        return {}, pvalues
    autoencoder = next(each.autoencoder for each in evidence.values() if each.autoencoder)
    dependencies = find_dependencies(found, prepared, autoencoder)
    whole = {h: replace(h, variables=each.variables) for h, each in dependencies.items()}
    return (
        {whole[h]: each for h, each in dependencies.items()},
        {whole.get(h, h): p for h, p in pvalues.items()},
    )


def _is_fault(kind: FindingKind, sentence: str, coded: CodedRows) -> bool:
    """Whether a change looks like a broken pipeline: new nulls, lost digits or a lost relation."""
    was, now = ((codes == NULL).sum() / max(len(codes), 1) for codes in coded.split(coded.codes))
    said = "` no longer follows `" in sentence or "a placeholder date from 0%" in sentence
    return said or kind == "rounding" or (kind == "nulls" and now > was)


def _by_column(names: list[str], pvalues: dict[Hypothesis, float]) -> dict[str, Hypothesis]:
    """Each column's strongest hypothesis outside segments, the strongest column first."""
    whole = [h for h in pvalues if h.segment is None and h.test in ("nulls", "values")]
    strongest: dict[str, Hypothesis] = {}
    for hypothesis in whole + [Hypothesis("values", (v,)) for v in range(len(names))]:
        strongest.setdefault(names[hypothesis.variables[0]], hypothesis)
    return strongest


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
class _Explainer:
    """Turns rejected hypotheses into findings. ``names`` has each variable's column."""

    prepared: Prepared
    names: list[str]
    rejected: list[Hypothesis]
    dependencies: dict[Hypothesis, Dependency]
    trained: Evidence | None
    estimator: EffectEstimator

    def candidates(self, pvalues: dict[Hypothesis, float]) -> list[Hypothesis]:
        """The rejected hypotheses, without the residuals that another hypothesis explains."""
        return [h for h in self.rejected if h.test != "residual" or not self._is_echo(h, pvalues)]

    def _is_echo(self, residual: Hypothesis, pvalues: dict[Hypothesis, float]) -> bool:
        dependency, column = self.dependencies[residual], residual.variables[0]
        was, now = dependency.shares
        others = [h for h in self.rejected if h.test not in ("residual", "diffuse")]
        if now == was or (now < was and others):
            return True
        # All columns of a formula fail alike, and the total reads best.
        totals = (h.variables for h, other in self.dependencies.items() if other.total)
        if not dependency.total and any(column in each for each in totals):
            return True
        names = {self.names[v] for v in residual.variables}
        alone = [h for h in others if h.test != "pair" and self.names[h.variables[0]] in names]
        least = now / 3 if dependency.is_broken_formula else 0
        if any(pvalues[h] <= pvalues[residual] and self.effect(h).size >= least for h in alone):
            return True
        pairs = [h for h in others if h.test == "pair" and h.segment is None]
        least = 1.25 * (now - was) if len(names) > 2 else 0
        return any(self.effect(h).size >= least for h in pairs if column in h.variables)

    def cause(self, hypothesis: Hypothesis, pvalue: float) -> tuple[Finding, CodedRows]:
        if hypothesis.test == "pair":
            hypothesis = likely_cause_first(hypothesis, self.rejected)
        coded, dependency = self._coded(hypothesis), self.dependencies.get(hypothesis)
        columns = tuple(dict.fromkeys(self.names[v] for v in hypothesis.variables))
        kind: FindingKind
        if dependency:
            kind, sentence = "dependency", dependency.describe(columns)
        elif hypothesis.test == "pair":
            kind, sentence = describe_pair(self.prepared, hypothesis, coded)
        elif hypothesis.test == "diffuse":
            kind, sentence = sentences.describe_joint(columns)
            columns, coded = columns[:1], self._score_codes(coded)
        else:
            effects = self._effects_in_column(hypothesis)
            if len({h.variables for h in effects}) > 1:  # A column changed as much as any part.
                hypothesis = max(effects, key=lambda h: effects[h])
                coded = CodedRows.of(hypothesis, self.prepared)
            kind, sentence = describe_column(self.prepared, hypothesis, effects)
        where = None
        if hypothesis.segment is not None:
            where = list(self.prepared.segments)[hypothesis.segment]
            sentence += f" where `{where.column}` is {quoted(where.value)}"
        effect = self.estimator.estimate(coded)
        if dependency:
            broken = dependency.is_broken_formula
        else:
            broken = severity_of(effect.size) in _SERIOUS and _is_fault(kind, sentence, coded)
        return Finding(
            columns=columns,
            kind=kind,
            sentence=sentence,
            pvalue=pvalue,
            effect=effect.size,
            effect_interval=effect.interval,
            role=self.prepared.settings.columns.role_of(*columns),
            segment=where,
            broken_pipeline=broken,
        ), dependency.coded if dependency else coded

    def effect(self, hypothesis: Hypothesis) -> Effect:
        return self.estimator.estimate(self._coded(hypothesis))

    def _coded(self, hypothesis: Hypothesis) -> CodedRows:
        if hypothesis.test == "residual":
            return self.dependencies[hypothesis].flagged
        return CodedRows.of(hypothesis, self.prepared)

    def _score_codes(self, leading: CodedRows) -> CodedRows:
        """The classifier's scores, if they show more of the change than the leading column."""
        if self.trained is None:
            return leading
        _, codes = Number.fit("score", pl.Series(self.trained.scores))
        scored = replace(leading, codes=codes, scale="continuous")
        return max(leading, scored, key=self.estimator.estimate)

    def _effects_in_column(self, cause: Hypothesis) -> dict[Hypothesis, float]:
        """The effect of every change found in the column and segment of a cause."""
        return {
            h: self.effect(h).size
            for h in self.rejected
            if h.test in ("nulls", "values") and h.segment == cause.segment
            if self.names[h.variables[0]] == self.names[cause.variables[0]]
        }
