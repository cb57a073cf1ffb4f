"""An alert as an event of PagerDuty's Events API v2."""

from typing import Any

from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.alerts.text import clip

_LONGEST_SUMMARY = 1024
_LONGEST_KEY = 255
_SEVERITIES = {"negligible": "info", "minor": "warning", "moderate": "error"}


def dedup_key(alert: Alert) -> str:
    """Return one key for all steps of a monitor's incidents, and separate keys for notices.

    A recovery then resolves only the incident. PagerDuty reuses a key once it is resolved.
    """
    key = f"tidegauge/{alert.monitor}"
    if alert.is_step:
        return key
    return f"{key}/{'check_failed' if alert.status == 'check_failed' else alert.id}"


def event(alert: Alert, fields: dict[str, Any]) -> dict[str, Any]:
    """Build a trigger event, or a resolve for a recovery. ``fields`` come from the channel."""
    if alert.kind == "recovered":
        return resolution(alert, fields)
    first, *rest = alert.lines or [""]
    summary = ". ".join(filter(None, [alert.title, first.removeprefix("- ")]))
    own = fields.get("payload", {})
    details = ({"Details": "\n".join(rest)} if rest else {}) | alert.commands
    is_news = alert.status in ("notice", "test")
    payload = {
        "summary": clip(summary, _LONGEST_SUMMARY),
        "source": alert.monitor,
        "severity": "info" if is_news else _SEVERITIES.get(alert.severity or "", "critical"),
        "class": alert.status,
        **own,
        "custom_details": details | own.get("custom_details", {}),
    }
    links = [{"href": url, "text": label} for label, url in alert.links.items()]
    return resolution(alert, fields) | {
        "event_action": "trigger",
        "payload": payload,
        "client": "tidegauge",
        "links": links + fields.get("links", []),
    }


def resolution(alert: Alert, fields: dict[str, Any]) -> dict[str, Any]:
    """The event that resolves this alert's page."""
    key = (alert.is_step and fields.get("dedup_key")) or dedup_key(alert)
    return {
        "routing_key": fields["routing_key"],
        "dedup_key": clip(key, _LONGEST_KEY),
        "event_action": "resolve",
    }
