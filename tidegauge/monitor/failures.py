"""Reporting a check that raised an error or was killed: first as an alert, then to MLflow."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import TidegaugeError, explaining_the_disk
from tidegauge.monitor import upload_queue
from tidegauge.monitor.alerts.delivery import attempt, deliver
from tidegauge.monitor.alerts.message import failure_alert
from tidegauge.monitor.alerts.routing import Route, events_route, routes_of
from tidegauge.monitor.host import Host
from tidegauge.monitor.recording import record_backfill, record_failure
from tidegauge.monitor.renaming import follow_rename

_LOG = logging.getLogger("tidegauge")


def reason_of(error: BaseException) -> str:
    return str(error) if isinstance(error, TidegaugeError) else f"{type(error).__name__}: {error}"


@contextmanager
def noting_errors(
    monitor: Monitor, notes: list[str], *, unless: tuple[type[Exception], ...] = ()
) -> Iterator[None]:
    """Add the reason for any error to ``notes``, without secrets, and continue."""
    try:
        yield
    except unless:
        raise
    except Exception as error:
        notes.append(monitor.secrets.hide(reason_of(error)))


@contextmanager
def reporting(check: Check, host: Host, *, backfill: bool = False) -> Iterator[None]:
    """Report any error that has not been reported yet, and raise it without secrets."""
    try:
        with check.monitor.secrets.hidden(), explaining_the_disk():
            yield
    except Exception as error:
        if not getattr(error, "is_reported", False):
            report_failure(check, reason_of(error), host, backfill=backfill)
        error.is_reported = True  # type: ignore[attr-defined]
        raise


def routes_without_prefect(monitor: Monitor) -> list[Route]:
    """The routes to use when Prefect did not start. Alerts that need it stay in the outbox."""

    def refuse(*_: object) -> None:
        raise TidegaugeError("Prefect is not running")

    return [*routes_of(monitor, send_to_block=refuse), events_route(refuse)]


def report_failure(check: Check, reason: str, host: Host, *, backfill: bool = False) -> None:
    """Report a check that has no verdict. MLflow comes last, so that it cannot delay the alert."""
    reason = _fit_to_show(check, reason)
    if backfill:
        with suppress(TidegaugeError):  # The caller is told of the first error.
            record_backfill(check, reason)
    else:
        tell_failure(check, reason, host)
    host.on_reported()
    try:
        delays = upload_queue.log_failure(check, reason, host.tags_for(check, backfill=backfill))
    except Exception as error:  # It must not take the place of the error that is being reported.
        delays = [reason_of(error)]
    for delay in delays:
        _LOG.warning(_fit_to_show(check, delay))


def tell_failure(check: Check, reason: str, host: Host) -> None:
    """Store the failure, alert unless the cooldown forbids it, and send any other due alerts."""
    routes = host.routes(check.monitor)
    try:
        follow_rename(check.monitor, check.config)
        record_failure(check, _fit_to_show(check, reason))
        failures = deliver(check.monitor, routes).failures
    except Exception as outage:  # Without the store there is no outbox and no cooldown.
        reasons = "\n".join(_fit_to_show(check, each) for each in (reason, reason_of(outage)))
        alert = failure_alert(check, reasons, "notice")
        failures = [f"{each.name}: {error}" for each in routes if (error := attempt(each, alert))]
    for failure in failures:
        _LOG.error(failure)


def _fit_to_show(check: Check, reason: str) -> str:
    return check.monitor.secrets.hide(reason).partition("\nTraceback")[0]
