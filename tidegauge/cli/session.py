"""What every command that uses Prefect does first. Prefect is imported only after this."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib import import_module

from tidegauge.config.environment import prepare_environment
from tidegauge.errors import InputError


def parse_time(option: str, text: str) -> datetime:
    """A date or time in ISO form. Without a zone it is on the monitor's clock."""
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise InputError(
            f"{option}: {text!r} is not a time; write it like 2025-03-31 or 2025-03-31T06:00Z"
        ) from None


def exit_on_sigterm() -> None:
    """Leave by the usual way out, which stops any server that this process started."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


@contextmanager
def prefect_session(meanwhile: Callable[[], None] = lambda: None) -> Iterator[None]:
    """A Prefect server to talk to. ``meanwhile`` is called while a temporary one starts."""
    prepare_environment(quiet=True)
    exit_on_sigterm()
    from tidegauge.flows.servers import any_server

    with any_server(meanwhile=meanwhile):
        yield


def load_libraries() -> None:
    """Import all that a check needs, which takes about as long as a server takes to start."""
    from tidegauge.tracking.backend import prepare_mlflow

    prepare_mlflow()
    for name in ("tidegauge.flows.check", "tidegauge.tracking.runs", "great_expectations"):
        import_module(name)
