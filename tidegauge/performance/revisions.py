"""Past checks' realized metrics, brought up to date as their labels arrive or are corrected."""

import math

from tidegauge.performance.metrics import Metrics, realized
from tidegauge.performance.scored import Scored
from tidegauge.results import Metric, Result
from tidegauge.windows import Window


def revised(result: Result, scored: Scored) -> Result:
    """Update a past result's realized metrics. Its verdict and estimates do not change.

    The result is returned as it is if ``scored`` has no labels for its window.
    """
    start, end, model = result.current.start, result.current.end, result.model
    spans = scored.timing.served.spans if scored.timing.served else ()
    if not (model and start and end and any(a <= start and end <= b for a, b in spans)):
        return result
    rows = scored.served_in(Window(((start, end),)))
    outcomes = scored.outcomes[rows]
    if not outcomes.labelled.any():
        return result
    segments = []
    for each in model.segments:
        if each.column in scored.segments:
            inside = scored.segments[each.column].gather(rows) == each.value
            own = outcomes[inside.to_numpy()]
            figures = _with_realized(each.performance, realized(own))
            each = each.model_copy(
                update={"performance": figures, "labelled": int(own.labelled.sum())}
            )
        segments.append(each)
    model = model.model_copy(
        update={"labelled": int(outcomes.labelled.sum()), "segments": segments}
    )
    performance = _with_realized(result.performance, realized(outcomes))
    return result.model_copy(update={"performance": performance, "model": model})


def _with_realized(performance: dict[str, Metric], found: Metrics) -> dict[str, Metric]:
    """Set the realized values. Ignore rounding differences, which a new row order can cause."""
    if all(_is_same(metric.realized, found.get(name)) for name, metric in performance.items()):
        return performance
    return {
        n: each.model_copy(update={"realized": found.get(n)}) for n, each in performance.items()
    }


def _is_same(old: float | None, new: float | None) -> bool:
    return old == new if old is None or new is None else math.isclose(old, new, rel_tol=1e-12)
