"""A model's metric over a series of checks, and how accurate its estimates were."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tidegauge.detectors.design import Floats
from tidegauge.report.formatting import many, number
from tidegauge.results import METRIC_NAMES, Metric, PastCheck

_MOSTLY_LABELLED = 0.8


@dataclass(frozen=True, kw_only=True)
class Course:
    """One metric's values over a series of checks, with NaN where a value is unknown.

    It is the metric that most often showed a loss, or else most often decided the verdict.

    Attributes
    ----------
    labelled, worse
        The share of each window's rows that have labels, and 1 where the model was judged worse.
    unjudged
        How many checks gave no verdict on the model.
    """

    metric: str
    reference: Floats
    estimated: Floats
    low: Floats
    high: Floats
    realized: Floats
    labelled: Floats
    worse: Floats
    unjudged: int

    @classmethod
    def of(cls, checks: Sequence[PastCheck]) -> Self | None:
        models = [check.model for check in checks if check.model]
        if not models:
            return None
        deciding = [each for each in models if each.state == "worse"] or models
        [(metric, _)] = Counter(each.metric for each in deciding).most_common(1)
        rows = []
        for check in checks:
            own, model = check.performance.get(metric, Metric()), check.model
            share = model.labelled / max(model.rows, 1) if model else 0
            level = model.usual if model and model.metric == metric else own.reference
            figures = level, own.estimated, *(own.interval or (None, None)), own.realized
            rows.append([*figures, share, bool(model and model.state == "worse")])
        reference, estimated, low, high, realized, labelled, worse = np.array(rows, dtype=float).T
        return cls(
            metric=metric,
            reference=reference,
            estimated=estimated,
            low=low,
            high=high,
            realized=realized,
            labelled=labelled,
            worse=worse,
            unjudged=sum(each.state == "unknown" for each in models),
        )

    @property
    def misses(self) -> str:
        """A sentence on the estimates' accuracy. Windows with few labels so far are left out."""
        both = np.isfinite(self.estimated + self.realized)
        if not both.any():
            return "No window has both an estimate and labels, so the estimates are untested."
        both &= self.labelled >= _MOSTLY_LABELLED * np.median(self.labelled[both])
        miss = float(np.abs(self.estimated - self.realized)[both].mean())
        held = np.count_nonzero(both & (self.low <= self.realized) & (self.realized <= self.high))
        return (
            f"Estimates of {METRIC_NAMES[self.metric]} were off by {number(float(f'{miss:.2g}'))} "
            f"on average, and the 90% interval contained the realized value in {held:,} of "
            f"{many(int(both.sum()), 'labelled window')}."
        )
