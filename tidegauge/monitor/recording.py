"""Entering a window's outcome in the state, with the alert and retraining that it calls for.

Nothing is sent from here. What is due is written down first, so that a kill cannot lose it.
"""

from datetime import UTC, datetime

from tidegauge.config.check import Check
from tidegauge.monitor.alerts.message import Alert, failure_alert, result_alert
from tidegauge.monitor.incidents import Outcome, Step, advance, advance_unchecked, is_absorbing
from tidegauge.monitor.state import MonitorState, PendingAlert, Retraining, editing_state
from tidegauge.results import Result

_WINDOWS_REMEMBERED = 10_000
_TESTED = {"drift", "no_drift"}
_ABSORBED = "The reference now holds drifted rows, so the change may still be there."


def record_result(check: Check, result: Result, *, run_id: str | None, run_url: str | None) -> None:
    """Move the incident on. An old window that is run late cannot, but is still told of once."""
    monitor, link = check.monitor, {"run_id": run_id, "run_url": run_url}
    with editing_state(monitor) as state:
        before, alert = state.incident, None
        if _is_history(state, check.as_of, result.status, alerting=result.alerting):
            if result.alerting and _is_untold(state, check.as_of, result.status):
                remarks = ["Later windows have already been checked."]
                alert = result_alert(check, result, "notice", remarks=remarks, **link)
        else:
            step = advance(before, result, monitor)
            state.incident = step.incident
            if step.retrain and monitor.retrain:
                state.retraining = _retraining(check, result, step, run_id, run_url)
            elif step.retrain and step.incident:  # Still to come, should the config gain one.
                state.incident = step.incident.model_copy(update={"retrained": False})
            if step.alert:
                absorbed = step.alert == "recovered" and before and is_absorbing(before, result)
                remarks = [_ABSORBED] if absorbed else []
                alert = result_alert(check, result, step.alert, remarks=remarks, **link)
        _enter(state, check.as_of, result.status, alert)


def record_failure(check: Check, reason: str) -> None:
    """Open or continue an incident, unless the window has a verdict, which then stands."""
    as_of, alert = check.as_of, None
    with editing_state(check.monitor) as state:
        decided = state.outcomes.get(as_of, set()) - {"check_failed"}
        if not decided and not _is_history(state, as_of, "check_failed", alerting=True):
            step = advance_unchecked(state.incident, "check_failed", as_of, check.monitor)
            state.incident = step.incident
            alert = failure_alert(check, reason, step.alert) if step.alert else None
        elif _is_untold(state, as_of, "check_failed") and (
            state.last_notice_at is None
            or abs(as_of - state.last_notice_at) >= check.monitor.cooldown
        ):
            state.last_notice_at = as_of
            alert = failure_alert(check, reason, "notice", decided=bool(decided))
        _enter(state, as_of, "check_failed", alert)


def _is_history(state: MonitorState, as_of: datetime, outcome: Outcome, *, alerting: bool) -> bool:
    """Whether later windows know better. One in the future, a slip of the finger, does not."""
    now = datetime.now(UTC)
    later = [outcomes for end, outcomes in state.outcomes.items() if as_of < end <= now]
    if any(outcomes & _TESTED for outcomes in later):
        return True
    repeated = outcome in state.outcomes.get(as_of, ())
    before_the_trouble = not alerting and state.incident and as_of < state.incident.last_alert_at
    return bool(later and (repeated or before_the_trouble))


def _is_untold(state: MonitorState, as_of: datetime, outcome: Outcome) -> bool:
    ongoing = state.incident and state.incident.status == outcome
    return not ongoing and outcome not in state.outcomes.get(as_of, ())


def _enter(state: MonitorState, as_of: datetime, outcome: Outcome, alert: Alert | None) -> None:
    state.outcomes.setdefault(as_of, set()).add(outcome)
    state.outcomes = dict(sorted(state.outcomes.items())[-_WINDOWS_REMEMBERED:])
    if alert and all(pending.alert.id != alert.id for pending in state.outbox):
        state.outbox.append(PendingAlert(alert=alert))


def _retraining(
    check: Check, result: Result, step: Step, run_id: str | None, run_url: str | None
) -> Retraining:
    return Retraining(
        monitor=check.monitor.name,
        check_id=check.id,
        drift_start=step.incident and step.incident.drifting_since,
        reference_start=result.reference.start,
        reference_end=result.reference.end,
        current_start=check.window.start,
        current_end=check.as_of,
        mlflow_run_id=run_id,
        mlflow_run_url=run_url,
    )
