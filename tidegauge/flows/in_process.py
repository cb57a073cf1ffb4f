"""A deployment whose runs this process executes itself, so that the demo needs no worker."""

from dataclasses import dataclass
from uuid import UUID

from prefect import Flow, get_client
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterId
from prefect.client.schemas.objects import FlowRun
from prefect.flow_engine import run_flow
from prefect.utilities.callables import parameter_schema


@dataclass(frozen=True)
class Deployment:
    flow: Flow
    id: UUID

    def runs(self) -> list[FlowRun]:
        own = DeploymentFilter(id=DeploymentFilterId(any_=[self.id]))
        with get_client(sync_client=True) as client:
            return client.read_flow_runs(deployment_filter=own)

    def work(self) -> None:
        """Execute the runs that wait. One that fails raises its error."""
        for run in self.runs():
            if run.state and run.state.is_scheduled():
                run_flow(self.flow, flow_run=run)


def deploy(flow: Flow, name: str) -> Deployment:
    """Register the flow. Old runs are deleted, as they hold the same checks' idempotency keys."""
    schema = parameter_schema(flow.fn).model_dump_for_openapi()
    with get_client(sync_client=True) as client:
        made = client.create_deployment(
            client.create_flow(flow), name, parameter_openapi_schema=schema
        )
        deployment = Deployment(flow, made)
        for run in deployment.runs():
            client.delete_flow_run(run.id)
    return deployment
