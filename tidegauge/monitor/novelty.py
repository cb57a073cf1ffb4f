"""Whether a result repeats an incident, adds a new cause, or makes it worse. No I/O."""

from tidegauge.config.monitor import Monitor
from tidegauge.monitor.incident import Incident
from tidegauge.results import Finding, Result, Severity, rank_of


def broken_columns(result: Result) -> list[str]:
    """The columns of the failed rules that make the data invalid."""
    failed = (each for each in result.validation if each.critical and not each.passed)
    return [each.column for each in failed if each.column is not None]


def shifted_columns(result: Result) -> list[str]:
    """The columns of the findings, strongest first."""
    return [column for finding in result.findings for column in finding.columns]


def is_absorbing(incident: Incident, result: Result) -> bool:
    """Whether the reference holds rows from both before and after the drift began."""
    start, since, end = result.reference.start, incident.drifting_since, result.reference.end
    return bool(start and since and end and start < since < end)


def has_absorbed(incident: Incident, result: Result) -> bool:
    """Whether the whole reference lies between the start of the drift and the current window."""
    start, since, end = result.reference.start, incident.drifting_since, result.reference.end
    now = result.current.start
    return bool(start and since and end and now and since <= start and end <= now)


def is_repeat(incident: Incident, result: Result) -> bool:
    """Whether the result is the same drift again, while the reference is absorbing it."""
    new = has_new_cause(incident.columns, result) or is_new_fault(incident, result.findings[:1])
    return is_absorbing(incident, result) and not new


def is_new_fault(incident: Incident, findings: list[Finding]) -> bool:
    """Whether any of them is a broken pipeline that began after the last alert."""
    return any(
        each.since >= incident.last_alert_at and (each.columns[0], each.kind) not in incident.faults
        for each in findings
        if each.broken_pipeline and each.since
    )


def lasting_faults(incident: Incident, result: Result) -> frozenset[tuple[str, str]]:
    """Return the result's pipeline faults, and earlier ones whose columns still drift.

    A joint finding could be due to any earlier fault, so it keeps them all.
    """
    drifting, joint = shifted_columns(result), any(f.kind == "joint" for f in result.findings)
    lasting = (fault for fault in incident.faults if joint or fault[0] in drifting)
    return frozenset(lasting).union(
        (f.columns[0], f.kind) for f in result.findings if f.broken_pipeline
    )


def has_new_cause(known: frozenset[str], result: Result) -> bool:
    return bool(result.findings) and known.isdisjoint(result.findings[0].columns)


def is_worse(incident: Incident, result: Result) -> bool:
    """Whether the effect has doubled or has a new cause.

    Either alerts at once, so that the cooldown of a small alert cannot hide a large problem.
    """
    effect = result.effect or 0
    new = has_new_cause(incident.columns, result) or is_new_fault(incident, result.findings)
    return effect > 2 * incident.effect or new


def has_risen(incident: Incident, severity: Severity | None, monitor: Monitor) -> bool:
    """Whether the severity rose past a channel's threshold, or rose while acknowledged."""
    if not (severity and incident.severity):
        return False
    passed = range(rank_of(incident.severity) + 1, rank_of(severity) + 1)
    is_routed = any(rank_of(channel.min_severity) in passed for channel in monitor.alerts)
    return is_routed or bool(passed and incident.acknowledgement)
