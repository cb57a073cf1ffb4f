"""Deleting a monitor's old flow runs, with their task runs, logs and artifacts."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import count, islice

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import ArtifactFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.objects import TERMINAL_STATES, FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.exceptions import ObjectNotFound

from tidegauge.errors import TransientError

_PAGE = 200
_TIME = r"\d{4}-\d\d-\d\d( \d\d:\d\d)?"
_LABEL = rf"{_TIME}( to {_TIME}( \S+)?)?"


def prune_flow_runs(name: str, before: datetime, most: int | None, dry_run: bool) -> list[str]:
    """Delete a monitor's flow runs whose windows ended ``before`` a time. Return their ids."""
    try:
        with get_client(sync_client=True) as client:
            old = [run.id for run in islice(_ended(client, name, before), most)]
            for run_id in [] if dry_run else old:
                own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run_id]}})
                with suppress(ObjectNotFound):
                    for artifact in client.read_artifacts(artifact_filter=own):
                        client.delete_artifact(artifact.id)
                    client.delete_flow_run(run_id)
    except httpx.HTTPError as error:
        raise TransientError(
            f"Prefect refused or did not answer ({type(error).__name__})"
        ) from None
    return list(map(str, old))


def _ended(client: SyncPrefectClient, name: str, before: datetime) -> Iterator[FlowRun]:
    """A run is known by its name, which is the same whether or not a deployment started it."""
    title = re.compile(rf"([^:]+: )?{re.escape(name)} {_LABEL}")
    only = {
        "name": {"like_": name},
        "expected_start_time": {"before_": before},
        "state": {"type": {"any_": list(TERMINAL_STATES)}},
    }
    for offset in count(step=_PAGE):
        page = client.read_flow_runs(
            flow_filter=FlowFilter.model_validate({"name": {"any_": ["tidegauge"]}}),
            flow_run_filter=FlowRunFilter.model_validate(only),
            sort=FlowRunSort.EXPECTED_START_TIME_ASC,
            limit=_PAGE,
            offset=offset,
        )
        own = (run for run in page if title.fullmatch(run.name))
        yield from (run for run in own if run.state and run.state.timestamp < before)
        if len(page) < _PAGE:
            return
