"""What a monitor remembers of its incident. ``incidents`` has the rules that move it on."""

from dataclasses import dataclass, field
from datetime import datetime

from tidegauge.monitor.losses import Loss
from tidegauge.results import Outcome, Severity


@dataclass(frozen=True, kw_only=True)
class Acknowledgement:
    """Someone knows of the incident, so it sends no reminders.

    If it is for a limited time, it lapses at ``until``, or with a window that ends after
    ``last_window``. That comes first only while the monitor catches up on past windows.
    """

    at: datetime
    until: datetime | None = None
    last_window: datetime | None = None

    def covers(self, window_end: datetime, now: datetime) -> bool:
        return now <= (self.until or now) and window_end <= (self.last_window or window_end)


@dataclass(frozen=True, kw_only=True)
class Incident:
    """A run of windows that someone should know about.

    A rolling reference takes in a lasting change bit by bit, and meanwhile the change is found
    on some days and not on others. So an incident that ends while its start lies inside the
    reference stays on as ``no_drift``, and the same cause coming back is a repeat of it.

    Attributes
    ----------
    since, severity
        While it is open, the start of its first window. The highest severity that it has had.
    last_alert_at
        The end of the last window alerted on.
    alert_open
        True if the last alert reported a problem, so a recovery alert is owed.
    channels
        How many the monitor had at the last alert. One that is added is owed an alert.
    columns, effect
        The causes of drift and the largest effect alerted on.
    broken_columns, shifted_columns
        The columns that failed validation, and those of the findings, in the alerts since the
        data became invalid. None if they were not recorded.
    drifting_since
        The start of the first window of material drift.
    drifted_windows
        The ends of the latest windows of material drift in a row.
    had_quiet_window
        Whether a window has been quiet since the last that drifted.
    faults
        The column and kind of each finding that has looked like a broken pipeline, for as long as
        that column goes on drifting. Nothing retrains meanwhile.
    accepted
        Whether someone has accepted such a fault as the new normal, so that a retraining is owed.
    loss
        The watched model's loss, which decides on retraining in place of the drift.
    """

    status: Outcome
    last_alert_at: datetime
    since: datetime | None = None
    severity: Severity | None = None
    acknowledgement: Acknowledgement | None = None
    alert_open: bool = True
    channels: int = 0
    columns: frozenset[str] = frozenset()
    effect: float = 0.0
    broken_columns: frozenset[str] | None = frozenset()
    shifted_columns: frozenset[str] = frozenset()
    drifting_since: datetime | None = None
    drifted_windows: tuple[datetime, ...] = ()
    retrained: bool = False
    had_quiet_window: bool = False
    faults: frozenset[tuple[str, str]] = frozenset()
    accepted: bool = False
    loss: Loss = field(default_factory=Loss)

    @property
    def is_open(self) -> bool:
        return self.status != "no_drift"
