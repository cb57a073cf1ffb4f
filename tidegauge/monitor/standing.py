"""A monitor's status, from its incident and its latest checks. No I/O."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tidegauge.config.addresses import stamp
from tidegauge.monitor.incident import Incident
from tidegauge.results import TOO_LITTLE_HISTORY, Metric, PastCheck
from tidegauge.status import Listing, ModelStatus, MonitorStatus, RecentCheck

RECENT_CHECKS = 30
_LONGEST_CAUSE = 400


def status_of(
    name: str,
    listing: Listing,
    incident: Incident | None,
    *,
    recent: Sequence[PastCheck],
    live: Sequence[PastCheck],
    troubled: Sequence[PastCheck],
) -> MonitorStatus:
    """Build a monitor's status. Each list of checks is ordered oldest first.

    Parameters
    ----------
    live
        The latest checks that were not backfills. Only these decide the status.
    troubled
        The latest checks that have the same status as the open incident.
    """
    strip = [
        RecentCheck(stamp=stamp(check.as_of), label=check.label(listing.timezone), tone=check.tone)
        for check in recent
    ]
    status = MonitorStatus(monitor=name, recent=strip, **dict(listing))
    live = [check for check in live if check.as_of <= datetime.now(UTC)] or live
    if not live:
        return status
    state = _open(incident, troubled) if incident and incident.is_open else _closed(incident, live)
    return status.model_copy(update=_latest(live[-1]) | state)


def _latest(check: PastCheck) -> dict[str, object]:
    model = None
    if check.model:
        figures = check.performance.get(check.model.metric, Metric())
        model = ModelStatus.model_validate(dict(check.model) | dict(figures))
        if check.model.labelled < check.model.rows / 2:  # Early labels are often biased.
            model.realized = None
    return {
        "last_check": check.checked_at,
        "window_start": check.start,
        "window_end": check.as_of,
        "pvalue": check.pvalue,
        "effect": check.effect,
        "rows": check.rows,
        "model": model,
    }


def _open(incident: Incident, troubled: Sequence[PastCheck]) -> dict[str, object]:
    check = next((each for each in reversed(troubled) if each.alerting), None)
    unexplained = {"verdict": "Incident open", "tone": incident.status}
    silence = incident.acknowledgement
    return (_finding(check) if check else dict[str, object](unexplained)) | {
        "status": incident.status,
        "alerting": True,
        "since": incident.since,
        "acknowledged_at": silence and silence.at,
        "acknowledged_until": silence and silence.until,
    }


def _closed(incident: Incident | None, checks: Sequence[PastCheck]) -> dict[str, object]:
    """Describe a monitor without an open incident by its last window that was not excused."""
    informative = (
        each for each in checks if not each.excused or each.verdict == TOO_LITTLE_HISTORY
    )
    check = [checks[-1], *informative][-1]
    if incident and check.alerting and check.status == "drift":
        return {"status": "no_drift", "tone": "no_drift", "verdict": "Drift accepted"}
    return _finding(check)


def _finding(check: PastCheck) -> dict[str, object]:
    return {
        "status": check.status,
        "severity": check.severity,
        "tone": check.tone,
        "verdict": check.verdict,
        "cause": check.cause and check.cause[:_LONGEST_CAUSE],
        "columns": list(check.findings[0].columns) if check.findings else [],
        "broken_pipeline": any(finding.broken_pipeline for finding in check.findings[:1]),
        "cause_window_end": check.as_of,
    }
