"""Getting every alert that is due to every channel, once."""

import hashlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass

from filelock import FileLock

from tidegauge.alerts.ledger import Unsent, editing_ledger, folder_of, read_ledger
from tidegauge.alerts.message import Alert
from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import urls_unlogged
from tidegauge.errors import TidegaugeError, TransientError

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
    with FileLock(folder_of(monitor) / "outbox.lock"):
        outbox = read_ledger(monitor).outbox
        if not outbox:
            return Delivery([], [])
        routes = list({route.key: route for route in routes}.values())
        with ThreadPoolExecutor(len(routes)) as pool:
            jobs = [pool.submit(copy_context().run, _catch_up, monitor, r, outbox) for r in routes]
        failures = [failure for job in jobs if (failure := job.result())]
        keys = {route.key for route in routes}
        with editing_ledger(monitor) as ledger:
            sent = [unsent.alert for unsent in ledger.outbox if keys <= unsent.reached]
            ledger.outbox = [unsent for unsent in ledger.outbox if not keys <= unsent.reached]
    return Delivery(sent, failures)


def attempt(route: Route, alert: Alert) -> str | None:
    """Send, trying again if that may help. Gives the reason if it did not arrive."""
    for pause in (*PAUSES, 0):
        try:
            with urls_unlogged():
                route.send(alert)
        except TransientError as error:
            reason = str(error)
            time.sleep(pause)
        except TidegaugeError as error:
            return str(error)
        except Exception as error:  # Its message may quote the URL.
            return type(error).__name__
        else:
            return None
    return reason


def _catch_up(monitor: Monitor, route: Route, outbox: list[Unsent]) -> str | None:
    for alert in [unsent.alert for unsent in outbox if route.key not in unsent.reached]:
        if reason := attempt(route, alert):
            return f"{route.name} did not get its alert, which the next run sends again: {reason}"
        with editing_ledger(monitor) as ledger:
            for unsent in ledger.outbox:
                if unsent.alert.id == alert.id:
                    unsent.reached.add(route.key)
    return None
