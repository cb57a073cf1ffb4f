"""A run's files and models. Every step may be repeated."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, LoggedModelOutput, Run
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from tidegauge.tracking.services import Service


def repository(client: MlflowClient, uri: str) -> ArtifactRepository:
    """The files at ``uri``. The client's own way to list them needs MLflow 3 on the server."""
    return get_artifact_repository(uri, tracking_uri=client.tracking_uri)


def log_files(
    client: MlflowClient, service: Service, run: Run, folder: Path, place: str | None = None
) -> None:
    """Put what is in ``folder`` at that ``place`` among the run's artifacts."""
    if service.overwrites:
        client.log_artifacts(run.info.run_id, str(folder), place)
        return
    files = repository(client, run.info.artifact_uri)
    logged = {Path(each.path).name for each in files.list_artifacts(place)}
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            log_files(client, service, run, path, f"{place}/{path.name}" if place else path.name)
        elif path.name not in logged:
            files.log_artifact(str(path), place)


def logged_models(client: MlflowClient, service: Service, run: Run) -> list[LoggedModel] | None:
    """The run's models, or None if the server is from before MLflow 3 set them apart from runs."""
    if service.is_hosted:
        return None
    try:
        where = f"source_run_id = '{run.info.run_id}'"
        return client.search_logged_models([run.info.experiment_id], where)
    except MlflowException as error:
        if error.get_http_status_code() != 404:
            raise
        return None


def log_model(
    client: MlflowClient, service: Service, run: Run, saved: Path, registered: str | None
) -> None:
    """Log a model so that ``runs:/<run>/<name>`` finds it, and register it under any name given."""
    run_id, name = run.info.run_id, saved.name
    if (found := logged_models(client, service, run)) is None:
        with _packaged(saved, run_id=run_id, artifact_path=name) as folder:
            log_files(client, service, run, folder, name)
        source, model_id = f"{run.info.artifact_uri}/{name}", None
    else:
        model = next((each for each in found if each.name == name), None)
        model = model or client.create_logged_model(run.info.experiment_id, name, run_id)
        if model.status != "READY":
            _complete(client, run_id, model.model_id, saved)
        # MLflow would look a models:/ source up in its global store, not in this client's.
        source, model_id = model.artifact_location, model.model_id
    if registered and _awaits_version(client, service, registered, run_id):
        client.create_model_version(registered, source, run_id, model_id=model_id)


def _complete(client: MlflowClient, run_id: str, model_id: str, saved: Path) -> None:
    with _packaged(saved, run_id=run_id, model_id=model_id) as folder:
        client.log_model_artifacts(model_id, str(folder))
    outputs = client.get_run(run_id).outputs
    if not outputs or all(each.model_id != model_id for each in outputs.model_outputs):
        client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])
    client.finalize_logged_model(model_id, "READY")


@contextmanager
def _packaged(saved: Path, **card: Any) -> Iterator[Path]:
    """A saved model in MLflow's layout. ``card`` holds fields of its MLmodel file."""
    import mlflow.pyfunc
    from mlflow.models import Model

    from tidegauge.tracking import models

    with TemporaryDirectory() as temporary:
        mlflow.pyfunc.save_model(
            temporary,
            loader_module=models.__name__,
            data_path=str(saved),
            mlflow_model=Model(**card),
            pip_requirements=models.requirements(saved),
        )
        yield Path(temporary)


def _awaits_version(client: MlflowClient, service: Service, name: str, run_id: str) -> bool:
    """Whether the registered model, which is created if need be, has no version from this run."""
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    where = f"name = '{name}'" if service.is_hosted else f"run_id = '{run_id}'"
    return all(
        (each.name, each.run_id) != (name, run_id) for each in client.search_model_versions(where)
    )
