"""Failures under Prefect: the watchdog's event, shorter logs, and the hook for a crash."""

import logging
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from prefect import Flow
from prefect.client.schemas.objects import FlowRun, State
from pydantic import TypeAdapter

from tidegauge.config.check import Check
from tidegauge.errors import TidegaugeError
from tidegauge.flows.host import run_url
from tidegauge.flows.names import rename
from tidegauge.monitor.failures import report_failure
from tidegauge.monitor.host import Host
from tidegauge.results import CHECK_FAILED
from tidegauge.tasks.routes import all_routes, emit

REPORTED = "tidegauge.failure-reported"


def without_traceback(record: logging.LogRecord) -> bool:
    """A log filter. Our own errors name their cause, which Prefect's tracebacks would bury."""
    if record.exc_info and isinstance(record.exc_info[1], TidegaugeError):
        record.exc_info = None
        return "unexpected exception" not in str(record.msg)
    return True


def mark_reported(flow_run: FlowRun | None) -> None:
    """Tell the server's watchdog that this run's failure needs no alert from it."""
    if flow_run is None or flow_run.deployment_id is None:
        return
    deployment = {
        "prefect.resource.id": f"prefect.deployment.{flow_run.deployment_id}",
        "prefect.resource.role": "deployment",
    }
    run = {"prefect.resource.id": f"prefect.flow-run.{flow_run.id}"}
    with suppress(TidegaugeError):
        emit(event=REPORTED, resource=run, related=[deployment])


def on_crashed(flow: Flow, flow_run: FlowRun, state: State) -> None:
    """Run by the worker when the flow's process dies. Ctrl-C at a terminal alerts nobody."""
    if flow_run.deployment_id is None:
        return
    given = flow_run.parameters
    as_of = TypeAdapter[datetime | None](datetime | None).validate_python(given.get("as_of"))
    scheduled = flow_run.expected_start_time or datetime.now(UTC)
    check = Check.of(given["config"], as_of, scheduled=scheduled)
    check = replace(check, run_url=run_url(flow_run.id))

    def on_reported() -> None:
        mark_reported(flow_run)
        rename(flow_run, CHECK_FAILED, check.title)

    tags = {"prefect_flow_run": str(flow_run.id)}
    host = Host(routes=all_routes, on_reported=on_reported, tags=tags)
    reason = f"The process died, perhaps for lack of memory. {state.message}"
    report_failure(check, reason, host, backfill=bool(given.get("backfill")))
