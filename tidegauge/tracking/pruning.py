"""Deleting a monitor's old runs, with their files and models. Each step may be repeated."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, Run, ViewType
from mlflow.utils.file_utils import local_file_uri_to_path

from tidegauge.tracking.artifacts import logged_models, repository
from tidegauge.tracking.backend import Backend, Lock
from tidegauge.tracking.runs import CHECK, CHECKED_AT


def prune(
    backend: Backend,
    lock: Lock,
    experiment: str,
    monitor_name: str,
    *,
    ended: datetime,
    checked: datetime,
    most: int | None,
    dry_run: bool,
) -> list[str]:
    """Delete the runs of the windows that ``ended`` and were last ``checked`` before those times.

    A window stays if a registered model comes from any of its runs. Gives the runs' ids.
    """
    with lock(f"mlflow {backend.address}"):
        client = backend.client()
    found = client.get_experiment_by_name(backend.service.experiment(experiment))
    if found is None or found.lifecycle_stage != "active":
        return []
    search = partial(client.search_runs, [found.experiment_id])
    own = f"tags.monitor = '{monitor_name}'"
    origins = cache(lambda: _origins_of_versions(client, backend))

    def may_go(run: Run) -> bool:
        stamp = run.data.tags.get(CHECKED_AT)  # Only tidegauge's runs have one.
        is_old = stamp and datetime.fromisoformat(stamp) < checked
        return bool(is_old) and run.info.run_id not in origins()

    def prune_window(latest: Run) -> list[str]:
        """Superseded runs go first, since they are found by way of the latest."""
        with lock(f"mlflow {backend.address} {experiment}"):
            runs = search(f"{own} AND tags.{CHECK} = '{latest.data.tags[CHECK]}'", ViewType.ALL)
            runs.sort(key=lambda run: run.info.lifecycle_stage == "active")
            models = [logged_models(client, backend.service, run) or [] for run in runs]
            is_registered = any(model.model_id in origins() for each in models for model in each)
            if is_registered or not all(map(may_go, runs)):
                return []
            for run, its_models in zip(runs, models, strict=True):
                if not dry_run:
                    _delete(client, backend, run, its_models)
        return [run.info.run_id for run in runs]

    where = f"{own} AND attributes.start_time < {round(ended.timestamp() * 1000)}"
    old = list(islice(filter(may_go, _pages(search, where, max_results=200)), most))
    return [run_id for run in old for run_id in prune_window(run)]


def _pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    yield from (page := search(*arguments, **options))
    while page.token:
        yield from (page := search(*arguments, **options, page_token=page.token))


def _origins_of_versions(client: MlflowClient, backend: Backend) -> set[str]:
    """The possible ids of the runs and logged models that registered versions come from."""
    filters: list[str | None] = [None]
    if backend.service.is_hosted:
        filters = [f"name = '{each.name}'" for each in _pages(client.search_registered_models)]
    versions = (each for where in filters for each in _pages(client.search_model_versions, where))
    parts = ([each.run_id, each.model_id, *(each.source or "").split("/")] for each in versions)
    return set().union(*parts)


def _delete(client: MlflowClient, backend: Backend, run: Run, models: list[LoggedModel]) -> None:
    """A server only marks rows as deleted. Without one, this does as ``mlflow gc`` does."""
    rows = client._tracking_client.store
    for model in models:
        _delete_files(client, model.artifact_location)
        if backend.is_database:
            rows._hard_delete_logged_model(model.model_id)
        else:
            client.delete_logged_model(model.model_id)
    if not backend.service.is_hosted:
        _delete_files(client, run.info.artifact_uri)
    if backend.is_database:
        rows._hard_delete_run(run.info.run_id)
    elif run.info.lifecycle_stage == "active":
        client.delete_run(run.info.run_id)


def _delete_files(client: MlflowClient, uri: str) -> None:
    repository(client, uri).delete_artifacts()
    if uri.startswith(("file:", "/")):
        with suppress(OSError):  # The folder around them goes if it is empty.
            Path(local_file_uri_to_path(uri)).parent.rmdir()
