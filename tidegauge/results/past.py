"""A monitor's checks over time, stored or replayed."""

from datetime import datetime
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from tidegauge.results.findings import ColumnResult, Finding
from tidegauge.results.model import Metric, ModelSummary
from tidegauge.results.record import Record
from tidegauge.results.result import Outcome, Result
from tidegauge.results.severity import Severity
from tidegauge.windows import Window


class PastCheck(Record):
    """One window's check, as a timeline shows it. It comes from the store or from a backtest.

    Attributes
    ----------
    excused
        As ``Result.is_excused``.
    alert
        The kind of alert that it sent, or would have sent, such as ``opened``.
    incident_since
        The start of the incident that was open after it.
    run_url
        The page of its flow run.
    """

    start: datetime | None = None
    as_of: datetime
    status: Outcome
    verdict: str = ""
    summary: str
    cause: str | None = None
    alerting: bool = False
    excused: bool = False
    pvalue: float | None = None
    alpha: float | None = None
    effect: float | None = None
    severity: Severity | None = None
    rows: int | None = None
    findings: list[Finding] = []
    columns: dict[str, ColumnResult] = {}
    performance: dict[str, Metric] = {}
    model: ModelSummary | None = None
    alert: str | None = None
    retrain: bool = False
    incident_since: datetime | None = None
    checked_at: datetime | None = None
    backfill: bool = False
    mlflow_url: str | None = None
    run_url: str | None = None

    @classmethod
    def of(cls, result: Result, **fields: Any) -> Self:
        shared = {name: value for name, value in result if name in cls.model_fields}
        is_unusual = result.is_excused and result.status != "no_drift" and not result.awaits_history
        derived = {
            "start": result.current.start,
            "verdict": "Expected to be unusual" if is_unusual else result.verdict,
            "cause": next(iter(result.causes), None),
            "excused": result.is_excused,
            "rows": result.current.rows_seen,
        }
        return cls.model_validate(shared | derived | fields)

    @property
    def tone(self) -> str:
        """The class that sets its colour: the severity of drift that alerts, or else the status."""
        if self.excused and self.status != "no_drift":
            return "excused"
        if self.status == "drift":
            return (self.severity or "drift") if self.alerting else "negligible"
        is_unjudged = self.status == "no_drift" and self.model and self.model.state == "unknown"
        return "unknown" if is_unjudged else self.status

    def label(self, timezone: str) -> str:
        """The window, as its alert would name it. Without a start, only its end is known."""
        if self.start:
            return Window(((self.start, self.as_of),)).label(timezone)
        return f"up to {self.as_of.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M}"


class Backtest(Record):
    """What a monitor would have done between two times, and which faults it can detect.

    Attributes
    ----------
    alerts
        How many alerts would have been sent, not counting recoveries.
    false_alarms, trials
        Of the windows that were tested, in their real order, how many opened a drift alert. Real
        events count too, so this is an upper bound.
    smallest_shift, smallest_null_rate
        The smallest faults in a random column that were detected in 80% of the trials: a shift in
        standard deviations, and a share of new nulls. None if no size that was tried was enough.
    min_effect
        The lowest ``min_effect`` that stays within ``alerts_per_month``, or None if none does.
    """

    format_version: Literal[1] = 1
    monitor: str
    start: datetime
    end: datetime
    timezone: str = "UTC"
    alpha: float
    checks: list[PastCheck]
    alerts: int
    retrainings: int
    false_alarms: int
    trials: int
    smallest_shift: float | None
    smallest_null_rate: float | None
    alerts_per_month: float
    min_effect: float | None
