"""The user's Prefect server or, when none is configured, one of our own on loopback."""

import atexit
import os
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

import httpx
from filelock import FileLock
from prefect import get_client
from prefect.settings import Settings, get_current_settings, temporary_settings

from tidegauge.config.ports import LOOPBACK, free_port
from tidegauge.config.redaction import Secrets
from tidegauge.config.tether import tethered
from tidegauge.errors import TransientError

LOCAL_UI = f"http://{LOOPBACK}:4200"
LEASES_ON_DISK = "prefect.server.concurrency.lease_storage.filesystem"
_STARTUP_SECONDS = 180
_STARTED: dict[str, ExitStack] = {}


def configured_url() -> str | None:
    """The configured server's API, which has just answered, or None if there is none."""
    url = get_current_settings().api.url
    if url:
        with get_client(sync_client=True) as client:
            try:
                client.hello().raise_for_status()
            except httpx.HTTPError as error:
                raise TransientError(
                    f"Prefect at {Secrets({}).hide(url)} did not answer ({type(error).__name__}); "
                    "start it, or correct or unset PREFECT_API_URL"
                ) from None
    return url


def any_server(meanwhile: Iterable[object] = ()) -> AbstractContextManager[Settings]:
    """Settings for the configured server, or else a temporary one, which stops with this process.

    A temporary server takes seconds to start, and ``meanwhile`` is advanced until it has.
    It shares its database with ``tidegauge serve``, so links to its runs lead there.
    """
    if url := configured_url():
        return temporary_settings({"api.url": url})
    port = free_port()
    url = f"http://{LOOPBACK}:{port}/api"
    _start(url, ["tidegauge.flows.temporary", LOOPBACK, str(port)], meanwhile)
    return temporary_settings({"api.url": url, "ui_url": get_current_settings().ui_url or LOCAL_UI})


@contextmanager
def lasting_server(port: int) -> Iterator[Callable[[], None]]:
    """Use the configured server, or else a full one with a scheduler and UI.

    Gives a function that starts our own server again if it has died.
    """
    if get_current_settings().api.url:
        yield lambda: None
        return
    url = f"http://{LOOPBACK}:{port}/api"
    free_port(port, remedy=f"if Prefect is there set PREFECT_API_URL={url}")
    os.environ["PREFECT_API_URL"] = url
    command = f"prefect --no-prompt server start --host {LOOPBACK} --port {port}".split()
    server = _start(url, command)

    def revive() -> None:
        nonlocal server
        if server.poll() is not None:
            server = _start(url, command)

    with temporary_settings({"api.url": url}):
        yield revive


def pages_of_prefect() -> str:
    """The address of the server in use, fit to show."""
    return Secrets({}).hide(str(get_current_settings().api.url).removesuffix("/api"))


def _start(url: str, command: list[str], meanwhile: Iterable[object] = ()) -> subprocess.Popen:
    """Servers start one at a time, since each may be creating the database."""
    home = get_current_settings().home
    defaults = {
        # A slot is kept in the database. Were its lease lost in a restart, nothing would free it.
        "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": LEASES_ON_DISK,
        # By default the pages are unpacked into site-packages, which may be read-only.
        "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
    }
    with FileLock(home / "startup.lock"):
        stack = _STARTED.setdefault(url, ExitStack())
        stack.close()  # What is left of an earlier server there.
        atexit.register(stack.close)  # Not before, since Prefect sends its last events at exit.
        with (home / "server.log").open("wb") as log:
            server = stack.enter_context(tethered(*command, env=defaults | os.environ, log=log))
        if not _is_up(server, url, iter(meanwhile)):
            raise TransientError(
                f"the Prefect server did not start; see {log.name}, and that the disk is not full"
            )
    return server


def _is_up(server: subprocess.Popen, url: str, meanwhile: Iterator[object]) -> bool:
    """Wait for the server, and take a step of ``meanwhile`` in place of each pause."""
    deadline = time.monotonic() + _STARTUP_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(f"{url}/health").is_success:
                    return True
            if not next(meanwhile, None):
                time.sleep(0.05)
    return False
