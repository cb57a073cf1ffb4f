"""Getting every alert that is due to every channel that takes it, once."""

import time
from collections.abc import Sequence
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
    """The alerts that some channel took and none is still owed, and why any channel is."""

    sent: list[Alert]
    failures: list[str]


def deliver(monitor: Monitor, routes: Sequence[Route]) -> Delivery:
    """Empty the outbox, each channel at its own pace and in order. What fails stays in it."""
    name, routes = monitor.name, merged(routes)
    keys, channels = {route.key for route in routes}, {r.key for r in routes if r.channels}
    with store.lock(f"outbox {name}"), ThreadPoolExecutor(len(routes) or 1) as pool:
        backlog = store.read_backlog(name, channels)
        jobs = [pool.submit(copy_context().run, _catch_up, name, r, backlog) for r in routes]
        failures = [failure for job in jobs for failure in job.result()]
        done = store.remove_sent(name, keys)
    return Delivery([p.alert for p in done if not channels or channels - p.skipped], failures)


def resolve_pages(monitor: Monitor) -> list[str]:
    """Bring the pagers alone up to date, as when an incident is accepted. Gives any failures."""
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
    """Send an alert that is in no outbox, if the route takes it. Gives any error."""
    return _send(route, alert) if route.takes(alert.status, alert.severity) else None


def _send(route: Route, alert: Alert) -> TidegaugeError | None:
    """Send the alert, or else its short form if that may help. Gives the error if neither came."""
    error = _try(route, alert, PAUSES)
    if isinstance(error, Rejected | Unexplained):
        return _try(route, alert.shortened(), PAUSES if isinstance(error, Rejected) else ())
    return error


def _try(route: Route, alert: Alert, pauses: Sequence[float]) -> TidegaugeError | None:
    """Send, and again after each pause if that may help."""
    try:
        with urls_unlogged():
            route.send(alert)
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
    return _try(route, alert, pauses[1:])


def _catch_up(name: str, route: Route, backlog: store.Backlog) -> list[str]:
    """A rejected alert holds up no other, and is given up once the channel takes a later one."""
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
    # A pager that never took this drift was paged for an untested window, and one is now tested.
    is_mended = route.pages and backlog.drift and not route.takes("drift", backlog.drift)
    if told and (is_mended or not backlog.is_open):
        failures += _still_open(route, _close(name, route))
    return failures


def _after_losses(alert: Alert, count: int) -> Alert:
    """The alert, with a word on the rejected ones that are given up if it arrives."""
    earlier = f"{count} earlier alerts" if count > 1 else "an earlier alert"
    line = f"This channel rejected {earlier}. The monitor's status page shows what happened."
    return alert.saying([*alert.lines, line]) if count else alert


def _close(name: str, route: Route) -> TidegaugeError | None:
    """End an incident that had no recovery. Only a pager hears of it, as the data is not back."""
    closing = monitor_alert(name, "closed", "", kind="recovered", status="no_drift")
    if route.pages and (error := _try(route, closing, PAUSES)):
        return error
    store.mark_untold(name, route.key)
    return None


def _still_open(route: Route, error: TidegaugeError | None) -> list[str]:
    return [f"{route.name} did not resolve its PagerDuty incident: {error}"] if error else []
