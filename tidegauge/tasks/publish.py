"""The steps after the verdict: keep, alert, log and retrain. Each may be repeated."""

from functools import partial

from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.runtime import flow_run

from tidegauge import tracking
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.monitor import store, upload_queue
from tidegauge.monitor.alerts.delivery import Delivery, deliver
from tidegauge.monitor.alerts.text import defuse
from tidegauge.monitor.recording import record_result
from tidegauge.performance.revisions import revised
from tidegauge.performance.scored import Scored
from tidegauge.results import Result
from tidegauge.tasks import step
from tidegauge.tasks.routes import all_routes
from tidegauge.tracking import RunLink


@step()
def keep(check: Check, state: CheckState, *, backfill: bool) -> None:
    """Write the result, report and models to the store's upload queue."""
    tags = {"prefect_flow_run": str(flow_run.id)} | ({"backfill": "true"} if backfill else {})
    with check.monitor.secrets.hidden():
        upload_queue.enqueue(check, state, tags)


@step(name="open-run")
def open_run(check: Check, result: Result) -> RunLink | None:
    """The MLflow run that the alert will point to, if MLflow is up."""
    try:
        return tracking.open_run(result, check.monitor, check_id=check.id, lock=store.lock)
    except Exception:  # Nothing may stop the alert, and logging will report this.
        return None


@step()
def alert(check: Check, result: Result, link: RunLink | None) -> Delivery:
    """Record what the result calls for, then send whatever is due, from earlier runs too."""
    record_result(check, result, link)
    return deliver(check.monitor, all_routes(check.monitor))


@step()
def revise(monitor: Monitor, scored: Scored) -> None:
    """Give earlier checks the labels that have arrived since. ``log`` passes them on to MLflow."""
    assert scored.timing.served
    store.revise_checks(monitor.name, scored.timing.served.start, partial(revised, scored=scored))


@step()
def log(monitor: Monitor) -> list[str]:
    """Move the upload queue into MLflow. Gives the reason for any delay."""
    with monitor.secrets.hidden():
        return upload_queue.drain(monitor)


@step()
def retrain(monitor: Monitor) -> str | None:
    """Start the retraining that is due, once its MLflow run is there. Gives the run's name."""
    due = store.ready_retraining(monitor.name)
    if not monitor.retrain or not due:
        return None
    name = monitor.retrain.deployment
    with get_client(sync_client=True) as client:
        try:
            deployment = client.read_deployment_by_name(name)
            taken = (deployment.parameter_openapi_schema or {}).get("properties", {})
            run = client.create_flow_run_from_deployment(
                deployment.id,
                parameters=due.model_dump(mode="json", include=set(taken)),
                idempotency_key=f"tidegauge {due.check_id}",
                tags=["tidegauge"],
            )
        except ObjectNotFound:
            raise InputError(
                f"retrain.deployment: Prefect has no deployment {name}; deploy it, and the next "
                "check starts it"
            ) from None
        except PrefectHTTPStatusError as error:
            raise InputError(
                f"retrain.deployment: Prefect would not start {name}: {error.response.text[:300]}; "
                "give its other parameters defaults, and the next check starts it"
            ) from None
    store.remove_retraining(monitor.name, due)
    return run.name


@step()
def summarise(check: Check, result: Result, link: RunLink | None) -> None:
    """Leave the verdict on the flow run's page."""
    lines = [f"## {check.monitor.name} {check.label}", "", defuse(result.summary), ""]
    lines += [f"- {defuse(cause)}" for cause in result.causes[:10]]
    lines += ["", f"[Open the run in MLflow]({link.url})" if link else "Not in MLflow yet."]
    create_markdown_artifact("\n".join(lines), description=result.status)
