"""What the page about a backtest shows: its checks side by side, oldest first."""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from tidegauge.detectors.design import Floats
from tidegauge.report.formatting import number, percent
from tidegauge.report.performance import Course, metric_name, metric_scale
from tidegauge.report.plots import Mark, Plot, Scale, Tick, boxes, dots, line, shaded, steps
from tidegauge.results import Backtest, Replayed

_MOST_SLOTS = 400
_COLUMNS_DRAWN = 30
_DARKEST_EFFECT = 0.3


def describe_backtest(backtest: Backtest) -> dict[str, object]:
    """The variables of ``backtest.html``."""
    timeline, checks = _Timeline(backtest), backtest.checks
    causes, effects = Counter[str](), Counter[str]()
    for check in checks:
        causes.update({name for finding in check.findings for name in finding.columns})
        effects.update({name: column.effect for name, column in check.columns.items()})
    names = sorted(effects, key=lambda name: (-causes[name], -effects[name]))
    labelled = zip(timeline.labels, checks, strict=True)
    course = Course.of(backtest)
    return {
        "backtest": backtest,
        "course": course,
        "metric": timeline.metric(course) if course else None,
        "drifted": sum(map(_has_drifted, checks)),
        "unchecked": sum(check.pvalue is None for check in checks),
        "events": timeline.events(),
        "effects": timeline.effects(),
        "pvalues": timeline.pvalues(),
        "heat": timeline.heat(names[:_COLUMNS_DRAWN]) if names else None,
        "columns": len(names),
        "sent": [(label, check) for label, check in labelled if check.alert or check.retrain],
    }


def _has_drifted(check: Replayed) -> bool:
    """A worse model has the status of drift too, even if no column has moved."""
    return check.status == "drift" and {each.kind for each in check.findings} != {"performance"}


class _Timeline:
    """Checks in slots of one width. If there are too many, a slot shows the worst of several."""

    def __init__(self, backtest: Backtest) -> None:
        self.backtest, self.labels, count = backtest, backtest.labels, len(backtest.checks)
        self._firsts = list(range(0, count, -(-count // _MOST_SLOTS)))
        self._x = (np.arange(len(self._firsts)) + 0.5) * 100 / len(self._firsts)

    def events(self) -> Plot:
        alerts = self._worst(lambda check: check.alert not in (None, "recovered")) > 0
        retrainings = self._worst(lambda check: check.retrain) > 0
        return Plot(
            caption="What would have been sent",
            marks=[Mark("dot event", dots(self._x[alerts], 75) + dots(self._x[retrainings], 25))],
            y=[Tick(75, "alerts"), Tick(25, "retrainings")],
        )

    def metric(self, course: Course) -> Plot | None:
        """Of several checks in a slot, the figures are those of the first with a worse model."""
        spans = pairwise([*self._firsts, len(course.worse)])
        shown = [first + int(course.worse[first:end].argmax()) for first, end in spans]
        series = course.reference, course.estimated, course.low, course.high, course.realized
        figures = np.array(series)[:, shown]
        if np.isnan(figures).all():
            return None
        scale = metric_scale(figures)
        reference, estimated, low, high, realized = scale(figures)
        marks = [
            Mark("solid worse", steps(100 * course.worse[shown])),
            Mark("band estimated", boxes(low, high)),
            Mark("level reference", line(self._x, reference)),
            Mark("line estimated", line(self._x, estimated)),
            Mark("dot realized", dots(self._x, realized)),
        ]
        return self._plot(metric_name(course.metric), marks, scale.ticks())

    def effects(self) -> Plot:
        quiet = self._worst(lambda check: check.effect if check.status == "no_drift" else 0)
        drift = self._worst(lambda check: check.effect if check.status == "drift" else 0)
        scale = Scale(0, 1.05 * max(quiet.max(), drift.max(), 0.05))
        # A drift of no measurable effect still gets a bar.
        drifted = np.maximum(scale(drift), 2 * self._worst(lambda check: check.status == "drift"))
        marks = [Mark("solid chance", steps(scale(quiet))), Mark("solid current", steps(drifted))]
        has_model = any(check.model for check in self.backtest.checks)
        caption = "Effect" + " of the drift, or share of the model's skill lost" * has_model
        return self._plot(caption, marks, scale.ticks(percent))

    def pvalues(self) -> Plot:
        """Smaller p-values stand higher, like larger effects."""
        alpha = self.backtest.alpha
        neg_log_p = self._worst(lambda check: -np.log10(check.pvalue or 1))
        scale = Scale(0, 1.1 * max(neg_log_p.max(), -np.log10(alpha)))
        y, limit = scale(neg_log_p), float(scale(-np.log10(alpha)))
        drift = self._worst(lambda check: check.status == "drift") > 0
        quiet = ~drift & (self._worst(lambda check: check.status == "no_drift") > 0)
        powers = [Tick(float(scale(k)), f"{10.0**-k:g}") for k in range(int(scale.high) + 1)]
        marks = [
            Mark("limit", f"M0 {100 - limit:.1f}H100"),
            Mark("speck chance", dots(self._x[quiet], y[quiet])),
            Mark("dot current", dots(self._x[drift], y[drift])),
        ]
        ticks = [Tick(limit, f"alpha {number(alpha)}")]
        return self._plot("p-value", marks, ticks + [t for t in powers if abs(t.at - limit) > 10])

    def heat(self, names: list[str]) -> Plot:
        def effect(check: Replayed, name: str, cause: bool) -> float:
            found = [finding.effect for finding in check.findings if name in finding.columns]
            if cause:
                return max([*found, _DARKEST_EFFECT / 4]) if found else 0
            return check.columns[name].effect if name in check.columns and not found else 0

        marks = []
        for style, cause in (("chance", False), ("current", True)):
            grid = [self._worst(effect, name, cause) for name in reversed(names)]
            marks += shaded(style, np.array(grid) / _DARKEST_EFFECT - 0.05)
        ticks = [Tick(100 - (row + 0.5) * 100 / len(names), name) for row, name in enumerate(names)]
        return self._plot("Effect by column", marks, ticks)

    def _worst(self, measure: Callable[..., float | None], *arguments: object) -> Floats:
        values = [measure(check, *arguments) or 0 for check in self.backtest.checks]
        return np.maximum.reduceat(np.array(values, dtype=np.float64), self._firsts)

    def _plot(self, caption: str, marks: list[Mark], y: list[Tick]) -> Plot:
        """Under the marks, the checks that could not be made; over them, each slot's summary."""
        checks, width = self.backtest.checks, 100 / len(self._firsts)
        unchecked = Mark("solid unchecked", steps(100 * self._worst(lambda c: c.pvalue is None)))
        summaries = []
        for slot, (first, end) in enumerate(pairwise([*self._firsts, len(checks)])):
            worst = max(range(first, end), key=lambda k: checks[k].status != "no_drift")
            title = f"{self.labels[worst]}: {checks[worst].summary[:200].replace('`', '')}"
            box = f"M{slot * width:.2f} 0h{width:.2f}V100h-{width:.2f}z"
            summaries.append(Mark("hover", box, title))
        spaced = np.unique(np.linspace(0, len(self._firsts) - 1, 3).round().astype(int))
        x = [Tick(float(self._x[slot]), self.labels[self._firsts[slot]]) for slot in spaced]
        return Plot(caption=caption, marks=[unchecked, *marks, *summaries], x=x, y=y)
