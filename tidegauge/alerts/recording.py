"""Entering a window's outcome in the ledger, with the alert and retraining that it calls for.

Nothing is sent from here. What is due is written down first, so that a kill cannot lose it.
"""

from datetime import UTC, datetime

from tidegauge.alerts.incidents import Outcome, Step, advance, advance_unchecked, is_absorbing
from tidegauge.alerts.ledger import Ledger, Retraining, Unsent, editing_ledger
from tidegauge.alerts.message import Alert, failure_alert, result_alert
from tidegauge.config.check import Check
from tidegauge.results import Result

_WINDOWS_REMEMBERED = 10_000
_TESTED = {"drift", "no_drift"}
_ABSORBED = "The reference now holds drifted rows, so the change may still be there."


def record_result(check: Check, result: Result, *, run_id: str | None, run_url: str | None) -> None:
    """Move the incident on. An old window that is run late cannot, but is still told of once."""
    monitor, link = check.monitor, {"run_id": run_id, "run_url": run_url}
    with editing_ledger(monitor) as ledger:
        before, alert = ledger.incident, None
        if _is_history(ledger, check.as_of, result.status, alerting=result.alerting):
            if result.alerting and _is_untold(ledger, check.as_of, result.status):
                remarks = ["Later windows have already been checked."]
                alert = result_alert(check, result, "notice", remarks=remarks, **link)
        else:
            step = advance(before, result, monitor)
            ledger.incident = step.incident
            if step.retrain and monitor.retrain:
                ledger.retraining = _retraining(check, result, step, run_id, run_url)
            elif step.retrain and step.incident:  # Still to come, should the config gain one.
                ledger.incident = step.incident.model_copy(update={"retrained": False})
            if step.alert:
                absorbed = step.alert == "recovered" and before and is_absorbing(before, result)
                remarks = [_ABSORBED] if absorbed else []
                alert = result_alert(check, result, step.alert, remarks=remarks, **link)
        _enter(ledger, check.as_of, result.status, alert)


def record_failure(check: Check, reason: str) -> None:
    """Open or continue an incident, unless the window has a verdict, which then stands."""
    as_of, alert = check.as_of, None
    with editing_ledger(check.monitor) as ledger:
        decided = ledger.outcomes.get(as_of, set()) - {"check_failed"}
        if not decided and not _is_history(ledger, as_of, "check_failed", alerting=True):
            step = advance_unchecked(ledger.incident, "check_failed", as_of, check.monitor)
            ledger.incident = step.incident
            alert = failure_alert(check, reason, step.alert) if step.alert else None
        elif _is_untold(ledger, as_of, "check_failed") and (
            ledger.warned is None or abs(as_of - ledger.warned) >= check.monitor.cooldown
        ):
            ledger.warned = as_of
            alert = failure_alert(check, reason, "notice", decided=bool(decided))
        _enter(ledger, as_of, "check_failed", alert)


def _is_history(ledger: Ledger, as_of: datetime, outcome: Outcome, *, alerting: bool) -> bool:
    """Whether later windows know better. One in the future, a slip of the finger, does not."""
    now = datetime.now(UTC)
    later = [outcomes for end, outcomes in ledger.outcomes.items() if as_of < end <= now]
    if any(outcomes & _TESTED for outcomes in later):
        return True
    repeated = outcome in ledger.outcomes.get(as_of, ())
    before_the_trouble = not alerting and ledger.incident and as_of < ledger.incident.told
    return bool(later and (repeated or before_the_trouble))


def _is_untold(ledger: Ledger, as_of: datetime, outcome: Outcome) -> bool:
    ongoing = ledger.incident and ledger.incident.status == outcome
    return not ongoing and outcome not in ledger.outcomes.get(as_of, ())


def _enter(ledger: Ledger, as_of: datetime, outcome: Outcome, alert: Alert | None) -> None:
    ledger.outcomes.setdefault(as_of, set()).add(outcome)
    ledger.outcomes = dict(sorted(ledger.outcomes.items())[-_WINDOWS_REMEMBERED:])
    if alert and all(unsent.alert.id != alert.id for unsent in ledger.outbox):
        ledger.outbox.append(Unsent(alert=alert))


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
