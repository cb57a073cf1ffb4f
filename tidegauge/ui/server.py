"""Serving the status pages from a background thread."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import uvicorn

from tidegauge.config.addresses import PAGES_PORT
from tidegauge.config.ports import LOOPBACK
from tidegauge.errors import InputError, TidegaugeError
from tidegauge.monitor.statuses import read_statuses
from tidegauge.report.environment import compile_templates
from tidegauge.ui.access import Access
from tidegauge.ui.app import application

_SHUTDOWN_SECONDS = 5
_USUAL_PORTS = 20


@contextmanager
def serving(
    host: str = LOOPBACK,
    port: int | None = None,
    *,
    mlflow: str | None = None,
    needs_store: bool = True,
) -> Iterator[str]:
    """Serve until the block ends, and yield the URL.

    Without a ``port`` it takes the default or the next free one, and not a random one, so that
    links in alerts still work after a restart.
    """
    app = application(Access.configured(host), mlflow=mlflow)
    with nullcontext() if needs_store else suppress(TidegaugeError, OSError):
        read_statuses()  # This creates or migrates the store, so that no request has to.
    compile_templates()
    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
    )
    with _listen(host, port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        name = socket.gethostname() if host in ("0.0.0.0", "::") else host
        try:
            yield f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(_SHUTDOWN_SECONDS)


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for usual in range(PAGES_PORT, PAGES_PORT + _USUAL_PORTS) if port is None else ():
        with suppress(OSError):
            return socket.create_server((host, usual), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"the pages cannot listen on {host}, port {port or 0} ({error}); give an address of "
            "this machine with --host, and a free port with --pages-port"
        ) from None
