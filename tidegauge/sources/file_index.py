"""What each file of a source held when it was last opened, kept in the home's cache."""

import json
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from tidegauge.config.cache import read_cached, write_cached
from tidegauge.config.source import Parsing, Source
from tidegauge.sources.parts import MICROSECONDS_A_DAY, Near, digest
from tidegauge.sources.table import Table


class Seen(NamedTuple):
    """One version of a file.

    ``days`` has the first and last time and the number of rows of each UTC day, or is None if the
    file alone does not tell its times. ``columns`` is a digest of its ``width`` columns.
    """

    version: str | None
    days: list[tuple[int, int, int]] | None
    columns: str
    width: int

    @classmethod
    def of(cls, table: Table, version: str | None, near: Near) -> "Seen":
        days = None
        if (times := near.times(table)) is not None:
            moments = np.sort(times.dt.epoch("us").drop_nulls().to_numpy())
            parts = np.split(moments, np.flatnonzero(np.diff(moments // MICROSECONDS_A_DAY)) + 1)
            days = [(int(part[0]), int(part[-1]), len(part)) for part in parts if len(part)]
        return cls(version, days, digest(list(table.schema.items())), len(table.schema))


class FileIndex:
    """The files of one source, by their paths below its folder. Losing it costs only time."""

    def __init__(self, source: Source, near: Near) -> None:
        settings = source.model_dump(include={*Parsing.model_fields, "path", "format"})
        place = source.folder, source.storage.endpoint_url
        self._name = f"files/{digest((settings, place, near.time_column, near.timezone))}.json"
        self._seen: dict[str, Seen] = {}
        with suppress(ValueError, TypeError, AttributeError):
            stored = json.loads(read_cached(self._name) or "{}")
            self._seen = {name: Seen(*fields) for name, fields in stored.items()}

    def get(self, name: str, version: str | None) -> Seen | None:
        seen = self._seen.get(name)
        return seen if seen and seen.version == version else None

    def save(self, seen: dict[str, Seen]) -> None:
        self._seen = {name: each for name, each in seen.items() if each.version}
        write_cached(self._name, json.dumps(self._seen).encode())
