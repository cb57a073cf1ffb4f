"""Telling someone that a check raised an error or was killed."""

import logging
from contextlib import suppress
from datetime import UTC, datetime

from prefect import Flow
from prefect.client.schemas.objects import FlowRun, State
from prefect.logging import get_logger
from pydantic import TypeAdapter

from tidegauge.config.check import Check
from tidegauge.errors import TidegaugeError, TransientError
from tidegauge.monitor.alerts.delivery import attempt, deliver
from tidegauge.monitor.alerts.message import failure_alert
from tidegauge.monitor.recording import record_backfill, record_failure
from tidegauge.tasks.routes import all_routes, emit

REPORTED = "tidegauge.failure-reported"


def reason_of(error: Exception) -> str:
    return str(error) if isinstance(error, TidegaugeError) else f"{type(error).__name__}: {error}"


def without_traceback(record: logging.LogRecord) -> bool:
    """A log filter. Our own errors name their cause, which Prefect's tracebacks would bury."""
    if record.exc_info and isinstance(record.exc_info[1], TidegaugeError):
        record.exc_info = None
        return "unexpected exception" not in str(record.msg)
    return True


def report_failure(check: Check, reason: str, *, backfill: bool = False) -> None:
    """Store the failure, alert within the cooldown, and send whatever else is due."""
    reason = check.monitor.secrets.hide(reason).partition("\nTraceback")[0]
    if backfill:
        record_backfill(check, reason)
        return
    routes = all_routes(check.monitor)
    try:
        record_failure(check, reason)
        failures = deliver(check.monitor, routes).failures
    except TidegaugeError as outage:  # Without the store there is no outbox and no cooldown.
        alert = failure_alert(check, str(outage), "notice")
        failures = [f"{each.name}: {error}" for each in routes if (error := attempt(each, alert))]
    for failure in failures:
        get_logger("tidegauge").error(failure)


def mark_reported(flow_run: FlowRun | None) -> None:
    """Tell the server's watchdog that this run's failure needs no alert from it."""
    if flow_run is None or flow_run.deployment_id is None:
        return
    deployment = {
        "prefect.resource.id": f"prefect.deployment.{flow_run.deployment_id}",
        "prefect.resource.role": "deployment",
    }
    run = {"prefect.resource.id": f"prefect.flow-run.{flow_run.id}"}
    with suppress(TransientError):
        emit(event=REPORTED, resource=run, related=[deployment])


def on_crashed(flow: Flow, flow_run: FlowRun, state: State) -> None:
    """Run by the worker when the flow's process dies. Ctrl-C at a terminal pages nobody."""
    if flow_run.deployment_id is None:
        return
    given = flow_run.parameters
    as_of = TypeAdapter[datetime | None](datetime | None).validate_python(given.get("as_of"))
    scheduled = flow_run.expected_start_time or datetime.now(UTC)
    check = Check.of(given["config"], as_of, scheduled=scheduled)
    reason = f"The process died, perhaps for lack of memory. {state.message}"
    report_failure(check, reason, backfill=bool(given.get("backfill")))
    mark_reported(flow_run)
