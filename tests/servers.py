"""Real servers for tests and benchmarks, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(look: Callable, seconds: float = 180):
    """The first true value that ``look`` returns."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, f"nothing came of {look} in {seconds} s"
        time.sleep(0.2)
    return found


@contextmanager
def running(
    command: list, *, ready: str | None = None, env: dict | None = None, log: Path | None = None
) -> Iterator[subprocess.Popen]:
    """Run ``command`` until the block ends, first waiting for the URL ``ready`` to answer."""
    with tempfile.TemporaryDirectory() as folder:
        log = log or Path(folder, "output")
        with log.open("ab") as output:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=folder,
                env=os.environ | (env or {}),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

        def answers() -> bool:
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return ready is None or httpx.get(ready).is_success
            return False

        try:
            eventually(answers)
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextmanager
def mlflow_running(folder: Path) -> Iterator[str]:
    """An MLflow server with its store in ``folder``. Gives its URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--workers", 1, "--port", port]
    command += ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    command += ["--artifacts-destination", folder / "artifacts"]
    env = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with running(command, ready=f"{url}/health", env=env):
        yield url


@contextmanager
def prefect_running(folder: Path, **settings: str) -> Iterator[str]:
    """A Prefect server with its database in ``folder``. Gives its API's URL."""
    port = free_port()
    url = f"http://127.0.0.1:{port}/api"
    command = [sys.executable, "-m", "prefect", "server", "start", "--no-ui", "--port", port]
    env = {"PREFECT_HOME": str(folder), "PREFECT_API_URL": url, **settings}
    with running(command, ready=f"{url}/health", env=env, log=folder / "server.log"):
        yield url
