"""From a config file to a monitor."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from textwrap import indent
from typing import Any

from tidegauge.config.inheritance import PLACES, SOURCES, Layers, read_layers
from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import Secrets
from tidegauge.config.variables import Variables
from tidegauge.errors import InputError


def load_monitor(path: str | os.PathLike[str]) -> Monitor:
    """Read a config. Its paths are relative to it, and ``${NAME}`` comes from the environment."""
    path = Path(path).expanduser()
    environment, layers = Variables(), Layers()
    try:
        layers = read_layers(path, environment)
        given = _expanded(layers.settings, environment)
        _anchor_files(given, layers)
        monitor = Monitor.parse(given, folder=path.absolute().parent, variables=environment.used)
        _anchor_sources(monitor, layers)
        return monitor
    except OSError as error:
        problems = f"{error.strerror}; give the path of a monitor's YAML file"
    except ValueError as error:
        problems = _worded(error)
    problems = "\n".join(map(layers.attribute, problems.splitlines()))
    problems = Secrets(environment.used).hide(problems)
    raise InputError(
        f"{path}:" + (f"\n{indent(problems, '  ')}" if "\n" in problems else f" {problems}")
    )


def parse_monitor(settings: Mapping[str, Any]) -> Monitor:
    """A config that is given as a mapping, as a file in the working directory would be read."""
    if "extends" in settings:
        raise InputError("extends works only in a YAML file; give its path, or merge the mappings")
    environment = Variables()
    try:
        given = _expanded(dict(settings), environment)
        return Monitor.parse(given, folder=Path.cwd(), variables=environment.used)
    except InputError as error:
        raise InputError(Secrets(environment.used).hide(_worded(error))) from None


def _expanded(settings: dict[str, Any], environment: Variables) -> dict[str, Any]:
    given = environment.expand(settings)
    if environment.missing:
        raise InputError("\n".join(environment.missing))
    return given


def _worded(error: ValueError) -> str:
    return str(error).replace("Field required", "is missing; add it")


def load_monitors(paths: Iterable[Path]) -> dict[Path, Monitor]:
    """Monitors by their absolute paths. No two may share a name, since it keys their state.

    A file without a name that another of them extends is no monitor, and is skipped.
    """
    paths = list(paths)
    shared: set[Path] = set()
    nameless: set[Path] = set()
    for path in paths:
        try:
            layers = read_layers(path)
        except (OSError, ValueError):
            load_monitor(path)  # It raises the same error, worded for the user.
            raise
        shared |= {file.resolve() for file in layers.files[:-1]}
        if layers.settings.get("name") is None:
            nameless.add(path.resolve())
    skipped = shared & nameless
    monitors = {p.absolute(): load_monitor(p) for p in paths if p.resolve() not in skipped}
    first: dict[str, Path] = {}
    for path, monitor in monitors.items():
        if (other := first.setdefault(monitor.name, path)) != path:
            raise InputError(f"{other} and {path} are both named {monitor.name}; rename one")
    return monitors


def _anchor_files(given: dict[str, Any], layers: Layers) -> None:
    """Resolve the path of a suite or a model against the shared file that names it."""
    for section, key in (("validation", "suite"), ("models", "text"), ("models", "image")):
        keys = given.get(section)
        if isinstance(keys, dict) and isinstance(keys.get(key), str):
            file = layers.origins[f"{section}.{key}"]
            whole = file.parent / Path(keys[key]).expanduser()
            if file != layers.files[-1] and (key == "suite" or whole.is_dir()):
                keys[key] = str(whole)


def _anchor_sources(monitor: Monitor, layers: Layers) -> None:
    """Resolve a source's relative path against the file that sets it."""
    labels = monitor.performance.labels if monitor.performance else None
    for key, source in zip(SOURCES, (monitor.source, monitor.reference, labels), strict=True):
        if source and source.is_given:
            place = next(place for place in PLACES if getattr(source, place))
            source.start_at(layers.holders(f"{key}.{place}")[0].parent)
