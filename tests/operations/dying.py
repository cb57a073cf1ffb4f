"""Checks in processes of their own, forked from one that has done the slow imports."""

import gc
import multiprocessing
import os
import signal
from pkgutil import resolve_name
from unittest import mock

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "tidegauge.flows.check",
        "tidegauge.tracking.models",
        "tidegauge.tracking.runs",
        "mlflow.pyfunc",
        "great_expectations",
        "fastapi.encoders",
    ]
)


def start(function, *arguments, killed_after: str | None = None) -> multiprocessing.Process:
    """Call a function in a new process, with this one's environment.

    It gets ``kill -9`` as soon as the function that ``killed_after`` names returns.
    """
    given = dict(os.environ), function, arguments, killed_after
    process = _CONTEXT.Process(target=_call, args=given)
    process.start()
    return process


def start_check(config, as_of, *, killed_after: str | None = None) -> multiprocessing.Process:
    """Start the flow."""
    return start(_check, config, as_of, killed_after=killed_after)


def exit_codes(*processes: multiprocessing.Process) -> list[int]:
    """Wait for them all."""
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def _call(environment, function, arguments, killed_after):
    gc.disable()  # It would copy every page that the fork shares.
    os.environ.clear()
    os.environ.update(environment)
    if killed_after:
        real = resolve_name(killed_after)

        def fatal(*arguments, **keywords):
            real(*arguments, **keywords)
            os.kill(os.getpid(), signal.SIGKILL)

        mock.patch(killed_after, fatal).start()
    function(*arguments)


def _check(config, as_of):
    from prefect.settings import temporary_settings

    from tidegauge.flows.check import check_window

    with temporary_settings({"api.url": os.environ["PREFECT_API_URL"]}):
        check_window(str(config), as_of)
