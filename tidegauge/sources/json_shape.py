"""Measure JSON before it is parsed. Polars' time and memory grow fast with depth and with keys."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.jit import jit
from tidegauge.errors import InputError
from tidegauge.sources.limits import DEEPEST, MOST_COLUMNS, limit_depth, limit_grid

_QUOTE, _BACKSLASH, _COLON, _OPEN_OBJECT, _OPEN_LIST, _CLOSE_OBJECT, _CLOSE_LIST = b'"\\:{[}]'
_SLOTS = 2**15


@dataclass(frozen=True)
class Shape:
    """The measures of JSON text.

    Attributes
    ----------
    depths
        The deepest nesting in each of its parts, which NUL bytes separate.
    keys
        The distinct paths of keys, counted until they pass the limit.
    records
        The objects that are not the value of a key.
    documents
        The number of top-level objects and lists.
    """

    size: int
    depths: NDArray[np.int64]
    keys: int
    records: int
    documents: int

    def limit_depth(self, name: str) -> None:
        limit_depth(self.depths.max(), name)

    def limit_keys(self, name: str) -> None:
        if self.keys > MOST_COLUMNS:
            raise InputError(
                f"{name} has more than {MOST_COLUMNS:,} different keys, which is the limit; write "
                "keys that are data, such as ids, as values"
            )
        limit_grid(self.keys * self.records, self.size, name)


def measure(text: bytes | memoryview, parts: int = 1) -> Shape:
    """Measure JSON text without validating it, so any bytes may be given.

    >>> shape = measure(b'{"a": {"b": [1]}} {"a": {"c": "}]"}}')
    >>> shape.depths.tolist(), shape.keys, shape.records
    ([3], 3, 2)
    """
    depths, seen = np.zeros(parts, np.int64), np.zeros(_SLOTS, np.int64)
    stack = np.zeros(DEEPEST + 2, np.int64)
    counts = _scan(np.frombuffer(text, np.uint8), depths, seen, stack)
    return Shape(len(text), depths, *counts)


@jit
def _scan(
    text: NDArray[np.uint8],
    depths: NDArray[np.int64],
    seen: NDArray[np.int64],
    stack: NDArray[np.int64],
) -> tuple[int, int, int]:
    """``seen`` is a hash table of the paths, and ``stack`` has the hash of each open one."""
    keys = records = documents = part = depth = path = word = previous = 0
    quoted = escaped = False
    for place in range(len(text)):
        byte: Any = np.int64(text[place])
        if byte == 0:
            part, depth, path, quoted, escaped = min(part + 1, len(depths) - 1), 0, 0, False, False
        elif quoted:
            quoted = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
            word = (word ^ byte) * 0x100000001B3  # FNV-1a
        elif depth > DEEPEST:
            continue
        elif byte == _QUOTE:
            quoted, word = True, stack[depth] + 0x4BF29CE484222325
        elif byte == _COLON:
            path, slot = word | 1, (word >> 20) % _SLOTS
            while seen[slot] and seen[slot] != path:
                slot = (slot + 1) % _SLOTS
            if not seen[slot] and keys <= MOST_COLUMNS:
                seen[slot], keys = path, keys + 1
        elif byte in (_OPEN_OBJECT, _OPEN_LIST):
            documents += depth == 0
            records += byte == _OPEN_OBJECT and previous != _COLON
            stack[depth + 1] = path if previous == _COLON else stack[depth]
            depth += 1
            depths[part] = max(depths[part], depth)
        elif depth and byte in (_CLOSE_OBJECT, _CLOSE_LIST):
            depth -= 1
        if byte > 32:
            previous = byte
    return keys, records, documents
