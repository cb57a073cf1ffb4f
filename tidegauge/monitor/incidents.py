"""The incident state machine: which alert a result causes, and whether to retrain. No I/O."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from tidegauge.config.monitor import Monitor
from tidegauge.config.operations import Retrain
from tidegauge.monitor.incident import Incident
from tidegauge.monitor.losses import Loss, follow_loss, is_undecided
from tidegauge.monitor.novelty import (
    broken_columns,
    has_absorbed,
    has_new_cause,
    has_risen,
    is_absorbing,
    is_new_fault,
    is_repeat,
    is_worse,
    lasting_faults,
    shifted_columns,
)
from tidegauge.results import Outcome, Result, rank_of, severity_of
from tidegauge.windows import Window

AlertKind = Literal["opened", "changed", "worse", "reminder", "recovered", "notice"]


@dataclass(frozen=True)
class Step:
    """The incident after a window, the alert to send for it, and whether to retrain now."""

    incident: Incident | None
    alert: AlertKind | None = None
    retrain: bool = False


def advance(incident: Incident | None, result: Result, monitor: Monitor) -> Step:
    """Update the incident with the next window's result. Repeating a result changes nothing."""
    assert result.current.start
    if incident and _is_fixed_before_history(incident, result):
        return Step(None, "recovered")
    step = (_advance_model if result.model else _advance)(incident, result, monitor)
    step = _with_start(incident, step, result.current.start)
    if not (incident and incident.accepted):
        return step
    if result.pvalue is None or is_new_fault(incident, result.findings[:1]):
        return replace(step, incident=replace(step.incident or incident, accepted=True))
    after = step.incident or incident.closed()
    return Step(replace(after, accepted=False, retrained=True), step.alert, retrain=True)


def _is_fixed_before_history(incident: Incident, result: Result) -> bool:
    """Whether valid rows end an incident of failures, before there is history to test them."""
    is_untested = incident.status in ("check_failed", "invalid_data")
    has_drifted = incident.drifting_since or incident.accepted
    is_valid = result.awaits_history and result.current.rows_seen
    return bool(is_untested and is_valid and not has_drifted)


def _advance_model(incident: Incident | None, result: Result, monitor: Monitor) -> Step:
    """Like ``_advance``, but also alert when the model's loss starts or ends during drift."""
    end = result.current.end
    assert end
    step, before = _advance(incident, result, monitor), incident.loss if incident else Loss()
    is_quiet = not result.alerting
    if result.is_excused or (before.is_open and is_quiet and is_undecided(before, result, monitor)):
        return Step(incident)
    blank = Incident(status="no_drift", last_alert_at=end, alert_open=False, had_quiet_window=True)
    after, alert = step.incident or blank, step.alert
    is_fault = bool(after.faults) or result.status == "invalid_data"
    loss = follow_loss(before, result, monitor, is_fault=is_fault)
    if not step.incident and loss == Loss():
        return step
    if not (is_quiet or alert) and loss.is_open != before.is_open:
        alert = "changed" if before.is_open else "worse" if after.alert_open else "opened"
        after = _alerted(after, end, monitor)
    since = min(filter(None, [after.drifting_since, loss.since]), default=None)
    after = replace(after, loss=loss, drifting_since=since, retrained=loss.retrained)
    return Step(after, alert, retrain=loss.retrained and not before.retrained)


def _advance(incident: Incident | None, result: Result, monitor: Monitor) -> Step:
    start, end = result.current.start, result.current.end
    assert start is not None
    assert end is not None
    if result.is_excused:
        return Step(incident)
    if not result.alerting:
        return _advance_quiet(incident, result)
    if result.status == "invalid_data":
        return _advance_invalid(incident, result, end, monitor)
    if result.status != "drift":
        return _advance_unchecked(incident, result.status, end, monitor)

    if incident and incident.had_quiet_window and not is_repeat(incident, result):
        incident = None
    kind = _due_alert(incident, "drift", end, monitor)
    incident = incident or Incident(status="drift", last_alert_at=end)
    material = result.severity != "negligible"
    alerted = incident.severity if incident.alert_open else None
    severity = max(filter(None, [alerted, result.severity]), key=rank_of, default=None)
    if (
        not kind
        and material
        and (is_worse(incident, result) or has_risen(incident, severity, monitor))
    ):
        kind = "worse" if incident.alert_open else "opened"
    if kind:
        incident = replace(
            _alerted(incident, end, monitor),
            columns=incident.columns.union(shifted_columns(result)),
            effect=max(incident.effect, result.effect or 0),
        )
    faults = lasting_faults(incident, result)
    incident = replace(
        incident, status="drift", severity=severity, had_quiet_window=False, faults=faults
    )
    if not material:
        return Step(replace(incident, drifted_windows=()), kind)
    if faults or {finding.kind for finding in result.findings} == {"extra_rows"}:
        # Do not retrain: the model would learn the fault, and more rows alone are no reason to.
        since = incident.drifting_since or start
        return Step(replace(incident, drifting_since=since, drifted_windows=()), kind)

    needed = monitor.retrain.after if monitor.retrain else Retrain.model_fields["after"].default
    drifted_windows = tuple(sorted({*incident.drifted_windows, end}))[-needed:]
    retrain = len(drifted_windows) == needed and not incident.retrained
    incident = replace(
        incident,
        drifting_since=incident.drifting_since or start,
        drifted_windows=drifted_windows,
        retrained=incident.retrained or retrain,
    )
    return Step(incident, kind, retrain)


def advance_failed(incident: Incident | None, window: Window, monitor: Monitor) -> Step:
    """Update the incident with a window whose check failed."""
    step = _advance_unchecked(incident, "check_failed", window.end, monitor)
    return _with_start(incident, step, window.start)


def advance_fixed(incident: Incident) -> Step:
    """End an incident that had only failed checks, after a window that ran but has no verdict."""
    return Step(replace(incident.closed(), had_quiet_window=True), "recovered")


def _with_start(before: Incident | None, step: Step, start: datetime) -> Step:
    """Set the start of an incident that opens. Clear the severity of one that has ended."""
    if not (after := step.incident) or after is before:
        return step
    if not after.is_open:
        return replace(step, incident=replace(after, severity=None))
    since = min(before.since, start) if before and before.is_open and before.since else start
    return replace(step, incident=replace(after, since=since))


def _advance_unchecked(
    incident: Incident | None, status: Outcome, end: datetime, monitor: Monitor
) -> Step:
    """Update the incident with an untested window, which neither extends nor ends drift."""
    is_closed = incident is not None and not incident.is_open
    kind = "opened" if is_closed else _due_alert(incident, status, end, monitor)
    # A closed incident is reused, or the same drift would retrain a second time.
    incident = incident or Incident(status=status, last_alert_at=end)
    alerted = replace(_alerted(incident, end, monitor), status=status)
    return Step(alerted if kind else incident, kind)


def _advance_invalid(
    incident: Incident | None, result: Result, end: datetime, monitor: Monitor
) -> Step:
    """Update the incident with invalid data. A new problem in another column alerts again."""
    step = _advance_unchecked(incident, "invalid_data", end, monitor)
    broken, shifted = frozenset(broken_columns(result)), frozenset(shifted_columns(result))
    if incident and incident.status == "invalid_data" and incident.broken_columns is not None:
        effect = result.findings[0].effect if result.findings else 0
        material = effect >= monitor.min_effect and severity_of(effect) != "negligible"
        new_finding = material and has_new_cause(incident.shifted_columns, result)
        if new_finding or broken - incident.broken_columns:
            step = Step(_alerted(incident, end, monitor), "worse")
        if not step.alert:
            return step
        broken, shifted = broken | incident.broken_columns, shifted | incident.shifted_columns
    assert step.incident
    return Step(replace(step.incident, broken_columns=broken, shifted_columns=shifted), step.alert)


def _advance_quiet(incident: Incident | None, result: Result) -> Step:
    """Update the incident with a window that needs no alert, which closes it."""
    if incident is None:
        return Step(None)
    closed = replace(
        incident.closed(), drifted_windows=(), had_quiet_window=True, faults=frozenset()
    )
    kept = closed if is_absorbing(incident, result) else None
    # If the change became the baseline, the data is not back to normal, so send no recovery.
    settled = result.history and not incident.columns.isdisjoint(result.history.settled)
    outlasted = incident.status == "drift" and has_absorbed(incident, result)
    return Step(kept, "recovered" if incident.alert_open and not (settled or outlasted) else None)


def _due_alert(
    incident: Incident | None, status: Outcome, end: datetime, monitor: Monitor
) -> AlertKind | None:
    if incident is None:
        return "opened"
    if incident.status not in (status, "no_drift"):
        return "changed"
    if incident.acknowledgement:
        return None
    if incident.alert_open and incident.channels < len(monitor.alerts):
        return "reminder" if incident.channels else "opened"
    if end > incident.last_alert_at and end - incident.last_alert_at >= monitor.cooldown:
        return "reminder" if incident.alert_open else "opened"
    return None


def _alerted(incident: Incident, end: datetime, monitor: Monitor) -> Incident:
    channels = len(monitor.alerts)
    return replace(
        incident, last_alert_at=end, alert_open=True, channels=channels, acknowledgement=None
    )
