"""A monitor's status, from its incident and its latest checks. No I/O."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tidegauge.config.addresses import stamp
from tidegauge.monitor.incidents import Incident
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
) -> MonitorStatus:
    """The ``live`` checks are those that were not backfills, and only they decide the state."""
    strip = [
        RecentCheck(stamp=stamp(check.as_of), label=check.label(listing.timezone), tone=check.tone)
        for check in recent
    ]
    status = MonitorStatus(monitor=name, recent=strip, **dict(listing))
    live = [check for check in live if check.as_of <= datetime.now(UTC)] or live
    return status.model_copy(update=_latest(live[-1]) | _state(incident, live)) if live else status


def _latest(check: PastCheck) -> dict[str, object]:
    model = None
    if check.model:
        figures = check.performance.get(check.model.metric, Metric())
        model = ModelStatus.model_validate(dict(check.model) | dict(figures))
        if check.model.labelled < check.model.rows / 2:  # The first labels are seldom typical.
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


def _state(incident: Incident | None, checks: Sequence[PastCheck]) -> dict[str, object]:
    """A closed day or a holiday says nothing new, so an earlier window speaks for the monitor."""
    if incident and incident.is_open:
        troubled = (check for check in reversed(checks) if check.alerting)
        check = next((each for each in troubled if each.status == incident.status), checks[-1])
        silence = incident.acknowledgement
        return _finding(check) | {
            "status": incident.status,
            "alerting": True,
            "since": incident.since,
            "acknowledged_at": silence and silence.at,
            "acknowledged_until": silence and silence.until,
        }
    telling = (each for each in checks if not each.excused or each.verdict == TOO_LITTLE_HISTORY)
    check = [checks[-1], *telling][-1]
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
