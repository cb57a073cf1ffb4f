"""A data drift monitor whose alerts you can believe."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tidegauge.api import compare
    from tidegauge.errors import TidegaugeError
    from tidegauge.own_task import check
    from tidegauge.results import Result

__all__ = ["Result", "TidegaugeError", "check", "compare"]

_HOMES = {"check": "own_task", "compare": "api", "Result": "results", "TidegaugeError": "errors"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'tidegauge' has no attribute {name!r}")
    return getattr(import_module(f"tidegauge.{_HOMES[name]}"), name)
