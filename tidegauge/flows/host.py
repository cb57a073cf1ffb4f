"""Prefect as the host of a check: steps are tasks, and the server has events and blocks."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect.context import FlowRunContext, TaskRunContext
from prefect.runtime import flow_run, task_run
from prefect.settings import get_current_settings

from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import without_url_secrets
from tidegauge.flows.placement import placement
from tidegauge.flows.progress import announce
from tidegauge.flows.pruning import prune_flow_runs
from tidegauge.flows.servers import LOCAL_UI
from tidegauge.monitor import store
from tidegauge.monitor.host import Host
from tidegauge.monitor.receipt import Receipt
from tidegauge.tasks import publish
from tidegauge.tasks.detect import as_call, as_task
from tidegauge.tasks.routes import all_routes
from tidegauge.tracking import is_brief


def prefect_host(monitor: Monitor) -> Host:
    """Each step is a task, except while the monitor is quiet, to keep Prefect's database small."""
    has_tasks = monitor.tracking.detail == "full" or not _is_quiet(monitor)

    def run(step: Callable, **arguments: Any) -> Any:
        return (as_task if has_tasks else as_call)(step)(**arguments)

    def summarise(check: Check, receipt: Receipt) -> None:
        if has_tasks or not is_brief(receipt.result, monitor):
            publish.summarise(check, receipt)

    return Host(
        run=run,
        workers=lambda: placement(monitor, run),
        progress=announce,
        routes=all_routes,
        retrain=publish.retrain if has_tasks else publish.retrain.fn,
        summarise=summarise,
        prune_runs=prune_flow_runs,
        tags={"prefect_flow_run": flow_run.id} if flow_run.id else {},
    )


def _is_quiet(monitor: Monitor) -> bool:
    """Whether its latest check found nothing."""
    with suppress(Exception):  # If the store is at fault, the check reports it.
        status = store.read_status(monitor.name)
        return bool(status and not status.alerting and status.tone in ("no_drift", "excused"))
    return False


def is_in_run() -> bool:
    """Whether the caller is a Prefect flow or task."""
    return bool(FlowRunContext.get() or TaskRunContext.get())


def current_run_url() -> str:
    """The page of this flow run or, outside any flow, of this task run."""
    return run_url(flow_run.id) if flow_run.id else run_url(task_run.id, "task-run")


def run_url(run_id: UUID | str, kind: str = "flow-run") -> str:
    """A run's page. Without a configured server, it opens once one runs at the default port."""
    ui = get_current_settings().ui_url or LOCAL_UI
    return f"{without_url_secrets(ui).rstrip('/')}/runs/{kind}/{run_id}"
