"""Reading YAML with limits on its size, and without repeated keys or implicit types."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import yaml

from tidegauge.errors import InputError

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep; flatten it"
_TOO_MANY = f"it expands past {MAX_VALUES:,} values or 1 MB; use shorter lists or fewer aliases"
_TAG = "tag:yaml.org,2002:"
_INTEGER = r"[-+]?(0|[1-9][0-9_]{0,30})"
_TYPED = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": _INTEGER,
    "float": rf"({_INTEGER}\.[0-9]*|[-+]?\.[0-9]+)([eE][-+]?[0-9]+)?|{_INTEGER}[eE][-+]?[0-9]+",
    "merge": "<<",
}
_REMEDIES = {
    r"'\t'": "indent with spaces, not tabs",
    "alias": "put quotes around a value that begins with *",
    "escape": "use single quotes around a value with backslashes",
    "document": "keep one monitor in each file",
    "": "check the indentation, and put quotes around values with ${...}, ':' or '#'",
}


class _Loader(yaml.SafeLoader):
    """Reads ``no``, ``on``, ``007``, ``06:00`` and dates as text. Each setting converts its own."""

    yaml_implicit_resolvers: ClassVar = {  # type: ignore[misc]
        None: [(_TAG + kind, re.compile(f"({pattern})$")) for kind, pattern in _TYPED.items()]
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        if getattr(event := self.peek_event(), "tag", None):
            raise InputError(f"line {event.start_mark.line + 1} has a !tag; remove it or quote it")
        return super().compose_node(parent, index)


def read_file(path: Path) -> Any:
    """As ``read_document``, without reading more of a large file than it takes to refuse it."""
    with path.open("rb") as file:
        return read_document(file.read(MAX_BYTES + 1))


def read_document(content: bytes) -> Any:
    """The data in a YAML file. An error gives the line, never its text, which may be secret."""
    if len(content) > MAX_BYTES:
        raise InputError(f"it is over {MAX_BYTES:,} bytes; give the monitor's YAML, not its data")
    _limit_events(content)
    try:
        loader = _Loader(content)
        if root := loader.get_single_node():
            _inspect(root)
        return root and loader.construct_document(root)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except yaml.MarkedYAMLError as error:
        reason = f"{error.context} {error.problem}"
        remedy = next(remedy for sign, remedy in _REMEDIES.items() if sign in reason)
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"line {line} is not valid YAML; {remedy}") from None
    except yaml.YAMLError:
        raise InputError("it is not UTF-8 text; give the monitor's YAML, saved as UTF-8") from None


def _limit_events(content: bytes) -> None:
    """A first pass with the C parser, since the one in Python takes seconds to reach a limit."""
    values = depth = 0
    with suppress(yaml.YAMLError, ValueError):  # The second pass explains these.
        for event in yaml.parse(content, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            values += isinstance(event, yaml.NodeEvent)
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or values > MAX_VALUES:
                break
    if depth > MAX_DEPTH or values > MAX_VALUES:
        raise InputError(_TOO_DEEP if depth > MAX_DEPTH else _TOO_MANY)


def _inspect(root: yaml.Node) -> None:
    """Walk the document with its aliases expanded, and stop at the limits."""
    waiting, values, characters = [(root, 1)], 0, 0
    while waiting:
        node, depth = waiting.pop()
        if depth > MAX_DEPTH:
            raise InputError(_TOO_DEEP)
        values += 1
        if values > MAX_VALUES or characters > MAX_BYTES:
            raise InputError(_TOO_MANY)
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        elif isinstance(node, yaml.MappingNode):
            _refuse_repeats([key for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
            waiting += [(child, depth + 1) for pair in node.value for child in pair]
        else:
            waiting += [(child, depth + 1) for child in node.value]


def _refuse_repeats(keys: list[yaml.ScalarNode]) -> None:
    lines: dict[str, int] = {}
    for key in keys:
        line = key.start_mark.line + 1
        if key.value in lines:
            raise InputError(f"{key.value} is on lines {lines[key.value]} and {line}; keep one")
        lines[key.value] = line
