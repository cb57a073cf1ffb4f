"""The text of each kind of alert."""

import re
from datetime import datetime
from typing import Any
from uuid import NAMESPACE_URL, uuid4, uuid5
from zoneinfo import ZoneInfo

from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.monitor.alerts.alert import LEADS, Alert
from tidegauge.monitor.alerts.commands import incident_commands, rerun_command
from tidegauge.monitor.alerts.text import bullets, defuse
from tidegauge.monitor.incidents import AlertKind
from tidegauge.monitor.links import check_url, monitor_url
from tidegauge.monitor.novelty import broken_columns, shifted_columns
from tidegauge.performance.summary import OVERDUE
from tidegauge.results import Result
from tidegauge.tracking import RunLink

_TOPICS = {
    "promotion": "a new version of the model",
    "is judged": "how the new version performs",
    OVERDUE: "labels are missing",
    "no history": "too little history",
    "failed rule": "a validation rule failed",
}
_NO_LINK = "MLflow did not answer. The result is kept, and a later run will log it."


def result_alert(
    check: Check,
    result: Result,
    kind: AlertKind,
    link: RunLink | None,
    remark: str,
    *,
    since: datetime | None = None,
) -> Alert:
    """Build the alert for a result. ``since`` is when its incident began."""
    lines = _causes(result) if result.alerting else _summary(result)
    columns = list(dict.fromkeys(broken_columns(result) + shifted_columns(result)))
    is_open = kind not in ("recovered", "notice")
    return _alert(
        check,
        "recovered" if kind == "recovered" else LEADS.get(kind, "") + result.verdict.lower(),
        [
            *lines,
            *_notice_lines(result, lines),
            _incident_start(check, since),
            remark,
            _no_link_note(check, link),
        ],
        (result.current.digest, result.pvalue, result.effect, columns, result.schema_changes),
        link,
        kind=kind,
        commands=incident_commands(check, result) if is_open else {},
        incident_since=since,
        pvalues={name: detector.pvalue for name, detector in result.detectors.items()},
        columns=columns,
        causes=result.causes,
        notices=list(result.notices.values()),
        performance=result.performance,
        **result.model_dump(include={"status", "pvalue", "effect", "severity", "schema_changes"}),
    )


def notice_alert(check: Check, result: Result, link: RunLink | None) -> Alert:
    """Build the alert for schema changes and notices, in a window that needs no other alert."""
    changes, notices = result.schema_changes, list(result.notices.values())
    lines = [*_notice_lines(result, []), _no_link_note(check, link)]
    topics = (
        title for word, title in _TOPICS.items() if any(word in key for key in result.notices)
    )
    headline = "the schema changed" if changes else next(topics, "no verdict on the model")
    fields = {"kind": "notice", "status": "notice", "schema_changes": changes, "notices": notices}
    return _alert(check, headline, lines, (*changes, *result.notices), link, **fields)


def failure_alert(
    check: Check,
    reason: str,
    kind: AlertKind,
    *,
    decided: bool = False,
    since: datetime | None = None,
) -> Alert:
    """The alert for a check that raised an error or was killed, perhaps after its verdict."""
    failed = "checked, but a step failed" if decided else LEADS.get(kind, "") + "the check failed"
    commands = rerun_command(check) | ({} if kind == "notice" else incident_commands(check, None))
    lines = [defuse(" ".join(dict.fromkeys(reason.splitlines()))), _incident_start(check, since)]
    fields = {"kind": kind, "status": "check_failed", "causes": [reason], "incident_since": since}
    return _alert(check, failed, lines, (), None, commands=commands, **fields)


def monitor_alert(monitor: str, headline: str, body: str, **fields: Any) -> Alert:
    """Build an alert that is not about a particular window."""
    alert = Alert(id=uuid4(), monitor=monitor, title=f"{monitor}: {headline}", text="", **fields)
    return alert.saying([body])


def notice_about(monitor: Monitor, headline: str, body: str, **fields: Any) -> Alert:
    """Build a notice about the monitor itself, such as a rename."""
    fields |= {"kind": "notice", "status": "notice", "url": monitor_url(monitor)}
    return monitor_alert(monitor.name, headline, body, notices=[body], **fields)


def watchdog_alert(monitor: Monitor, headline: str, body: str) -> Alert:
    """Build the alert that Prefect sends when a check cannot, as when its worker has died."""
    url = monitor_url(monitor)
    return monitor_alert(
        monitor.name, headline, body, kind="notice", status="check_failed", url=url
    )


def trial_alert(monitor: str) -> Alert:
    """Build the alert that ``tidegauge test-alert`` sends."""
    body = "This channel works. Nothing is wrong."
    return monitor_alert(monitor, "test alert", body, kind="test", status="test")


def _causes(result: Result) -> list[str]:
    """List the causes, then the evidence. The summary is left out, since it repeats the title."""
    model = result.model
    if not result.causes or (model and model.state == "worse" and result.status == "drift"):
        return _summary(result)
    lines = bullets(result.causes)
    if result.pvalue is not None:
        is_broken = any(each.broken_pipeline for each in result.findings[:1])
        opening = "This looks like a broken pipeline" if is_broken else "Evidence"
        lines.append(f"{opening}: p = {result.pvalue:.2g}, effect {result.effect or 0:.2g}.")
        lines += [defuse(model.sentence)] if model else []
    return lines


def _summary(result: Result) -> list[str]:
    """List the summary, with the model's part on its own line, then the causes that it omits."""
    summary = re.sub(r", and \d+ more(?=\.( |$))", "", result.summary)
    parts = summary.partition(result.model.sentence) if result.model else [summary]
    unsaid = [cause for cause in result.causes if cause not in summary]
    return [*filter(None, map(defuse, parts)), *bullets(unsaid)]


def _notice_lines(result: Result, said: list[str]) -> list[str]:
    """List the schema changes and notices, except those that are already in ``said``."""
    notices = [each for each in result.notices.values() if defuse(each) not in said]
    return bullets(result.schema_changes, "changes of schema") + bullets(notices, "notices")


def _incident_start(check: Check, since: datetime | None) -> str:
    if not since or since >= check.window.start:
        return ""
    local = since.astimezone(ZoneInfo(check.monitor.windows.timezone))
    return f"The incident began on {local:%Y-%m-%d at %H:%M}".removesuffix(" at 00:00") + "."


def _no_link_note(check: Check, link: RunLink | None) -> str:
    return "" if link or check_url(check) else _NO_LINK


def _alert(
    check: Check, headline: str, lines: list[str], facts: tuple, link: RunLink | None, **fields: Any
) -> Alert:
    alert = Alert(
        id=uuid5(NAMESPACE_URL, f"{check.id} {fields['status']} {facts}"),
        monitor=check.monitor.name,
        title=f"{check.title}: {headline}",
        text="",
        url=check_url(check),
        check_id=check.id,
        window_start=check.window.start,
        window_end=check.as_of,
        mlflow_run_id=link.run_id if link else None,
        mlflow_run_url=link.url if link else None,
        **fields,
    )
    return alert.saying(lines)
