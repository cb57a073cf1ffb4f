"""Storing a window's outcome, together with any alert and retraining that it causes.

Nothing is sent from here. They are stored first, so that a killed process cannot lose them.
"""

from dataclasses import replace
from datetime import UTC, datetime

from tidegauge.config.check import Check
from tidegauge.monitor import listing, store
from tidegauge.monitor.alerts.message import failure_alert, notice_alert, result_alert
from tidegauge.monitor.incident import Incident
from tidegauge.monitor.incidents import Step, advance, advance_failed, advance_fixed
from tidegauge.monitor.novelty import is_absorbing
from tidegauge.monitor.store import CheckRecord, MonitorState, Retraining
from tidegauge.performance.summary import NO_VERDICT, OVERDUE
from tidegauge.results import FAILED_RULE, Outcome, Result
from tidegauge.status import Listing
from tidegauge.tracking import RunLink

_TESTED = {"drift", "no_drift"}
_MOST_NOTICES = 20
_ABSORBED = "The reference now includes drifted rows, so the data may not be back to normal."
_LATE = "Later windows have already been checked."


def record_result(check: Check, result: Result, link: RunLink | None = None) -> None:
    """Store a result and update the incident.

    An old window that is checked late leaves the incident as it is, but still alerts once.
    """
    monitor, as_of = check.monitor, check.as_of
    with store.editing_state(monitor.name) as state:
        _note_check(state, check, link)
        changes = _new_schema_changes(state, as_of, result)
        is_latest = not _is_superseded(state, as_of, result.status, alerting=result.alerting)
        notices = _new_notices(state, result) if is_latest else {}
        news = result.model_copy(update={"schema_changes": changes, "notices": notices})
        alert = notice_alert(check, news, link) if changes or notices else None
        if is_latest:
            before = _without_expired_ack(state.incident, as_of)
            is_fixed = before and _is_fixed(state, as_of, result)
            step = (
                advance_fixed(before) if before and is_fixed else advance(before, result, monitor)
            )
            _note_step(state, as_of, step if monitor.retrain else replace(step, retrain=False))
            state.incident = step.incident
            if step.retrain and step.incident and monitor.retrain:
                state.retraining = Retraining.of(check, result, step.incident, link)
            elif step.retrain and step.incident:  # It stays due, in case `retrain` is set later.
                state.incident = replace(step.incident, retrained=False)
            if step.alert:
                absorbed = before and not result.history and is_absorbing(before, result)
                absorbed = absorbed and step.alert == "recovered"
                remark, since = _ABSORBED if absorbed else "", _since(step)
                alert = result_alert(check, news, step.alert, link, remark, since=since)
        elif result.alerting and _is_unreported(state, as_of, result.status):
            alert = result_alert(check, news, "notice", link, _LATE)
        state.add(CheckRecord.of(as_of, result), alert)


def record_failure(check: Check, reason: str) -> None:
    """Store a failed check. It opens or continues an incident, unless the window has a verdict."""
    as_of, alert = check.as_of, None
    with store.editing_state(check.monitor.name) as state:
        _note_check(state, check)
        decided = state.outcomes.get(as_of, set()) - {"check_failed"}
        if not decided and not _is_superseded(state, as_of, "check_failed", alerting=True):
            before = _without_expired_ack(state.incident, as_of)
            step = advance_failed(before, check.window, check.monitor)
            _note_step(state, as_of, step)
            state.incident = step.incident
            alert = step.alert and failure_alert(check, reason, step.alert, since=_since(step))
        elif _is_unreported(state, as_of, "check_failed") and (
            state.last_notice_at is None
            or abs(as_of - state.last_notice_at) >= check.monitor.cooldown
        ):
            state.last_notice_at = as_of
            alert = failure_alert(check, reason, "notice", decided=bool(decided))
        state.add(CheckRecord.of(as_of, reason), alert)


def record_backfill(check: Check, outcome: Result | str) -> None:
    """Store a backfill's result, or the error that stopped it. The incident stays as it is."""
    with store.editing_state(check.monitor.name) as state:
        _note_check(state, check, backfill=True)
        state.add(replace(CheckRecord.of(check.as_of, outcome), backfill=True), None)


def _note_check(
    state: MonitorState, check: Check, link: RunLink | None = None, *, backfill: bool = False
) -> None:
    """Record the window's links, and when the next check is due."""
    links = {"run_url": check.run_url, "mlflow_url": link and link.url}
    state.window_notes[check.as_of] = {"start": check.window.start, **links}
    if check.from_frame:  # The pages offer `tidegauge run CONFIG`, which would not repeat it.
        check = replace(check, config=None)
    if not backfill:
        state.listing = listing.after_check(state.listing, check, list(state.outcomes))
    elif state.listing == Listing():
        state.listing = listing.described(check.monitor, check.config)


def _since(step: Step) -> datetime | None:
    return step.incident.since if step.incident else None


def _note_step(state: MonitorState, as_of: datetime, step: Step) -> None:
    since, retrain = _since(step), step.retrain or None
    state.window_notes[as_of] |= {"alert": step.alert, "retrain": retrain, "incident_since": since}


def _without_expired_ack(incident: Incident | None, as_of: datetime) -> Incident | None:
    ack = incident and incident.acknowledgement
    if incident and ack and not ack.covers(as_of, datetime.now(UTC)):
        return replace(incident, acknowledgement=None)
    return incident


def _is_superseded(state: MonitorState, as_of: datetime, status: Outcome, alerting: bool) -> bool:
    """Whether later windows have been checked, so that this one must not change the incident.

    Windows that end in the future are mistakes, and do not count.
    """
    now = datetime.now(UTC)
    later = [outcomes for end, outcomes in state.outcomes.items() if as_of < end <= now]
    if any(outcomes & _TESTED for outcomes in later):
        return True
    incident, repeated = state.incident, status in state.outcomes.get(as_of, ())
    if not incident:
        return bool(later and repeated)
    if repeated and not incident.is_open and state.acceptance and as_of <= state.acceptance.after:
        return True
    goes_on = as_of < incident.last_alert_at or any(incident.status in each for each in later)
    return bool(later and (repeated or (goes_on and not alerting)))


def _is_fixed(state: MonitorState, as_of: datetime, result: Result) -> bool:
    """Whether a window without a verdict ends an incident that had only failed checks.

    A closed day counts only as a rerun of a failed one, since it may not reach the step that
    failed.
    """
    incident = state.incident
    if not (result.is_excused and incident and incident.status == "check_failed"):
        return False
    earlier = (found for end, found in state.outcomes.items() if end > (incident.since or end))
    return as_of in state.outcomes and all(found == {"check_failed"} for found in earlier)


def _is_unreported(state: MonitorState, as_of: datetime, status: Outcome) -> bool:
    ongoing = state.incident and state.incident.status == status
    return not ongoing and status not in state.outcomes.get(as_of, ())


def _new_notices(state: MonitorState, result: Result) -> dict[str, str]:
    """Return the notices that have not been sent yet, and record them as sent.

    A notice about labels can be sent again after a tested window without it. One about a failed
    rule can be sent again after a window in which the rule passed.
    """
    reported = state.notices or []
    kept = [key for key in reported if result.pvalue is None or key not in (NO_VERDICT, OVERDUE)]
    keys = list(dict.fromkeys([*kept, *result.notices]))
    rules = [key for key in keys if key.startswith(FAILED_RULE)]
    others = [key for key in keys if key not in rules][-_MOST_NOTICES:]
    if result.status in _TESTED or any(each.suite == "user" for each in result.validation):
        rules = [key for key in rules if key in result.notices]
    state.notices = others + rules
    return {key: sentence for key, sentence in result.notices.items() if key not in reported}


def _new_schema_changes(state: MonitorState, as_of: datetime, result: Result) -> list[str]:
    """Return the schema changes that have not been reported yet.

    A change is reported again only after a tested window without it.
    """
    tested = (end for end, outcomes in state.outcomes.items() if end < as_of and outcomes & _TESTED)
    since = max(tested, default=None)
    recent = (each for end, each in state.schema_changes.items() if not since or end >= since)
    reported = set().union(*recent)
    return [change for change in result.schema_changes if change not in reported]
