"""The steps after the verdict that need Prefect's server. Each may be repeated."""

from prefect import get_client
from prefect.artifacts import create_markdown_artifact
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError

from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.monitor import store
from tidegauge.monitor.alerts.text import defuse
from tidegauge.monitor.links import check_url
from tidegauge.monitor.receipt import Receipt
from tidegauge.tasks import step


@step()
def retrain(monitor: Monitor) -> str | None:
    """Start the retraining that is due, once its MLflow run is there. Return the run's name."""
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
def summarise(check: Check, receipt: Receipt) -> None:
    """Leave the verdict on the flow run's page."""
    result, link, page = receipt.result, receipt.link, check_url(check)
    lines = [f"## {check.title}", "", defuse(result.summary), ""]
    lines += [f"- {defuse(cause)}" for cause in result.causes[:10]]
    lines += ["", f"[Open the report](<{page}>)"] if page else []
    lines += ["", f"[Open the run in MLflow]({link.url})" if link else "Not in MLflow yet."]
    create_markdown_artifact("\n".join(lines), description=result.status)
