"""``tidegauge serve`` and ``tidegauge deploy``"""

import os
import posixpath
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from tidegauge.cli.options import PagesHost, PagesPort
from tidegauge.config.addresses import URL_VARIABLE
from tidegauge.config.environment import prepare_environment
from tidegauge.config.inheritance import read_layers
from tidegauge.config.load import load_monitors
from tidegauge.config.monitor import Monitor
from tidegauge.config.ports import LOOPBACK
from tidegauge.errors import InputError


def serve(
    *configs: Path,
    port: int = 4200,
    host: PagesHost = LOOPBACK,
    pages_port: PagesPort = None,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1))] | None = None,
) -> None:
    """Run monitors on their schedules until stopped, with the status pages.

    It starts a Prefect server if none is configured.

    Parameters
    ----------
    configs
        The monitors' YAML files. Each check reads its file again, so edits take effect.
    port
        The port of the Prefect server on 127.0.0.1.
    limit
        How many checks may run at once. By default one for every four cores.
    """
    monitors = _scheduled(configs)
    from tidegauge.flows.servers import lasting_server, pages_of_prefect
    from tidegauge.flows.serving import serve_monitors
    from tidegauge.ui.server import serving

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Either is the usual way to stop.
    with (
        suppress(KeyboardInterrupt),
        serving(host, pages_port, needs_store=False) as url,
        lasting_server(port) as revive,
    ):
        os.environ[URL_VARIABLE] = os.environ.get(URL_VARIABLE) or url  # For the alerts' links.
        _list(monitors)
        print(f"The status pages are at {url}")
        print(f"Prefect is at {pages_of_prefect()}. Stop with Ctrl-C.", flush=True)
        serve_monitors(monitors, limit=limit or max(1, (os.cpu_count() or 1) // 4), revive=revive)


def deploy(*configs: Path, pool: str, folder: str | None = None) -> None:
    """Schedule monitors on a work pool of the configured Prefect server.

    Parameters
    ----------
    configs
        The monitors' YAML files. Each check reads its file again, on the worker.
    pool
        A work pool whose workers have tidegauge installed.
    folder
        The folder that holds these files on the workers, such as /monitors, if it differs.
    """
    monitors = _scheduled(configs)
    from tidegauge.flows.scheduling import deploy_monitors

    if folder and len({path.name for path in monitors}) < len(monitors):
        raise InputError("two configs have the same file name, so --folder cannot hold both")
    found = deploy_monitors(monitors, pool=pool, folder=folder)
    _list(monitors)
    if folder:
        for file, place in _shared_files(monitors, folder):
            print(f"The workers also need {file}, at {place} if `extends` is a relative path.")
    if found.status != "READY" and not (found.is_push_pool or found.is_managed_pool):
        print(f"No worker is polling yet. Start one: prefect worker start --pool {pool}")


def _scheduled(configs: tuple[Path, ...]) -> dict[Path, Monitor]:
    """The monitors, once all are known to be fit to schedule."""
    if not configs:
        raise InputError("name at least one config file")
    monitors = load_monitors(configs)
    prepare_environment(quiet=False)
    from tidegauge.flows.scheduling import schedule_of

    for monitor in monitors.values():
        schedule_of(monitor)
    return monitors


def _shared_files(monitors: dict[Path, Monitor], folder: str) -> list[tuple[Path, str]]:
    """Each file that is extended, and where it lies as seen from a config in ``folder``."""
    places = {
        (file, posixpath.normpath(f"{folder}/{os.path.relpath(file, path.parent.resolve())}"))
        for path in monitors
        for file in read_layers(path).files[:-1]
    }
    return sorted(places)


def _list(monitors: dict[Path, Monitor]) -> None:
    for monitor in monitors.values():
        silent = "" if monitor.alerts else "; it has no alert channel, so nobody will be notified"
        print(f"tidegauge/{monitor.name}: {monitor.schedule} ({monitor.windows.timezone}){silent}")
