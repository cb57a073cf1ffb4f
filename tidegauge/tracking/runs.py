"""Writing a check to MLflow. Every step may be repeated, and the last one ends the run."""

import json
import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities import (
    Dataset,
    DatasetInput,
    InputTag,
    LoggedModel,
    LoggedModelOutput,
    Metric,
    Param,
    Run,
    RunTag,
)
from mlflow.exceptions import MlflowException
from mlflow.models import Model

from tidegauge.errors import InputError
from tidegauge.results import Result
from tidegauge.tracking import models
from tidegauge.tracking.backend import Backend, Lock, RunLink
from tidegauge.tracking.bundle import ARTIFACTS, MODELS
from tidegauge.tracking.entry import Entry

_CHECK = "tidegauge.check"
_OUTCOME = "tidegauge.outcome"
_CHECKED_AT = "tidegauge.checked_at"
_HOUR_MS = 3_600_000


def log(backend: Backend, lock: Lock, entry: Entry, folder: Path | None = None) -> RunLink:
    """Find or create the check's run, and fill it from ``folder`` if one is given."""
    with lock(f"mlflow {backend.address}"):  # Connecting to a database may migrate it.
        client = backend.client()
    with lock(f"mlflow {backend.address} {entry.experiment}"):
        run = _find_or_create(client, backend, entry)
        if folder and run.data.tags[_OUTCOME] == entry.outcome:
            if entry.has_failed:
                _fail(client, run, entry)
            elif run.info.status != "FINISHED":
                _fill(client, run, entry, folder)
            if (checked_at := _checked_at(entry)) > run.data.tags[_CHECKED_AT]:
                client.set_tag(run.info.run_id, _CHECKED_AT, checked_at)
            _retire_others(client, run, entry)
    return backend.link(run.info.experiment_id, run.info.run_id)


def revise(backend: Backend, entry: Entry, result: Result) -> None:
    """Of a metric's values at one step, MLflow shows the one with the latest timestamp."""
    client = backend.client()
    experiment = client.get_experiment_by_name(entry.experiment)
    runs = _runs_of_check(client, experiment.experiment_id, entry) if experiment else []
    for run in _with_verdicts(runs):
        now, step = round(time.time() * 1000), _milliseconds(entry) // _HOUR_MS
        metrics = [
            Metric(key, value, now, step)
            for key, value in entry.metrics.items()
            if key.endswith(("/realized", "/labelled")) and run.data.metrics.get(key) != value
        ]
        client.log_batch(run.info.run_id, metrics=metrics, synchronous=True)
        client.log_text(run.info.run_id, result.model_dump_json(indent=2), "result.json")


def _milliseconds(entry: Entry) -> int:
    return max(round(entry.as_of.timestamp() * 1000), 0)


def _checked_at(entry: Entry) -> str:
    """Of one width and zone, so that it sorts as text."""
    return entry.checked_at.isoformat(timespec="microseconds")


def find_experiment(client: MlflowClient, backend: Backend, name: str) -> str:
    if (experiment := client.get_experiment_by_name(name)) is None:
        folder = backend.artifact_root / re.sub(r"\W+", "-", name)[:60]
        location = folder.as_uri() if backend.is_database else None
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return client.create_experiment(name, location, kind)
    if experiment.lifecycle_stage != "active":
        raise InputError(
            f"the MLflow experiment {name!r} was deleted; restore it with `mlflow experiments "
            f"restore -x {experiment.experiment_id}`, or set tracking.experiment"
        )
    return experiment.experiment_id


def _runs_of_check(client: MlflowClient, experiment_id: str, entry: Entry) -> list[Run]:
    """In the order in which they were checked."""
    runs = client.search_runs([experiment_id], f"tags.`{_CHECK}` = '{entry.check}'")
    return sorted(runs, key=lambda run: (run.data.tags[_CHECKED_AT], run.info.run_id))


def _with_verdicts(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.data.tags[_OUTCOME] != "check_failed"]


def _find_or_create(client: MlflowClient, backend: Backend, entry: Entry) -> Run:
    """The run with this outcome or, if the window was since checked again, that later run.

    A verdict goes before a failure, whichever came first.
    """
    experiment_id = find_experiment(client, backend, entry.experiment)
    checked_at = _checked_at(entry)
    runs = _runs_of_check(client, experiment_id, entry)
    if entry.has_failed and runs:
        return (_with_verdicts(runs) or runs)[-1]
    runs = _with_verdicts(runs)
    same = [run for run in runs if run.data.tags[_OUTCOME] == entry.outcome]
    if runs and runs[-1].data.tags[_CHECKED_AT] > checked_at and runs[-1] not in same:
        return runs[-1]
    if same:
        return same[0]
    marks = {_CHECK: entry.check, _OUTCOME: entry.outcome, _CHECKED_AT: checked_at}
    return client.create_run(experiment_id, _milliseconds(entry), entry.tags | marks, entry.name)


def _retire_others(client: MlflowClient, run: Run, entry: Entry) -> None:
    """Move earlier runs of the window to MLflow's deleted view, where their links still open."""
    for other in _runs_of_check(client, run.info.experiment_id, entry):
        if other.info.run_id != run.info.run_id:
            client.set_tag(other.info.run_id, "superseded_by", run.info.run_id)
            client.delete_run(other.info.run_id)


def _fail(client: MlflowClient, run: Run, entry: Entry) -> None:
    """The run shows the reason of the latest attempt."""
    if _checked_at(entry) >= run.data.tags[_CHECKED_AT]:
        tags = [RunTag(*tag) for tag in entry.tags.items()]
        client.log_batch(run.info.run_id, tags=tags, synchronous=True)
    client.set_terminated(run.info.run_id, "FAILED", _milliseconds(entry))


def _fill(client: MlflowClient, run: Run, entry: Entry, folder: Path) -> None:
    run_id, when = run.info.run_id, _milliseconds(entry)
    # A step that grows with the window lines the checks up on MLflow's default charts.
    metrics = [Metric(key, value, when, when // _HOUR_MS) for key, value in entry.metrics.items()]
    metrics += [
        Metric(key, loss, when, step)
        for key, curve in entry.curves.items()
        for step, loss in enumerate(curve)
    ]
    client.log_batch(
        run_id,
        metrics=metrics,
        params=[Param(*param) for param in entry.params.items()],
        tags=[RunTag(*tag) for tag in entry.tags.items()],
        synchronous=True,
    )
    client.log_inputs(run_id, [_dataset(entry, side) for side in entry.windows])
    client.log_artifacts(run_id, str(folder / ARTIFACTS))
    for saved in sorted((folder / MODELS).glob("*")):
        model = _log_model(client, run, saved)
        if entry.registered_model and saved.name == "classifier":
            _register(client, entry.registered_model, model)
    client.set_terminated(run_id, end_time=when)


def _dataset(entry: Entry, side: str) -> DatasetInput:
    window = entry.windows[side]
    origin = {key: text for key, text in entry.params.items() if key.startswith(f"{side}.")}
    columns = [{"name": name, "type": kind} for name, kind in entry.types.items()]
    dataset = Dataset(
        name=side,
        digest=window.digest[:32] or "empty",
        source_type="code",
        source=json.dumps({"tags": origin}),
        schema=json.dumps({"mlflow_colspec": columns}) if columns else None,
        profile=json.dumps({"num_rows": window.rows_seen}),
    )
    return DatasetInput(dataset, [InputTag("mlflow.data.context", side)])


def _log_model(client: MlflowClient, run: Run, saved: Path) -> LoggedModel:
    """Log a model so that ``runs:/<run>/<name>`` finds it, completing a half-logged one."""
    experiment_id, run_id, name = run.info.experiment_id, run.info.run_id, saved.name
    found = client.search_logged_models(
        [experiment_id], f"source_run_id = '{run_id}' AND name = '{name}'"
    )
    model = found[0] if found else client.create_logged_model(experiment_id, name, run_id)
    if model.status == "READY":
        return model
    with TemporaryDirectory() as temporary:
        mlflow.pyfunc.save_model(
            temporary,
            loader_module=models.__name__,
            data_path=str(saved),
            mlflow_model=Model(run_id=run_id, model_id=model.model_id),
            pip_requirements=models.requirements(saved),
        )
        client.log_model_artifacts(model.model_id, temporary)
    outputs = client.get_run(run_id).outputs if found else None
    if not outputs or all(each.model_id != model.model_id for each in outputs.model_outputs):
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step=0)])
    client.finalize_logged_model(model.model_id, "READY")
    return model


def _register(client: MlflowClient, name: str, model: LoggedModel) -> None:
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    run_id = model.source_run_id
    if all(each.name != name for each in client.search_model_versions(f"run_id = '{run_id}'")):
        # MLflow would look a models:/ source up in its global store, not in this client's.
        client.create_model_version(name, model.artifact_location, run_id, model_id=model.model_id)
