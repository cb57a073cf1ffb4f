"""Which of the rejected hypotheses are causes, and what a joint detector's rejection rests on."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from tidegauge.check_state import Prepared
from tidegauge.detectors import Evidence, Hypothesis
from tidegauge.detectors.lazy import torch

_PROBED_ROWS = 2000
_PRECEDENCE = {"residual": 1, "pair": 2}


def distinct_causes(
    rejected: list[Hypothesis], names: list[str], segments: int
) -> list[Hypothesis]:
    """The hypotheses, strongest first, without those that only follow from another.

    A changed column also changes its pairs and shows in its segments, a change within a segment
    also shows in the whole, and any of them adds to the diffuse test. A broken dependency shows
    in the residuals and the pairs of all of its columns.
    """
    named: defaultdict[str, set[int | None]] = defaultdict(set)
    kept = set(rejected[:1]) if rejected and rejected[0].test == "diffuse" else set()
    specific = [hypothesis for hypothesis in rejected if hypothesis.test != "diffuse"]
    if kept and specific and len({names[v] for v in rejected[0].variables}) == 1:
        kept.clear()  # The parts of one embedding are one column.
    places_of = Counter((h.test, h.variables) for h in specific if h.segment is not None)

    def precedence(hypothesis: Hypothesis) -> tuple[int, bool]:
        """Columns, residuals, then pairs; the whole first when most segments show the change."""
        widespread = places_of[hypothesis.test, hypothesis.variables] > segments / 2
        return _PRECEDENCE.get(hypothesis.test, 0), widespread and hypothesis.segment is not None

    for hypothesis in sorted(specific, key=precedence):
        columns = [names[v] for v in hypothesis.variables]
        places = set().union(*(named[name] for name in columns))
        apart = hypothesis.segment is not None and places.isdisjoint({None, hypothesis.segment})
        if hypothesis.test == "residual":
            apart = not any(
                h.test == "residual" and set(h.variables) & set(hypothesis.variables) for h in kept
            )
        if apart or not places:
            kept.add(hypothesis)
            for name in columns:
                named[name].add(hypothesis.segment)
    return [hypothesis for hypothesis in rejected if hypothesis in kept]


def likely_cause_first(pair: Hypothesis, rejected: list[Hypothesis]) -> Hypothesis:
    """Put first the column that is in more rejected pairs, as it is the likelier cause."""
    broken = Counter(v for h in rejected if h.test == "pair" for v in h.variables)
    return replace(pair, variables=tuple(sorted(pair.variables, key=lambda v: -broken[v])))


def importances(prepared: Prepared, trained: Evidence) -> np.ndarray:
    """Each variable's part in the gap between the windows' scores, by gradient times input."""
    assert trained.classifier
    n = prepared.reference_rows
    rows = np.r_[: min(n, _PROBED_ROWS), n : min(n + _PROBED_ROWS, len(prepared.order))]
    features, numbers = prepared.model_inputs(rows)
    with torch.enable_grad():
        scores = trained.classifier(features.requires_grad_(), numbers)
        (slopes,) = torch.autograd.grad(scores.sum(), features)
    parts = (slopes * features.detach()).numpy()
    gaps = parts[rows >= n].mean(axis=0) - parts[rows < n].mean(axis=0)
    return np.bincount(prepared.encoding.feature_variables(), gaps)
