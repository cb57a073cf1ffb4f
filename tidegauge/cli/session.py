"""What every command that uses Prefect does first. Prefect is imported only after this."""

import signal
import sys
from contextlib import AbstractContextManager

from tidegauge.config.environment import prepare_environment


def exit_on_sigterm() -> None:
    """Leave by the usual way out, which stops any server that this process started."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def prefect_session() -> AbstractContextManager:
    """A Prefect server to talk to. The libraries load while a temporary one starts."""
    prepare_environment(quiet=True)
    exit_on_sigterm()
    from tidegauge.flows.libraries import import_libraries
    from tidegauge.flows.servers import any_server

    return any_server(meanwhile=import_libraries())
