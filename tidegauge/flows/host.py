"""Prefect as the host of a check: each step is a task, and the server has events and blocks."""

from uuid import UUID

from prefect.context import FlowRunContext, TaskRunContext
from prefect.runtime import flow_run, task_run
from prefect.settings import get_current_settings

from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import without_login
from tidegauge.flows.placement import placement
from tidegauge.flows.progress import announce
from tidegauge.flows.servers import LOCAL_UI
from tidegauge.monitor.host import Host
from tidegauge.tasks import publish
from tidegauge.tasks.detect import as_task
from tidegauge.tasks.routes import all_routes


def prefect_host(monitor: Monitor) -> Host:
    return Host(
        run=lambda step, **arguments: as_task(step)(**arguments),
        workers=lambda: placement(monitor),
        progress=announce,
        routes=all_routes,
        retrain=publish.retrain,
        summarise=publish.summarise,
        tags={"prefect_flow_run": flow_run.id} if flow_run.id else {},
    )


def is_in_run() -> bool:
    """Whether the caller is a Prefect flow or task."""
    return bool(FlowRunContext.get() or TaskRunContext.get())


def current_run_url() -> str:
    """The page of this flow run or, outside any flow, of this task run."""
    return run_url(flow_run.id) if flow_run.id else run_url(task_run.id, "task-run")


def run_url(run_id: UUID | str, kind: str = "flow-run") -> str:
    """A run's page. Without a configured server, it opens once one runs at the default port."""
    ui = get_current_settings().ui_url or LOCAL_UI
    return f"{without_login(ui).partition('?')[0].rstrip('/')}/runs/{kind}/{run_id}"
