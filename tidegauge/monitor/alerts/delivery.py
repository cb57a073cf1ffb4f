"""Getting every alert that is due to every channel, once."""

import hashlib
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
from tidegauge.monitor.alerts.channels import Rejected
from tidegauge.monitor.alerts.message import Alert

PAUSES = (1, 3)


@dataclass(frozen=True, kw_only=True)
class Route:
    """A way to reach someone. ``name`` may be shown; ``address`` may not."""

    name: str
    address: str
    send: Callable[[Alert], None]

    @property
    def key(self) -> str:
        """Follows the address, so that a channel that is mended gets what it missed."""
        return hashlib.sha256(self.address.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Delivery:
    """The alerts that every channel now has, and why any channel has not."""

    sent: list[Alert]
    failures: list[str]


def deliver(monitor: Monitor, routes: Sequence[Route]) -> Delivery:
    """Empty the outbox, each channel at its own pace and in order. What fails stays in it."""
    routes = list({route.key: route for route in routes}.values())
    with store.lock(f"outbox {monitor.name}"), ThreadPoolExecutor(len(routes) or 1) as pool:
        jobs = [pool.submit(copy_context().run, _catch_up, monitor.name, each) for each in routes]
        failures = [failure for job in jobs for failure in job.result()]
        return Delivery(store.remove_sent(monitor.name, {route.key for route in routes}), failures)


def attempt(route: Route, alert: Alert) -> TidegaugeError | None:
    """Send, trying again if that may help. Gives the error if it did not arrive."""
    for pause in (*PAUSES, 0):
        try:
            with urls_unlogged():
                route.send(alert)
            return None
        except TransientError as error:
            failure = error
            time.sleep(pause)
        except TidegaugeError as error:
            return error
        except Exception as error:  # Its message may quote the URL.
            return TidegaugeError(type(error).__name__)
    return failure


def _catch_up(monitor_name: str, route: Route) -> list[str]:
    """A rejected alert holds up no other, and is given up once the channel takes a later one."""
    failures: list[str] = []
    due: dict[UUID, str] = {}
    outbox = store.pending_alerts(monitor_name)
    for alert in [pending.alert for pending in outbox if route.key not in pending.reached]:
        if error := attempt(route, alert):
            due[alert.id] = f'"{alert.title}": {error}'
            if isinstance(error, Rejected):
                continue
            break
        failures += [f"{route.name} will not get {why}" for why in due.values()]
        store.mark_sent(monitor_name, route.key, alert.id, lost=due)
        due.clear()
    if due:
        failures.append(
            f"{route.name} did not get its alert, which the next run sends again: {error}"
        )
    return failures
