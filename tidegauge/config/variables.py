"""A config's ``${VARIABLES}``."""

import os
import re
from typing import Any

_VARIABLE = re.compile(r"\$(\$?)\{(\w+)(?::-([^}]*))?\}")


class Variables:
    """Fills in variables after parsing, so that their values are never read as YAML."""

    def __init__(self) -> None:
        self.used: dict[str, str] = {}
        self.missing: list[str] = []

    def expand(self, value: Any, *keys: object) -> Any:
        """Fill in the variables. A key without a value is dropped, so it keeps its default."""
        if isinstance(value, dict):
            return {k: self.expand(v, *keys, k) for k, v in value.items() if v is not None}
        if isinstance(value, list):
            return [self.expand(item, *keys, index) for index, item in enumerate(value)]
        if isinstance(value, str):
            return _VARIABLE.sub(lambda match: self._look_up(match, keys), value)
        return value

    def _look_up(self, match: re.Match[str], keys: tuple[object, ...]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        if value := os.environ.get(name):
            self.used[name] = value
            return value
        if default is None:
            key = ".".join(map(str, keys))
            self.missing.append(f"{key}: the environment variable {name} is not set; export it")
        return default or ""
