"""Checks in processes of their own, forked from one that has done the slow imports."""

import multiprocessing
import os
import signal
from pkgutil import resolve_name
from unittest import mock

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tidegauge.flows.check", "great_expectations", "mlflow.pyfunc"])


def start_check(config, as_of, *, killed_after: str | None = None) -> multiprocessing.Process:
    """Start the flow, which gets ``kill -9`` as soon as the function named returns."""
    process = _CONTEXT.Process(target=_check, args=(dict(os.environ), config, as_of, killed_after))
    process.start()
    return process


def _check(environment, config, as_of, killed_after):
    from prefect.settings import temporary_settings

    from tidegauge.flows.check import check_window

    os.environ.clear()
    os.environ.update(environment)
    if killed_after:
        real = resolve_name(killed_after)

        def fatal(*arguments, **keywords):
            real(*arguments, **keywords)
            os.kill(os.getpid(), signal.SIGKILL)

        mock.patch(killed_after, fatal).start()
    with temporary_settings({"api.url": environment["PREFECT_API_URL"]}):
        check_window(str(config), as_of)
