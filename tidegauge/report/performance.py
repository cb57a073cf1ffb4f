"""Charts and tables of a watched model's metrics, in recent windows and by segment."""

import numpy as np
from numpy.typing import ArrayLike

from tidegauge.report.formatting import capitalised, period_label
from tidegauge.report.plots import Mark, Plot, Scale, Tick, dots, line, stems
from tidegauge.results import METRIC_NAMES, Result, SegmentPerformance
from tidegauge.windows import FEWEST_ROWS

_LEAST_SPAN = 0.03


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
        x=[
            *(Tick(float(x[k]), period_label(starts[k], length, timezone)) for k in dated),
            Tick(100, "this window"),
        ],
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
    return capitalised(METRIC_NAMES[metric])
