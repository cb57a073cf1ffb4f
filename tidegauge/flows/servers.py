"""The user's Prefect server or, when none is configured, one of our own on loopback."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context

import httpx
from filelock import FileLock
from prefect import get_client
from prefect.settings import get_current_settings, temporary_settings

from tidegauge.config.redaction import Secrets
from tidegauge.errors import InputError, TransientError

_STARTUP_SECONDS = 180  # Prefect's 20 are too few when several start on a busy machine.
_LOOPBACK = "127.0.0.1"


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


@contextmanager
def any_server(*, meanwhile: Callable[[], object]) -> Iterator[None]:
    """Use the configured server, or else Prefect's temporary one, which stops with this process.

    That one takes seconds to start, in which ``meanwhile`` is called.
    """
    if configured_url():
        yield
        return
    from prefect.server.api.server import SubprocessASGIServer

    server = SubprocessASGIServer()
    with _migrating(), ThreadPoolExecutor(1) as pool:
        started = pool.submit(copy_context().run, server.start, _STARTUP_SECONDS)
        meanwhile()
        started.result()
    with temporary_settings({"api.url": server.api_url}):
        yield


@contextmanager
def lasting_server(port: int) -> Iterator[str]:
    """The configured server, or else a full one with a scheduler and UI. Gives its API's URL."""
    if url := configured_url():
        yield url
        return
    url = f"http://{_LOOPBACK}:{port}/api"
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except (OSError, OverflowError):
        raise InputError(
            f"port {port} is not free; if Prefect is there set PREFECT_API_URL={url}, or choose "
            "another with --port"
        ) from None
    os.environ["PREFECT_API_URL"] = url
    command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "server", "start"]
    command += ["--host", _LOOPBACK, "--port", str(port)]
    # In a session of its own, Ctrl-C does not stop it before the runs that report to it.
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as server:
        try:
            with _migrating():
                _wait_for(server, url)
            with temporary_settings({"api.url": url}):
                yield url
        finally:
            server.terminate()


def _migrating() -> FileLock:
    """Servers start one at a time, since each may be creating the database."""
    return FileLock(get_current_settings().home / "startup.lock")


def _wait_for(server: subprocess.Popen, url: str) -> None:
    deadline = time.monotonic() + _STARTUP_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/health", trust_env=False).is_success:
                return
        time.sleep(0.2)
    raise TransientError("the Prefect server did not start; `prefect server start` shows why")
