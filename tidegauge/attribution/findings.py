"""From the scan's hypotheses, or else the classifier, to a short ranked list of causes."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
import torch

from tidegauge.attribution import sentences
from tidegauge.attribution.effects import Cells, Effect, Ruler
from tidegauge.attribution.examples import most_drifted
from tidegauge.detectors import ClassifierEvidence, Evidence
from tidegauge.detectors.scan import Hypothesis, ScanEvidence
from tidegauge.detectors.scan.pairs import GROUPS
from tidegauge.detectors.variables import coarsen
from tidegauge.encoding.columns import Number, Variable
from tidegauge.encoding.media import Measure
from tidegauge.results import ColumnResult, Example, Finding, Role, SegmentResult
from tidegauge.workings import Prepared

_PROBED_ROWS = 2000


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """The parts of a result that say what changed. Without drift there are no findings."""

    effect: Effect
    findings: list[Finding]
    columns: dict[str, ColumnResult]
    segments: list[SegmentResult]
    examples: list[Example]


def explain(
    prepared: Prepared, evidence: dict[str, Evidence], pvalue: float, adjusted: list[float]
) -> Explanation:
    """Explain a verdict, given its p-value and those of the scan's hypotheses."""
    scan = next((e for e in evidence.values() if isinstance(e, ScanEvidence)), None)
    learned = next((e for e in evidence.values() if isinstance(e, ClassifierEvidence)), None)
    pvalues = dict(zip(scan.hypotheses if scan else [], adjusted, strict=True))
    case = _Case(prepared, pvalues, learned, Ruler(prepared.design))
    causes = [case.cause(hypothesis) for hypothesis in case.distinct_causes()]
    if not causes and pvalue <= prepared.settings.alpha:
        causes = [case.joint_cause(pvalue)]
    scores = learned.scores if learned else None
    effects = [Effect(finding.effect, finding.effect_interval) for finding, _ in causes]
    return Explanation(
        effect=max(effects, key=lambda effect: effect.size) if effects else case.closest_effect(),
        findings=[finding for finding, _ in causes],
        columns=case.columns,
        segments=case.segments(),
        examples=most_drifted(prepared, [cells for _, cells in causes], scores) if causes else [],
    )


@dataclass(frozen=True)
class _Case:
    prepared: Prepared
    pvalues: dict[Hypothesis, float]
    learned: ClassifierEvidence | None
    ruler: Ruler

    @cached_property
    def variables(self) -> list[Variable]:
        return self.prepared.encoding.variables

    @cached_property
    def columns(self) -> dict[str, ColumnResult]:
        """Each column's own adjusted p-value and effect, an embedding's from its leading part."""
        leaders: dict[str, Hypothesis] = {}
        whole = [h for h in self.pvalues if h.segment is None and h.test in ("nulls", "values")]
        for hypothesis in [
            *whole,
            *(Hypothesis("values", (v,)) for v in range(len(self.variables))),
        ]:
            leaders.setdefault(self._names(hypothesis)[0], hypothesis)
        return {
            name: ColumnResult(
                pvalue=self.pvalues.get(hypothesis, 1.0),
                effect=self.ruler.measure(self._cells(hypothesis)).size,
                role=self._role((name,)),
            )
            for name, hypothesis in sorted(leaders.items())
        }

    def closest_effect(self) -> Effect:
        """The effect in the column that came closest to being a finding."""
        name = min(self.columns, key=lambda n: (self.columns[n].pvalue, -self.columns[n].effect))
        return self.ruler.measure(self._cells(Hypothesis("values", (self._variable(name),))))

    def segments(self) -> list[SegmentResult]:
        n, strongest = (
            self.prepared.reference_rows,
            {h.segment: p for h, p in reversed(self.pvalues.items())},
        )
        results = [
            SegmentResult(
                **segment.model_dump(),
                pvalue=strongest.get(k, 1.0),
                reference_rows=np.sum(rows < n),
                current_rows=np.sum(rows >= n),
            )
            for k, (segment, rows) in enumerate(self.prepared.segments.items())
        ]
        return sorted(results, key=lambda result: result.pvalue)

    def distinct_causes(self) -> list[Hypothesis]:
        """The rejected hypotheses, less those that only echo another.

        A changed column also changes its pairs and shows in its segments, and a change within a
        segment also shows in the whole.
        """
        rejected = [h for h, p in self.pvalues.items() if p <= self.prepared.settings.alpha]
        named: dict[str, set[int | None]] = {}
        kept = set()
        for hypothesis in sorted(rejected, key=lambda h: h.test == "pair"):
            if hypothesis.test == "diffuse":
                continue
            places = set().union(*(named.get(name, ()) for name in self._names(hypothesis)))
            if not places or not (
                {None, hypothesis.segment} & places or hypothesis.segment is None
            ):
                kept.add(hypothesis)
                for name in self._names(hypothesis):
                    named.setdefault(name, set()).add(hypothesis.segment)
        return [h for h in rejected if h in kept] or rejected[:1]

    def cause(self, hypothesis: Hypothesis) -> tuple[Finding, Cells]:
        if hypothesis.test == "diffuse":
            leaders = list(dict.fromkeys(self._names(hypothesis)))
            return self._spread_cause(leaders, self.pvalues[hypothesis], hypothesis.segment)
        cells, names = self._cells(hypothesis), self._names(hypothesis)
        if hypothesis.test == "pair":
            # The column at fault breaks more of its pairs than its partner does.
            alpha = self.prepared.settings.alpha
            broken = Counter(
                n
                for h, p in self.pvalues.items()
                if h.test == "pair" and p <= alpha
                for n in self._names(h)
            )
            first, second = sorted(names, key=lambda name: -broken[name])
            before, after = self._split(pl.Series(cells.codes), cells)
            names = (first, second)
            described = sentences.describe_pair(first, second, before.to_numpy(), after.to_numpy())
        else:
            described = self._describe_column(hypothesis, cells)
        return self._finding(names, described, self.pvalues[hypothesis], cells, hypothesis.segment)

    def joint_cause(self, pvalue: float) -> tuple[Finding, Cells]:
        """When only a joint detector rejects: the columns that the classifier leans on most."""
        if self.learned is None:
            reliance = {name: column.effect for name, column in self.columns.items()}
        else:
            reliance = self._reliance(self.learned)
        return self._spread_cause(sorted(reliance, key=lambda name: -reliance[name]), pvalue, None)

    def _reliance(self, learned: ClassifierEvidence) -> dict[str, float]:
        """Each column's part in the gap between the windows' scores, by gradient times input."""
        prepared, n = self.prepared, self.prepared.reference_rows
        rows = np.r_[: min(n, _PROBED_ROWS), n : min(n + _PROBED_ROWS, len(prepared.pooled))]
        features = torch.from_numpy(prepared.encoding.features(prepared.codes[:, rows].copy()))
        with torch.enable_grad():
            (slopes,) = torch.autograd.grad(
                learned.classifier(features.requires_grad_()).sum(), features
            )
        parts = (slopes * features.detach()).numpy()
        gaps = parts[rows >= n].mean(axis=0) - parts[rows < n].mean(axis=0)
        reliance = dict.fromkeys(self.columns, 0.0)
        for owner, gap in zip(prepared.encoding.feature_variables(), gaps, strict=True):
            reliance[self.variables[owner].name] += float(gap)
        return reliance

    def _spread_cause(
        self, leaders: list[str], pvalue: float, segment: int | None
    ) -> tuple[Finding, Cells]:
        """A change that no one column or pair accounts for, measured on the classifier's scores."""
        listed = ", ".join(f"`{name}`" for name in leaders[:3])
        sentence = f"the rows differ as a whole, most in {listed}"
        options = [self._cells(Hypothesis("values", (self._variable(leaders[0]),), segment))]
        if self.learned is not None:
            _, codes = Number.fit("score", pl.Series(self.learned.scores))
            options.append(Cells(codes, "continuous", options[0].within))
        cells = max(options, key=lambda option: self.ruler.measure(option).size)
        return self._finding((leaders[0],), ("joint", sentence), pvalue, cells, segment)

    def _finding(
        self,
        names: tuple[str, ...],
        described: sentences.Described,
        pvalue: float,
        cells: Cells,
        segment: int | None,
    ) -> tuple[Finding, Cells]:
        kind, sentence = described
        where = None if segment is None else list(self.prepared.segments)[segment]
        effect = self.ruler.measure(cells)
        finding = Finding(
            columns=names,
            kind=kind,
            sentence=f"{sentence} where `{where.column}` is {where.value}" if where else sentence,
            pvalue=pvalue,
            effect=effect.size,
            effect_interval=effect.interval,
            role=self._role(names),
            segment=where,
        )
        return finding, cells

    def _describe_column(self, hypothesis: Hypothesis, cells: Cells) -> sentences.Described:
        variable = self.variables[hypothesis.variables[0]]
        label = f"`{variable.name}`"
        before, after = self._split(
            self.prepared.encoding.values(self.prepared.pooled, variable.name), cells
        )
        if hypothesis.test == "nulls" and before.dtype.is_nested():
            # An image that cannot be read, or a vector with a NaN, is a null too.
            codes = pl.Series(self.prepared.codes[hypothesis.variables[0]]).replace(0, None)
            before, after = self._split(codes, cells)
        if hypothesis.test == "nulls" or not before.count() or not after.count():
            kind, text = sentences.describe_nulls(before, after)
        elif before.dtype == pl.Float64:
            kind, text = sentences.describe_numbers(before, after)
            if isinstance(variable, Number) and variable.origin:
                label += f" in seconds after `{variable.origin}`"
        elif variable.scale == "nominal":
            kind, text = sentences.describe_levels(before, after)
        else:
            kind, text = (
                "shift",
                "its content changed" + self._trends(variable.name, hypothesis, cells),
            )
        return kind, f"{label}: {text}"

    def _trends(self, name: str, hypothesis: Hypothesis, cells: Cells) -> str:
        """Which way the measures of a text or image column moved, of those that did."""
        trends = []
        for v, variable in enumerate(self.variables):
            pvalue = self.pvalues.get(Hypothesis("values", (v,), hypothesis.segment), 1.0)
            if (
                isinstance(variable, Measure)
                and variable.name == name
                and pvalue <= self.prepared.settings.alpha
            ):
                before, after = (
                    c.filter(c > 0).to_numpy().mean()
                    for c in self._split(pl.Series(self.prepared.codes[v]), cells)
                )
                trends.append(f"{variable.label} {'up' if after > before else 'down'}")
        return f" ({', '.join(trends)})" if trends else ""

    def _split(self, values: pl.Series, cells: Cells) -> tuple[pl.Series, pl.Series]:
        n = self.prepared.reference_rows
        if cells.within is None:
            return values[:n], values[n:]
        return values[:n].filter(cells.within[:n]), values[n:].filter(cells.within[n:])

    def _cells(self, hypothesis: Hypothesis) -> Cells:
        within = None
        if hypothesis.segment is not None:
            within = np.zeros(len(self.prepared.pooled), dtype=np.bool_)
            within[list(self.prepared.segments.values())[hypothesis.segment]] = True
        first, *others = hypothesis.variables
        if not others:
            return Cells(self.prepared.codes[first], self.variables[first].scale, within)
        a, b = (
            coarsen(np.array(self.variables[v].counts), self.variables[v].scale, GROUPS)[
                self.prepared.codes[v]
            ]
            for v in hypothesis.variables
        )
        return Cells((a * GROUPS + b).astype(np.uint8), "nominal", within)

    def _variable(self, name: str) -> int:
        return [variable.name for variable in self.variables].index(name)

    def _names(self, hypothesis: Hypothesis) -> tuple[str, ...]:
        return tuple(self.variables[v].name for v in hypothesis.variables)

    def _role(self, names: tuple[str, ...]) -> Role:
        declared = self.prepared.settings.columns
        if set(names) & set(declared.target):
            return "target"
        return "prediction" if set(names) & set(declared.prediction) else "feature"
