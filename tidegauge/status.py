"""A monitor's status, as ``tidegauge status``, the overview page and the metrics show it."""

from datetime import UTC, datetime, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, computed_field

_URGENCY = ("check_failed", "major", "invalid_data", "insufficient_data", "moderate", "minor")


class Listing(BaseModel):
    """The parts of a monitor's config and schedule that the store keeps.

    Attributes
    ----------
    config
        The config's path in the process that last checked or scheduled the monitor.
    next_check
        When the schedule next runs it. None without a schedule.
    overdue_at
        When it counts as overdue, unless a check has run by then.
    deployed, retired
        Whether ``serve`` or ``deploy`` has scheduled it, and whether ``retire`` has hidden it.
    """

    config: str | None = None
    timezone: str = "UTC"
    period: timedelta = timedelta(days=1)
    schedule: str | None = None
    next_check: datetime | None = None
    overdue_at: datetime | None = None
    deployed: bool = False
    retired: bool = False


class ModelStatus(BaseModel):
    """The verdict on a watched model, with its deciding metric in the latest window."""

    state: Literal["healthy", "worse", "unknown"]
    metric: str
    reference: float | None = None
    estimated: float | None = None
    realized: float | None = None
    loss: float | None = None


class RecentCheck(BaseModel):
    """A recent window: its end as written in URLs, its label, and its colour class."""

    stamp: str
    label: str
    tone: str


class MonitorStatus(Listing):
    """One monitor's state.

    Attributes
    ----------
    status, severity
        As in an alert, or ``not_checked`` before the first check.
    tone
        The class that sets its colour and sort order: the severity of drift, or else the status.
    alerting, since
        Whether an incident is open, and the start of its first window.
    verdict, cause, columns
        The state in a few words, the sentence of its main cause, and that cause's columns.
    broken_pipeline, cause_window_end
        Whether the cause looks like a fault, and the end of the window whose check found it.
    last_check
        When the latest window was checked. The fields from ``window_start`` to ``rows`` describe
        that window.
    unsent_alerts
        How many alerts have not reached all of their channels.
    """

    monitor: str
    status: str = "not_checked"
    severity: str | None = None
    tone: str = "unknown"
    alerting: bool = False
    since: datetime | None = None
    verdict: str = "Not checked yet"
    cause: str | None = None
    columns: list[str] = []
    broken_pipeline: bool = False
    cause_window_end: datetime | None = None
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
    def old_window(self) -> str | None:
        """The latest window's last day if it was checked long after it ended, or else None.

        A recent check of an old window should not look like a check of recent data.
        """
        if not (self.last_check and self.window_end):
            return None
        last = self.window_end.astimezone(ZoneInfo(self.timezone)) - timedelta(microseconds=1)
        is_old = self.last_check - self.window_end > 2 * max(self.period, timedelta(days=1))
        return f"{last:%Y-%m-%d}" if is_old else None

    @property
    def needs_attention(self) -> bool:
        return self.overdue or bool(self.unsent_alerts) or (self.alerting and not self.acknowledged)


def most_urgent_first(statuses: list[MonitorStatus]) -> list[MonitorStatus]:
    def rank(each: MonitorStatus) -> tuple[bool, bool, int, str]:
        urgency = _URGENCY.index(each.tone) if each.alerting and each.tone in _URGENCY else 9
        return not each.needs_attention, not each.alerting, urgency, each.monitor.casefold()

    return sorted(statuses, key=rank)


def ago(moment: datetime, now: datetime) -> str:
    """How far a time is from now, roughly.

    >>> noon = datetime(2025, 3, 31, 12)
    >>> ago(datetime(2025, 3, 31, 9), noon), ago(datetime(2025, 4, 3, 12), noon)
    ('3 h ago', 'in 3 days')
    """
    minutes = abs((now - moment).total_seconds()) / 60
    if minutes < 1:
        return "just now"
    size, unit = (1, "min") if minutes < 90 else (60, "h") if minutes < 2880 else (1440, "days")
    length = f"{minutes / size:,.0f} {unit}"
    return f"{length} ago" if moment < now else f"in {length}"
