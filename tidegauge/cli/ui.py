"""``tidegauge ui``"""

from pathlib import Path

from tidegauge.cli.summary import plain_text
from tidegauge.config.load import load_monitor
from tidegauge.config.ports import LOOPBACK, free_port
from tidegauge.config.tracking import Tracking
from tidegauge.tracking import server
from tidegauge.tracking.store import UI_PORT, Store


def ui(config: Path | None = None, /, *, port: int = UI_PORT) -> None:
    """Open MLflow on the configured store, for this machine only.

    Parameters
    ----------
    config
        A monitor whose tracking.uri names the store. By default MLFLOW_TRACKING_URI, or else
        the store under TIDEGAUGE_HOME.
    port
        Links in alerts assume the default, unless the monitor sets tracking.ui_url.
    """
    store = Store.of(load_monitor(config).tracking if config else Tracking())
    if store.uri.startswith("http"):
        print(f"Checks are logged to {store.address}, which has its own pages; open {store.ui}")
        return
    url = f"http://{LOOPBACK}:{port}"
    free_port(port, remedy=f"if MLflow is already open at {url} use that")
    print(f"Starting MLflow at {url} on {store.address}", flush=True)
    for name, link in server.histories(store, port=port).items():
        print(f"  {plain_text(name)}: {link}")
    print("It takes about ten seconds. Stop it with Ctrl-C.", flush=True)
    server.serve(store, port=port)
