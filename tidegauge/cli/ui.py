"""``tidegauge ui``"""

import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tidegauge.cli.options import PagesHost, PagesPort
from tidegauge.cli.session import exit_on_sigterm
from tidegauge.cli.terminal import say
from tidegauge.config.load import load_monitor
from tidegauge.config.operations import Tracking
from tidegauge.config.ports import LOOPBACK, free_port
from tidegauge.errors import TransientError
from tidegauge.tracking import server
from tidegauge.tracking.backend import UI_PORT, Backend
from tidegauge.ui.server import serving


def ui(
    config: Path | None = None,
    /,
    *,
    host: PagesHost = LOOPBACK,
    pages_port: PagesPort = None,
    port: int = UI_PORT,
    mlflow: Annotated[bool, Parameter(show_default=False)] = True,
) -> None:
    """Serve the status pages of all monitors, and the MLflow UI unless MLflow has its own server.

    Parameters
    ----------
    config
        A config whose tracking.uri names the MLflow database to show. The default is
        MLFLOW_TRACKING_URI, or else the database under TIDEGAUGE_HOME.
    port
        The port of the MLflow UI on 127.0.0.1. If you change it, set tracking.ui_url too, so
        that links to MLflow work.
    mlflow
        With --no-mlflow, only the status pages are served.
    """
    backend = Backend.of(load_monitor(config).tracking if config else Tracking())
    has_server, local = backend.has_server, f"http://{LOOPBACK}:{port}"
    starts = mlflow and not has_server
    if starts:
        free_port(port, remedy=f"if MLflow is already open at {local} add --no-mlflow")
    address = backend.ui if has_server else local if starts else None
    exit_on_sigterm()
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        url = stack.enter_context(serving(host, pages_port, mlflow=address))
        say(f"The status pages are at {url}")
        if not starts:
            say(*[f"MLflow is at {address}"] * has_server, "Stop with Ctrl-C.")
            threading.Event().wait()
        process = stack.enter_context(server.running(backend, port=port))
        say(f"Starting MLflow at {local} on {backend.address}, which takes about ten seconds.")
        say("Stop with Ctrl-C.")
        if process.wait():
            raise TransientError("MLflow stopped; for the status pages alone, add --no-mlflow")
