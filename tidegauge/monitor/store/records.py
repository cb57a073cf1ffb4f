"""What goes into the store and comes out of it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple, Self

from pydantic import BaseModel

from tidegauge.config.check import Check
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.incident import Incident
from tidegauge.results import Outcome, Result
from tidegauge.status import Listing
from tidegauge.tracking import RunLink
from tidegauge.tracking.registry import Version


@dataclass(frozen=True, kw_only=True)
class CheckRecord:
    """One run of one window.

    A rerun with another result adds a record, and so does a step that fails after the verdict.

    Attributes
    ----------
    result, error
        A check has a result, or the error that stopped it. One imported from a version 1 home has
        neither, and no ``checked_at``, since that version kept only its status.
    """

    window_end: datetime
    status: Outcome
    result: Result | None = None
    error: str | None = None
    backfill: bool = False
    checked_at: datetime | None = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def of(cls, window_end: datetime, outcome: Result | str) -> Self:
        """The record of a result, or of an error's message."""
        if isinstance(outcome, str):
            return cls(window_end=window_end, status="check_failed", error=outcome)
        return cls(window_end=window_end, status=outcome.status, result=outcome)


class PendingAlert(BaseModel):
    """An alert in the outbox.

    Attributes
    ----------
    reached
        The keys of the channels that need no further attempt.
    lost
        True if one of those rejected the alert and will never get it.
    skipped
        The channels in ``reached`` whose filters excluded the alert.
    """

    alert: Alert
    reached: set[str] = set()
    lost: bool = False
    skipped: set[str] = set()


@dataclass(frozen=True, kw_only=True)
class PendingUpload:
    """A check that is not in MLflow yet."""

    id: int
    window_end: datetime
    queued_at: datetime


class Retraining(BaseModel):
    """A retraining that is due. Its flow gets those of these fields that it has parameters for."""

    monitor: str
    check_id: str
    drift_start: datetime | None
    reference_start: datetime | None
    reference_end: datetime | None
    current_start: datetime
    current_end: datetime
    mlflow_run_id: str | None
    mlflow_run_url: str | None

    @classmethod
    def of(cls, check: Check, result: Result, incident: Incident, link: RunLink | None) -> Self:
        """Build it for a check. Without a ``link``, the MLflow run is added once it is logged."""
        return cls(
            monitor=check.monitor.name,
            check_id=check.id,
            drift_start=incident.loss.since or incident.drifting_since,
            reference_start=result.reference.start,
            reference_end=result.reference.end,
            current_start=check.window.start,
            current_end=check.as_of,
            mlflow_run_id=link.run_id if link else None,
            mlflow_run_url=link.url if link else None,
        )


class Acceptance(BaseModel):
    """Data from ``since`` on is normal, for windows that end later than ``after``.

    It expires when the config's reference is no longer the one that it ``replaces``, or when
    another version of the model is promoted.
    """

    since: datetime
    after: datetime
    replaces: str


class Promotion(NamedTuple):
    """A model version, and the start of the first window that was checked under it."""

    version: Version
    since: datetime


@dataclass(kw_only=True)
class MonitorState:
    """A monitor's incident, recent outcomes, and unsent alerts and retraining.

    Attributes
    ----------
    last_notice_at
        The end of the last window with a failure that was not part of an incident.
    notices
        The keys of the notices that have been sent and still apply.
    fingerprint
        A digest of what the monitor watches, so that it is recognised after a rename.
    scheduled_at
        When ``serve`` or ``deploy`` first scheduled it. No earlier window was missed.
    outcomes, schema_changes
        What the runs of each recent window found, by the window's end. Backfills are left out.
        Both are derived from the stored checks, so changes to them are not saved.
    new_checks
        Checks to store in the same transaction as the rest.
    window_notes
        Extra fields for the status pages, such as links, by the window's end.
    """

    listing: Listing = field(default_factory=Listing)
    incident: Incident | None = None
    last_notice_at: datetime | None = None
    retraining: Retraining | None = None
    acceptance: Acceptance | None = None
    notices: list[str] | None = None
    fingerprint: str | None = None
    scheduled_at: datetime | None = None
    outbox: list[PendingAlert] = field(default_factory=list)
    outcomes: dict[datetime, set[Outcome]] = field(default_factory=dict)
    schema_changes: dict[datetime, set[str]] = field(default_factory=dict)
    new_checks: list[CheckRecord] = field(default_factory=list)
    window_notes: dict[datetime, dict[str, object]] = field(default_factory=dict)

    def add(self, record: CheckRecord, alert: Alert | None) -> None:
        """Store a check, with its alert if it has one."""
        self.new_checks.append(record)
        if alert:
            self.tell(alert)

    def tell(self, alert: Alert) -> None:
        """Put an alert in the outbox, unless it is there already."""
        if all(pending.alert.id != alert.id for pending in self.outbox):
            self.outbox.append(PendingAlert(alert=alert))
