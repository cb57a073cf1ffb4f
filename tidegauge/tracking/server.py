"""MLflow's own web interface on a database that has no server."""

import os
import sys
from typing import NoReturn

from tidegauge.config.ports import LOOPBACK
from tidegauge.tracking.backend import CLASSIC_PAGES, Backend


def histories(backend: Backend, *, port: int) -> dict[str, str]:
    """A link to each experiment's runs."""
    found = backend.ready().attempt(lambda: backend.client().search_experiments(), seconds=60)
    link = f"http://{LOOPBACK}:{port}/#/experiments/{{}}/runs{CLASSIC_PAGES}"
    ids = {each.name: each.experiment_id for each in found if each.name != "Default"}
    return {name: link.format(ids[name]) for name in sorted(ids)}


def serve(backend: Backend, *, port: int) -> NoReturn:
    """Become an MLflow server on loopback, so that signals to this process stop it."""
    backend.ready()
    settings = {
        # Not an argument, since other users can read those.
        "MLFLOW_BACKEND_STORE_URI": backend.uri,
        "MLFLOW_ARTIFACTS_DESTINATION": backend.artifact_root.as_uri(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "PYTHONWARNINGS": "ignore",  # Of MLflow's dependencies, which a reader cannot act on.
    }
    options = ["--host", LOOPBACK, "--port", str(port), "--workers", "1"]
    quiet = ["--uvicorn-opts", "--log-level warning"]
    command = [sys.executable, "-P", "-m", "mlflow", "server", *options, *quiet]
    os.execve(sys.executable, command, os.environ | settings)
