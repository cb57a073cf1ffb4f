"""Reading rows by calling a function that the user supplies."""

import importlib
import runpy

from tidegauge.config.source import Source
from tidegauge.errors import InputError
from tidegauge.sources.failures import explained
from tidegauge.sources.frames import from_memory
from tidegauge.sources.table import Table
from tidegauge.windows import Window


def call_function(source: Source, window: Window | None) -> Table:
    """Call ``module:name`` or ``file.py:name`` with the start and the end, in UTC.

    Both are None for a reference that is the whole of its own source.
    """
    place, _, attribute = (source.function or "").rpartition(":")
    name = source.describe()
    script = source.folder / (place if place.endswith(".py") else f"{place.replace('.', '/')}.py")
    with explained(name, source):
        if script.is_file() or place.endswith(".py"):
            members = runpy.run_path(str(script))
        else:
            members = vars(importlib.import_module(place))
        if not callable(function := members.get(attribute)):
            raise InputError(f"function: {place} has no function {attribute!r}")
        data = function(*((window.start, window.end) if window else (None, None)))
    return from_memory(data, name, source)
