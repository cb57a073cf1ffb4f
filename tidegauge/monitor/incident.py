"""The stored state of a monitor's incident. ``incidents`` has the rules that update it."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Self

from tidegauge.monitor.losses import Loss
from tidegauge.results import Outcome, Severity


@dataclass(frozen=True, kw_only=True)
class Acknowledgement:
    """A record that someone has silenced the incident's reminders.

    A limited one expires at ``until``, or at the first window that ends after ``last_window``. The
    second can come first only while the monitor catches up on past windows.
    """

    at: datetime
    until: datetime | None = None
    last_window: datetime | None = None

    def covers(self, window_end: datetime, now: datetime) -> bool:
        return now <= (self.until or now) and window_end <= (self.last_window or window_end)


@dataclass(frozen=True, kw_only=True)
class Incident:
    """A run of consecutive windows with a problem.

    A rolling reference absorbs a lasting change gradually, and meanwhile the change is detected on
    some days and not on others. So an incident that ends while its start is still inside the
    reference is kept with the status ``no_drift``. If the same cause returns, it is a repeat.

    Attributes
    ----------
    since, severity
        While it is open: the start of its first window, and its highest severity so far.
    last_alert_at
        The end of the last window alerted on.
    alert_open
        True if the last alert reported a problem, so a recovery alert is due when it ends.
    channels
        How many channels the monitor had at the last alert. A new channel gets an alert too.
    columns, effect
        The causes of drift and the largest effect alerted on.
    broken_columns, shifted_columns
        The columns that failed validation, and those of the findings, in the alerts since the
        data became invalid. None if they were not recorded.
    drifting_since
        The start of the first window with more than negligible drift.
    drifted_windows
        The ends of the latest consecutive windows with such drift.
    had_quiet_window
        Whether a window without drift has followed the last one with drift.
    faults
        The column and kind of each finding that looked like a broken pipeline. Each is kept while
        its column still drifts, and blocks retraining.
    accepted
        Whether such a fault has been accepted as normal, so that a retraining is due.
    loss
        The watched model's loss. With a model, it decides on retraining, and the drift does not.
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

    def closed(self) -> Self:
        """Return a closed copy, which still remembers its causes and whether it has retrained."""
        return replace(self, status="no_drift", alert_open=False, since=None, acknowledgement=None)
