"""Telling whoever started a flow in this process which step it is on."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str], None]] = ContextVar("listener", default=lambda step: None)


def announce(step: str) -> None:
    listener.get()(step)
