"""Putting a check's outcome first in its flow run's name, since drift is a completed run too."""

from contextlib import suppress

import httpx
from prefect import get_client
from prefect.client.schemas.objects import FlowRun


def rename(flow_run: FlowRun | None, outcome: str, title: str) -> None:
    """Rename the run. If the server does not answer, the run keeps its name and goes on."""
    if flow_run:
        with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
            client.set_flow_run_name(flow_run.id, f"{outcome}: {title}")
