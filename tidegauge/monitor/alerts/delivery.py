"""Sending each alert in the outbox, once, to every channel that accepts it."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from uuid import UUID

from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import urls_unlogged
from tidegauge.errors import TidegaugeError, TransientError
from tidegauge.monitor import store
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.alerts.message import monitor_alert
from tidegauge.monitor.alerts.refusals import Busy, Rejected, Unexplained
from tidegauge.monitor.alerts.routing import Route, merged, routes_of, takes
from tidegauge.results import Result

PAUSES = (1, 3)
LONGEST_PAUSE = 30  # A channel that asks for more waits for the next run.


@dataclass(frozen=True)
class Delivery:
    """The alerts that are now fully delivered, and the reason for each delivery that failed."""

    sent: list[Alert]
    failures: list[str]


def deliver(monitor: Monitor, routes: Sequence[Route]) -> Delivery:
    """Send the outbox in order, with a thread for each channel. Alerts that fail stay in it."""
    name, routes = monitor.name, merged(routes)
    keys, channels = {route.key for route in routes}, {r.key for r in routes if r.channels}
    with store.lock(f"outbox {name}"), ThreadPoolExecutor(len(routes) or 1) as pool:
        backlog = store.read_backlog(name, channels)
        jobs = [pool.submit(copy_context().run, _catch_up, name, r, backlog) for r in routes]
        failures = [failure for job in jobs for failure in job.result()]
        done = store.remove_sent(name, keys)
    return Delivery([p.alert for p in done if not channels or channels - p.skipped], failures)


def resolve_pages(monitor: Monitor) -> list[str]:
    """Update only the pagers, for example when an incident is accepted. Return any failures."""
    name, routes = monitor.name, merged(routes_of(monitor, send_to_block=lambda *_: None))
    if not (pagers := [route for route in routes if route.pages]):
        return []
    with store.lock(f"outbox {name}"):
        backlog = store.read_backlog(name, {route.key for route in routes})
        return [failure for route in pagers for failure in _catch_up(name, route, backlog)]


def why_silent(monitor: Monitor, result: Result) -> str:
    """Why no channel was told of a result that calls for an alert."""
    if not monitor.alerts:
        return "the config has no alerts"
    if not any(takes(each, result.status, result.severity) for each in monitor.alerts):
        return f"no channel takes {result.verdict.lower()}; see min_severity and statuses"
    if (status := store.read_status(monitor.name)) and status.acknowledged:
        return "the incident has been acknowledged"
    return "this repeats an earlier result, and the cooldown has not passed"


def attempt(route: Route, alert: Alert) -> TidegaugeError | None:
    """Send an alert that is not in the outbox, if the route accepts it. Return any error."""
    return _send(route, alert) if route.takes(alert.status, alert.severity) else None


def send_with_retries(
    send: Callable[[], object], pauses: Sequence[float] | None = None
) -> TidegaugeError | None:
    """Call ``send``, and again after each pause if its error is transient. Return any error."""
    pauses = PAUSES if pauses is None else pauses
    try:
        with urls_unlogged():
            send()
        return None
    except TransientError as error:
        asked = error.seconds if isinstance(error, Busy) else 0
        if not pauses or asked > LONGEST_PAUSE:
            return error
        time.sleep(max(pauses[0], asked))
    except TidegaugeError as error:
        return error
    except Exception as error:  # Its message may quote the URL, and its cause may be this alert.
        return Rejected(type(error).__name__)
    return send_with_retries(send, pauses[1:])


def _send(route: Route, alert: Alert) -> TidegaugeError | None:
    """Send the alert, or its short form if it is refused. Return the error if both fail."""
    error = send_with_retries(lambda: route.send(alert))
    if isinstance(error, Rejected | Unexplained):
        pauses = PAUSES if isinstance(error, Rejected) else ()
        return send_with_retries(lambda: route.send(alert.shortened()), pauses)
    return error


def _catch_up(name: str, route: Route, backlog: store.Backlog) -> list[str]:
    """Send one channel the alerts that it lacks, and return any failures.

    A rejected alert does not block later ones. It is dropped once the channel accepts one of them.
    """
    failures: list[str] = []
    due: dict[UUID, TidegaugeError] = {}
    titles = {pending.alert.id: pending.alert.title for pending in backlog.outbox}
    told = route.key in backlog.told
    for alert in [pending.alert for pending in backlog.outbox if route.key not in pending.reached]:
        if told and alert.starts_incident:
            unresolved = _close(name, route)
            failures += _still_open(route, unresolved)
            if unresolved and not isinstance(unresolved, Rejected):
                return failures
            told = False
        version = route.version_of(alert, told=told)
        if version and version.is_step:
            told = bool(route.channels) and version.kind != "recovered"
        if error := version and _send(route, _after_losses(version, len(due))):
            due[alert.id] = error
            if isinstance(error, Rejected):
                continue
            break
        if not version or version.status != alert.status:
            store.mark_skipped(name, route.key, alert.id)
            continue
        failures += [f'{route.name} will not get "{titles[k]}": {why}' for k, why in due.items()]
        store.mark_sent(name, route.key, alert.id, lost=due, told=told)
        due.clear()
    if due:
        why = list(due.values())[-1]
        return [
            *failures,
            f"{route.name} did not get its alert, which the next run sends again: {why}",
        ]
    # If a pager ignores this drift, its page was for a window without a verdict, which has passed.
    is_mended = route.pages and backlog.drift and not route.takes("drift", backlog.drift)
    if told and (is_mended or not backlog.is_open):
        failures += _still_open(route, _close(name, route))
    return failures


def _after_losses(alert: Alert, count: int) -> Alert:
    """The alert, with a line that says how many earlier ones the channel rejected."""
    earlier = f"{count} earlier alerts" if count > 1 else "an earlier alert"
    line = f"This channel rejected {earlier}. The monitor's status page shows what happened."
    return alert.saying([*alert.lines, line]) if count else alert


def _close(name: str, route: Route) -> TidegaugeError | None:
    """Close an incident that ended without a recovery. Only a pager is told, to resolve it."""
    closing = monitor_alert(name, "closed", "", kind="recovered", status="no_drift")
    if route.pages and (error := send_with_retries(lambda: route.send(closing))):
        return error
    store.mark_untold(name, route.key)
    return None


def _still_open(route: Route, error: TidegaugeError | None) -> list[str]:
    return [f"{route.name} did not resolve its PagerDuty incident: {error}"] if error else []
