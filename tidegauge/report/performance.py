"""A watched model's metrics over time, by segment, and against their estimates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from tidegauge.detectors.design import Floats
from tidegauge.report.formatting import day, many, number
from tidegauge.report.plots import Mark, Plot, Scale, Tick, dots, line, stems
from tidegauge.results import METRIC_NAMES, Metric, PastCheck, Result, SegmentPerformance
from tidegauge.windows import DAY, FEWEST_ROWS

_LEAST_SPAN = 0.03
_MOSTLY_LABELLED = 0.8


def recent_windows(result: Result, timezone: str) -> Plot | None:
    """The deciding metric in the past labelled windows, then in this one with its interval."""
    model = result.model
    if not (model and model.past):
        return None
    past, now = model.past, result.performance[model.metric]
    length = past[-1].end - past[-1].start
    starts = [*(each.start for each in past), result.current.start or past[-1].end]
    seconds = [start.timestamp() for start in starts]
    x = Scale.around(seconds, 0.03)(seconds)
    realized = np.array([*(each.realized for each in past), now.realized], dtype=float)
    estimated = np.array([*(each.estimated for each in past), now.estimated], dtype=float)
    level, low, high = np.array([model.usual, *(now.interval or (None, None))], dtype=float)
    y = metric_scale([*realized, *estimated, level, low, high])

    def when(start: datetime) -> str:
        local = start.astimezone(ZoneInfo(timezone))
        return day(local) + (f" {local:%H:%M}" if length % DAY else "")

    middle = int(np.abs(x - 50).argmin())
    dated = [0, middle] if 35 < x[middle] < 65 else [0]
    return Plot(
        caption=f"{metric_name(model.metric)} by window",
        marks=[
            Mark("level reference", line([0, 100], y([level, level]))),
            Mark("interval estimated", stems(x[-1], y(low), y(high))),
            Mark("line estimated", line(x[:-1], y(estimated[:-1]))),
            Mark("dot estimated", dots(x[-1], y(estimated[-1]))),
            Mark("dot realized", dots(x, y(realized))),
        ],
        x=[*(Tick(float(x[k]), when(starts[k])) for k in dated), Tick(100, "this window")],
        y=y.ticks(),
    )


def worst_first(result: Result) -> list[SegmentPerformance]:
    """Sort the model's segments by how far the main metric has fallen from their reference."""
    if not (model := result.model):
        return []

    def drop(segment: SegmentPerformance) -> float:
        own, whole = segment.performance[model.metric], result.performance[model.metric]
        is_labelled = segment.labelled >= FEWEST_ROWS
        now = own.realized if is_labelled or own.estimated is None else own.estimated
        level = whole.reference if own.reference is None else own.reference
        if now is None or level is None:
            return -np.inf
        return now - level if model.task == "regression" else level - now

    return sorted(model.segments, key=drop, reverse=True)


def metric_scale(values: ArrayLike) -> Scale:
    """Return an axis for a metric, wide enough that a tiny difference does not fill the plot."""
    middle = np.nanmedian(np.asarray(values, dtype=float))
    return Scale.around(np.append(values, [middle * (1 - _LEAST_SPAN), middle]))


def metric_name(metric: str) -> str:
    """Return a metric's display name, capitalised.

    >>> metric_name("accuracy"), metric_name("roc_auc")
    ('Accuracy', 'ROC AUC')
    """
    name = METRIC_NAMES[metric]
    return name[0].upper() + name[1:]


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
