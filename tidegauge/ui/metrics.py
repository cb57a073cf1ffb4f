"""The monitors' states as Prometheus metrics. docs/prometheus.md lists them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily

from tidegauge.results import ModelState, Severity, Status
from tidegauge.status import MonitorStatus

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_STATUSES = (*get_args(Status), "check_failed", "not_checked")

# Each metric's name, the field of MonitorStatus that it reports, and its help text.
_GAUGES = [
    ("alerting", "alerting", "1 if an incident is open."),
    ("acknowledged", "acknowledged", "1 if someone has silenced the open incident."),
    ("overdue", "overdue", "1 if a check should have run by now."),
    ("unsent_alerts", "unsent_alerts", "Alerts that some channel has not received yet."),
    ("incident_start_timestamp_seconds", "since", "Start of the open incident's first window."),
    ("last_check_timestamp_seconds", "last_check", "When the latest window was checked."),
    ("next_check_timestamp_seconds", "next_check", "When the next check is scheduled."),
    ("pvalue", "pvalue", "The p-value of the latest window."),
    ("effect", "effect", "The size of the change in the latest window."),
    ("window_rows", "rows", "Rows in the latest window."),
]


def exposition(statuses: list[MonitorStatus]) -> bytes:
    """The metrics of these monitors, in Prometheus's text format.

    A figure that is not known has no sample. The monitor's name is the only label that a user
    chooses, so the number of series is bounded.

    Examples
    --------
    >>> b'tidegauge_alerting{monitor="orders"} 0.0' in exposition([MonitorStatus(monitor="orders")])
    True
    """
    return generate_latest(_Collector(statuses))


@dataclass(frozen=True)
class _Collector:
    statuses: list[MonitorStatus]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield self._state_set("status", _STATUSES, lambda each: each.status)
        yield self._state_set("severity", get_args(Severity), lambda each: each.severity)
        for name, field, text in _GAUGES:
            gauge = _gauge(name, text)
            for each in self.statuses:
                _add(gauge, [each.monitor], getattr(each, field))
            yield gauge
        yield from self._model_gauges()

    def _state_set(
        self, name: str, states: tuple[str, ...], state_of: Callable[[MonitorStatus], str | None]
    ) -> GaugeMetricFamily:
        gauge = _gauge(name, f"1 for the monitor's current {name}, and 0 for the others.", name)
        for each in self.statuses:
            for state in states:
                _add(gauge, [each.monitor, state], state_of(each) == state)
        return gauge

    def _model_gauges(self) -> list[GaugeMetricFamily]:
        verdict = _gauge("model_state", "1 for the verdict on the watched model.", "state")
        score = _gauge(
            "model_score", "The metric that decides the verdict on the model.", "metric", "kind"
        )
        loss = _gauge("model_loss_ratio", "How much worse the model is than on the reference.")
        for each in self.statuses:
            if model := each.model:
                for state in get_args(ModelState):
                    _add(verdict, [each.monitor, state], model.state == state)
                for kind in ("reference", "estimated", "realized"):
                    _add(score, [each.monitor, model.metric, kind], getattr(model, kind))
                _add(loss, [each.monitor], model.loss)
        return [verdict, score, loss]


def _gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"tidegauge_{name}", text, labels=["monitor", *labels])


def _add(gauge: GaugeMetricFamily, labels: list[str], value: float | datetime | None) -> None:
    if value is not None:
        gauge.add_metric(labels, value.timestamp() if isinstance(value, datetime) else float(value))
