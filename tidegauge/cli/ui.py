"""``tidegauge ui``"""

from pathlib import Path

from tidegauge.cli.summary import say
from tidegauge.config.load import load_monitor
from tidegauge.config.operations import Tracking
from tidegauge.config.ports import LOOPBACK, free_port
from tidegauge.tracking import server
from tidegauge.tracking.backend import UI_PORT, Backend


def ui(config: Path | None = None, /, *, port: int = UI_PORT) -> None:
    """Open MLflow on the configured database, for this machine only.

    Parameters
    ----------
    config
        A monitor whose tracking.uri names the database. By default MLFLOW_TRACKING_URI, or else
        the one under TIDEGAUGE_HOME.
    port
        Links in alerts assume the default, unless the monitor sets tracking.ui_url.
    """
    backend = Backend.of(load_monitor(config).tracking if config else Tracking())
    if backend.uri.startswith("http"):
        print(f"Checks are logged to {backend.address}, which has its own pages; open {backend.ui}")
        return
    url = f"http://{LOOPBACK}:{port}"
    free_port(port, remedy=f"if MLflow is already open at {url} use that")
    say(f"Starting MLflow at {url} on {backend.address}")
    say(*(f"  {name}: {link}" for name, link in server.histories(backend, port=port).items()))
    say("It takes about ten seconds. Stop it with Ctrl-C.")
    server.serve(backend, port=port)
