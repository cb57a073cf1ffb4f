"""Where a monitor stands: what ``tidegauge status``, the overview and the metrics show."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, computed_field

_URGENCY = ("check_failed", "major", "invalid_data", "insufficient_data", "moderate", "minor")


class Listing(BaseModel):
    """What the store knows of a monitor's config.

    Attributes
    ----------
    config
        The file, as the process that last checked or scheduled the monitor saw it.
    next_check
        When the schedule next runs it. None without a schedule.
    overdue_at
        When it counts as overdue, unless a check has run by then.
    """

    config: str | None = None
    timezone: str = "UTC"
    schedule: str | None = None
    next_check: datetime | None = None
    overdue_at: datetime | None = None


class ModelStatus(BaseModel):
    """The verdict on a watched model, with its deciding metric in the latest window."""

    state: Literal["healthy", "worse", "unknown"]
    metric: str
    reference: float | None = None
    estimated: float | None = None
    realized: float | None = None
    loss: float | None = None


class RecentCheck(BaseModel):
    """A window's end, its name, and its status or, if it has drifted, its severity."""

    window_end: datetime
    label: str
    tone: str


class MonitorStatus(Listing):
    """One monitor's state.

    Attributes
    ----------
    status, severity
        As in an alert, or ``not_checked`` before the first check.
    alerting, since
        Whether an incident is open, and the start of its first window.
    verdict, cause, columns
        The state in a few words, the sentence of its main cause, and that cause's columns.
    last_check
        When the latest window was checked. The fields from ``window_start`` to ``rows`` are its.
    unsent_alerts
        How many alerts some channel has yet to get.
    """

    monitor: str
    status: str = "not_checked"
    severity: str | None = None
    alerting: bool = False
    since: datetime | None = None
    verdict: str = "Not checked yet"
    cause: str | None = None
    columns: list[str] = []
    last_check: datetime | None = None
    window_start: datetime | None = None
    window_end: datetime | None = None
    pvalue: float | None = None
    effect: float | None = None
    rows: int | None = None
    model: ModelStatus | None = None
    acknowledged_at: datetime | None = None
    acknowledged_until: datetime | None = None
    unsent_alerts: int = 0
    recent: list[RecentCheck] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def overdue(self) -> bool:
        """Whether a check should have run by now, so that the status may be out of date."""
        return bool(self.overdue_at and self.overdue_at < datetime.now(UTC))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def acknowledged(self) -> bool:
        """Whether someone has silenced the open incident."""
        has_lapsed = self.acknowledged_until and self.acknowledged_until < datetime.now(UTC)
        return bool(self.acknowledged_at and not has_lapsed)

    @property
    def needs_attention(self) -> bool:
        return self.overdue or bool(self.unsent_alerts) or (self.alerting and not self.acknowledged)

    @property
    def tone(self) -> str:
        """The severity of drift, or else the status."""
        return self.severity if self.status == "drift" and self.severity else self.status


def most_urgent_first(statuses: list[MonitorStatus]) -> list[MonitorStatus]:
    def rank(each: MonitorStatus) -> tuple[bool, bool, int, str]:
        urgency = _URGENCY.index(each.tone) if each.alerting and each.tone in _URGENCY else 9
        return not each.needs_attention, not each.alerting, urgency, each.monitor.casefold()

    return sorted(statuses, key=rank)
