"""What every command that uses Prefect does first. Prefect is imported only after this."""

import signal
import sys
from collections.abc import Iterator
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
def prefect_session(*, preload: tuple[str, ...] = ()) -> Iterator[None]:
    """A Prefect server to talk to. Modules are loaded while a temporary one starts."""
    prepare_environment(quiet=True)
    exit_on_sigterm()
    from tidegauge.flows.servers import any_server

    with any_server(meanwhile=lambda: [import_module(name) for name in preload]):
        yield
