"""``extends``: merging a config with the shared files that it names."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tidegauge.config.document import read_file
from tidegauge.config.variables import Variables
from tidegauge.errors import InputError

MAX_LEVELS = 10
MAX_FILES = 100
SOURCES = ("source", "reference", "performance.labels")
PLACES = {
    "path": ("format", "storage", "time_partitions"),
    "url": ("table", "query"),
    "function": (),
    "model": (),
}
"""The keys of a source that exclude each other, with those that go with each."""


@dataclass
class Layers:
    """The merged ``settings`` of ``files``, the last of which is the monitor's own.

    ``origins`` has the file that set each dotted key.
    """

    files: list[Path] = field(default_factory=list)
    settings: dict[Any, Any] = field(default_factory=dict)
    origins: dict[str, Path] = field(default_factory=dict)

    def holders(self, key: str) -> list[Path]:
        """The files that set ``key``, anything under it, or the list that it is in."""
        leaves = (f"{leaf}." for leaf in _leaves(self.settings))
        near = (x for x in leaves if x.startswith(f"{key}.") or f"{key}.".startswith(x))
        return list(dict.fromkeys(self.origins[leaf[:-1]] for leaf in near))

    def attribute(self, problem: str) -> str:
        """A line of an error, with the shared files that hold its keys."""
        section = match[1] if (match := re.match(r"(\S+): ", problem)) else ""
        unknown = re.findall(r"unknown key '([^']*)'", problem)
        keys = [f"{section}.{key}".lstrip(".") for key in unknown] or [section]
        files = dict.fromkeys(file for key in keys for file in self.holders(key))
        if all(file == self.files[-1] for file in files):
            return problem
        return f"{problem} (in {' and '.join(map(str, files))})"

    def _merge(self, under: Any, over: Any, file: Path, key: str = "") -> Any:
        self.origins[key] = file
        if not isinstance(over, dict):
            return over
        # One channel stands for a list of one, and another's headers must not go to its address.
        merged = dict(under) if isinstance(under, dict) and key != "alerts" else {}
        for name in _excluded_by(over) if key in SOURCES else ():
            merged.pop(name, None)
        for name, value in over.items():
            inner = f"{key}.{name}" if key else str(name)
            merged[name] = self._merge(merged.get(name), value, file, inner)
        return merged

    def _add(self, chain: tuple[Path, ...], variables: Variables) -> None:
        """Merge the files that the chain's last file extends, and then that file itself."""
        file, is_shared = chain[-1], len(chain) > 1
        if file.resolve() in [each.resolve() for each in chain[:-1]]:
            raise InputError(
                f"extends forms a cycle, {' -> '.join(map(str, chain))}; remove one link"
            )
        if len(chain) > MAX_LEVELS + 1 or len(self.files) >= MAX_FILES:
            raise InputError(
                f"extends goes past {MAX_LEVELS} levels or {MAX_FILES} files; use fewer"
            )
        try:
            written = read_file(file)
            if is_shared and written is None:
                written = {}
            if not isinstance(written, dict):
                raise InputError("it holds no settings; `tidegauge init DATA` writes a config")
            parents = _parents(written.pop("extends", None), file, variables)
        except (OSError, InputError) as error:
            if not is_shared:
                raise
            why = f"{error.strerror}; correct the path" if isinstance(error, OSError) else error
            raise InputError(f"{file}, which {chain[-2].name} extends: {why}") from None
        for parent in parents:
            if parent.resolve() not in [each.resolve() for each in self.files]:
                self._add((*chain, parent), variables)
        if is_shared:
            written.pop("name", None)
        self.settings = self._merge(self.settings, written, file)
        self.files.append(file)


def read_layers(path: Path, variables: Variables | None = None) -> Layers:
    """A config with all that it extends. Variables are filled in only in ``extends`` itself."""
    layers = Layers()
    layers._add((path.expanduser().absolute(),), variables or Variables())
    return layers


def _parents(written: Any, file: Path, variables: Variables) -> list[Path]:
    names = [] if written is None else written if isinstance(written, list) else [written]
    names = [variables.expand(name, "extends") for name in names]
    if variables.missing:
        raise InputError("\n".join(variables.missing))
    if not all(name and isinstance(name, str) for name in names):
        raise InputError("extends: give a path or a list of paths, such as ../defaults.yaml")
    paths = (file.parent / Path(name).expanduser() for name in names)
    return [Path(os.path.realpath(path.parent), path.name) for path in paths]


def _excluded_by(source: dict[Any, Any]) -> set[str]:
    given, excluded = {key for key, value in source.items() if value is not None}, set()
    if given & PLACES.keys():
        excluded = {key for place in PLACES.keys() - given for key in (place, *PLACES[place])}
    return excluded | ({"table", "query"} if given & {"table", "query"} else set())


def _leaves(settings: dict[Any, Any], prefix: str = "") -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}"
