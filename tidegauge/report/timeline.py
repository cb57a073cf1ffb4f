"""Charts of a monitor's checks side by side, oldest first."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from tidegauge.detectors.design import Floats
from tidegauge.report.course import Course
from tidegauge.report.formatting import moment, number, percent
from tidegauge.report.performance import metric_name, metric_scale
from tidegauge.report.plots import Mark, Plot, Scale, Tick, band, dots, line, shaded, steps
from tidegauge.results import PastCheck
from tidegauge.windows import DAY, shift

_MOST_SLOTS = 400
_DARKEST_EFFECT = 0.3
_SMALLEST_P = 1e-6


class Timeline:
    """Checks in slots of equal width. If there are too many, a slot shows the worst of several."""

    def __init__(
        self, checks: Sequence[PastCheck], timezone: str, link: Callable[[PastCheck], str]
    ) -> None:
        self.checks, self._timezone, self._link = checks, timezone, link
        self._firsts = list(range(0, len(checks), -(-len(checks) // _MOST_SLOTS)))
        self._x = (np.arange(len(self._firsts)) + 0.5) * 100 / len(self._firsts)

    def events(self) -> Plot:
        alerts = self._worst(lambda check: check.alert not in (None, "recovered")) > 0
        retrainings = self._worst(lambda check: check.retrain) > 0
        return Plot(
            caption="Alerts and retrainings",
            marks=[Mark("dot event", dots(self._x[alerts], 75) + dots(self._x[retrainings], 25))],
            y=[Tick(75, "alerts"), Tick(25, "retrainings")],
        )

    def metric(self, course: Course) -> Plot | None:
        """Plot the model's metric. A slot of several checks shows the first with a worse model."""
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
            Mark("band estimated", band(self._x, low, high)),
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
        has_model = any(check.model for check in self.checks)
        caption = "Effect: the share of rows that changed" + ", or of the skill lost" * has_model
        return self._plot(caption, marks, scale.ticks(percent))

    def pvalues(self) -> Plot:
        """Smaller p-values stand higher, like larger effects."""
        alpha = next((check.alpha for check in reversed(self.checks) if check.alpha), 0.05)
        neg_log_p = self._worst(lambda check: -math.log10(max(check.pvalue or 1, _SMALLEST_P)))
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
        return self._plot(
            f"p-value, down to {_SMALLEST_P:g}",
            marks,
            ticks + [t for t in powers if abs(t.at - limit) > 10],
        )

    def heat(self, names: list[str], link: Callable[[str], str]) -> Plot:
        rows = {name: row for row, name in enumerate(reversed(names))}
        chance, causes = np.zeros((2, len(names), len(self.checks)))
        for k, check in enumerate(self.checks):
            for name in rows.keys() & check.columns.keys():
                chance[rows[name], k] = check.columns[name].effect
            for finding in check.findings:
                for row in (rows[name] for name in finding.columns if name in rows):
                    causes[row, k] = max(causes[row, k], finding.effect, _DARKEST_EFFECT / 4)
        marks = []
        for style, grid in (("chance", chance * (causes == 0)), ("current", causes)):
            worst = np.maximum.reduceat(grid, self._firsts, axis=1)
            marks += shaded(style, worst / _DARKEST_EFFECT - 0.05)
        ticks = [Tick((rows[name] + 0.5) * 100 / len(names), name, link(name)) for name in names]
        return self._plot("Effect by column", marks, ticks)

    def _worst(self, measure: Callable[[PastCheck], float | None]) -> Floats:
        values = [measure(check) or 0 for check in self.checks]
        return np.maximum.reduceat(np.array(values, dtype=np.float64), self._firsts)

    def _plot(self, caption: str, marks: list[Mark], y: list[Tick]) -> Plot:
        """Build a plot, with shading for untested windows and a tooltip for each slot."""
        untested = self._worst(lambda check: check.pvalue is None and not check.excused)
        unchecked = Mark("solid unchecked", steps(100 * untested))
        spaced = np.unique(np.linspace(0, len(self._firsts) - 1, 3).round().astype(int))
        x = [Tick(float(self._x[k]), self._date(self.checks[self._firsts[k]])) for k in spaced]
        return Plot(caption=caption, marks=[unchecked, *marks, *self._summaries], x=x, y=y)

    def _date(self, check: PastCheck) -> str:
        """Format the start of the window's last day, or of the window if it is under a day."""
        last_day = shift(check.as_of, -DAY, self._timezone)
        return moment(max(check.start or last_day, last_day), self._timezone)

    @cached_property
    def _summaries(self) -> list[Mark]:
        width, marks = 100 / len(self._firsts), []
        for slot, (first, end) in enumerate(pairwise([*self._firsts, len(self.checks)])):
            worst = max(self.checks[first:end], key=lambda check: check.status != "no_drift")
            cause = f", {worst.cause[:120].replace('`', '')}" if worst.cause else ""
            title = f"{worst.label(self._timezone)}: {worst.verdict}{cause}"
            box = f"M{slot * width:.2f} 0h{width:.2f}V100h-{width:.2f}z"
            marks.append(Mark("hover", box, title, self._link(worst)))
        return marks
