"""Which version of a registered model is meant, and where its training data is.

Only the registry's records and the data are read. The model itself is never loaded.
"""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING
from urllib.parse import quote

from tidegauge.config.base import nearest
from tidegauge.config.home import home
from tidegauge.config.source import MODEL_URI
from tidegauge.errors import InputError
from tidegauge.tracking.backend import Backend
from tidegauge.tracking.training_data import Location, is_read_in_place, locate

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

_FIND_SECONDS = 20
_DOWNLOAD_SECONDS = 900
_NOT_FOUND = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE")  # The second is for an alias.


@dataclass(frozen=True)
class Version:
    """A model version, whose ``name`` reads like ``churn/3``, and its training data."""

    name: str
    data: Location


def find_version(backend: Backend, uri: str, folder: Path) -> Version:
    """The version that ``models:/NAME@ALIAS`` or ``models:/NAME/3`` stands for now.

    A relative path that was logged with it starts at ``folder``.

    Raises
    ------
    TransientError
        MLflow did not answer. This takes at most 20 seconds.
    InputError
        There is no such version, or its training data cannot be found.
    """

    def find() -> Version:
        client = backend.client()
        found = _model_version(client, uri, backend.address)
        name = f"{found.name}/{found.version}"
        return Version(name, locate(client, _run_id(client, found), name, folder))

    return backend.ready().attempt(find, seconds=_FIND_SECONDS)


def readable_path(backend: Backend, version: Version) -> str:
    """Where a source can read the training data. What only MLflow can fetch is downloaded once."""
    uri = version.data.uri
    if is_read_in_place(uri):
        return uri
    # A model that is deleted and registered again counts its versions from 1 again.
    digest = hashlib.sha256(uri.encode()).hexdigest()[:12]
    cached = home() / "training-data" / f"{quote(version.name, safe='')[-100:]}-{digest}"
    if not cached.exists():
        backend.ready().attempt(lambda: _download(backend, uri, cached), seconds=_DOWNLOAD_SECONDS)
    inside = list(cached.iterdir())
    return str(inside[0] if len(inside) == 1 else cached)


def _model_version(client: "MlflowClient", uri: str, address: str) -> "ModelVersion":
    from mlflow.exceptions import MlflowException

    parts = re.fullmatch(MODEL_URI, uri)
    assert parts
    name, alias, number = parts.groups()
    aliases = None
    try:
        aliases = list(client.get_registered_model(name).aliases)
        if alias:
            return client.get_model_version_by_alias(name, alias)
        return client.get_model_version(name, number)
    except MlflowException as error:
        if error.error_code not in _NOT_FOUND:
            raise
    if aliases is None:
        problem = f"has no registered model {name!r}; register it, or check tracking.uri"
    elif alias:
        remedy = nearest(alias, aliases) if aliases else "give a version that alias"
        problem = f"has no alias {alias!r} for {name}; {remedy}"
    else:
        problem = f"has no version {number} of {name}; name one that it has, or an alias"
    raise InputError(f"reference.model: MLflow at {address} {problem}")


def _run_id(client: "MlflowClient", version: "ModelVersion") -> str | None:
    """The run that trained it, which a version may know only by its source or logged model."""
    if version.run_id:
        return version.run_id
    if run := re.match(r"runs:/+([^/]+)", version.source or ""):
        return run[1]
    logged = re.search(r"/(m-[0-9a-f]{32})(/artifacts)?/?$", version.source or "")
    model_id = version.model_id or (logged and logged[1])
    return client.get_logged_model(model_id).source_run_id if model_id else None


def _download(backend: Backend, uri: str, cached: Path) -> None:
    """Download atomically, so that a kill or a second download never leaves a partial folder."""
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    from mlflow.artifacts import download_artifacts

    client = backend.client()
    cached.parent.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=cached.parent, prefix=".") as scratch:
        (fetched := Path(scratch, "fetched")).mkdir()
        if artifact := re.fullmatch(r"runs:/+([^/]+)/(.+)", uri):
            found = client.download_artifacts(artifact[1], artifact[2], str(fetched))
        else:
            found = download_artifacts(uri, dst_path=str(fetched), tracking_uri=backend.uri)
        (whole := Path(scratch, "whole")).mkdir()
        _as_records(Path(found).rename(whole / Path(found).name))
        try:
            whole.rename(cached)
        except OSError:
            if not cached.exists():
                raise


def _as_records(file: Path) -> None:
    """``mlflow.log_table`` writes JSON as one object of columns and data."""
    if file.suffix != ".json" or not file.is_file():
        return
    with file.open("rb") as stream:
        if not re.match(rb'\s*\{\s*"columns"\s*:', stream.read(100)):
            return
    table = json.loads(file.read_bytes())
    names = list(map(str, table["columns"]))
    file.write_text(json.dumps([dict(zip(names, row, strict=True)) for row in table["data"]]))
