"""From a config file to a monitor."""

import os
from collections.abc import Iterable
from pathlib import Path
from textwrap import indent

from tidegauge.config.document import MAX_BYTES, read_document
from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import Secrets
from tidegauge.config.variables import Variables
from tidegauge.errors import InputError


def load_monitor(path: str | os.PathLike[str]) -> Monitor:
    """Read a config. Its paths are relative to it, and ``${NAME}`` comes from the environment."""
    path = Path(path).expanduser()
    environment = Variables()
    try:
        with path.open("rb") as file:
            written = read_document(file.read(MAX_BYTES + 1))
        if not isinstance(written, dict):
            raise InputError("it holds no settings; `tidegauge init DATA` writes a config")
        given = environment.expand(written)
        if environment.missing:
            raise InputError("\n".join(environment.missing))
        return Monitor.parse(given, folder=path.absolute().parent, variables=environment.used)
    except OSError as error:
        problems = f"{error.strerror}; give the path of a monitor's YAML file"
    except ValueError as error:
        problems = str(error).replace("Field required", "is missing; add it")
    problems = Secrets(environment.used).hide(problems)
    raise InputError(
        f"{path}:" + (f"\n{indent(problems, '  ')}" if "\n" in problems else f" {problems}")
    )


def load_monitors(paths: Iterable[Path]) -> dict[Path, Monitor]:
    """Monitors by their absolute paths. No two may share a name, since it keys their state."""
    monitors = {path.absolute(): load_monitor(path) for path in paths}
    first: dict[str, Path] = {}
    for path, monitor in monitors.items():
        if (other := first.setdefault(monitor.name, path)) != path:
            raise InputError(f"{other} and {path} are both named {monitor.name}; rename one")
    return monitors
