"""Putting a check's outcome first in its flow run's name, since drift is a completed run too."""

from contextlib import suppress

import httpx
from prefect import get_client
from prefect.client.schemas.objects import FlowRun


def rename(flow_run: FlowRun | None, outcome: str, title: str) -> None:
    """A name is not worth failing for, so a server that does not answer keeps the old one."""
    if flow_run:
        with suppress(httpx.HTTPError), get_client(sync_client=True) as client:
            client.set_flow_run_name(flow_run.id, f"{outcome}: {title}")
