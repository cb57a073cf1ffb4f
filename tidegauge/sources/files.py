"""Open a file, folder or glob as one table."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import cast

import polars as pl

from tidegauge.config.source import Parsing, Source, Storage
from tidegauge.errors import InputError, MissingSource
from tidegauge.sources.commits import committed
from tidegauge.sources.failures import explained
from tidegauge.sources.formats import READERS, SUFFIXES
from tidegauge.sources.lakes import LAKE_FORMATS, lake_around, lake_at
from tidegauge.sources.listing import Place, locate
from tidegauge.sources.names import require_headers
from tidegauge.sources.parts import Near, Part
from tidegauge.sources.pruning import THREADS, Pruner
from tidegauge.sources.stacking import stack
from tidegauge.sources.storage import File
from tidegauge.sources.table import Table, flattened

_FORMATS = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}
_FEWEST_FILES, _FEWEST_BYTES = 20, 2**25  # Less is as quickly read as looked up.

Trim = Callable[[Table], Table]


def open_files(path: str, parsing: Parsing, trim: Trim = lambda table: table) -> Table:
    """All the rows at ``path``."""
    return Files(path, parsing).open(trim)


class Files:
    """What lies at a path, listed once. Files may differ in their columns and types."""

    def __init__(self, path: str, parsing: Parsing) -> None:
        self._parsing, self._source = parsing, parsing if isinstance(parsing, Source) else None
        source, self._pruner = self._source, cast(Pruner | None, None)
        self._name = name = source.describe() if source else path
        folder, storage = (source.folder, source.storage) if source else (Path(), Storage())
        wanted: str | None = source.format if source else None
        with explained(name, parsing):
            self._place = place = locate(path, folder, storage)
            self._lake = lake_at(place, wanted)
            if not self._lake:
                self._kind, self._files = _data_files(place, wanted, name, parsing)
                if self._kind in ("parquet", "json", *LAKE_FORMATS) and self._files[0].inside.parts:
                    self._lake = lake_around(place, self._files)
        if not self._lake and self._kind in LAKE_FORMATS:
            raise InputError(
                f"{name} is no {self._kind} table; give the table's folder, or remove format"
            )

    def open(self, trim: Trim, near: Near | None = None) -> Table:
        """All the rows, or at least those ``near`` a window.

        Where there are several files, each passes through ``trim``, so that they need not all fit
        in memory.
        """
        name, parsing = self._name, self._parsing
        if self._lake:
            with explained(name, parsing):
                version = self._source.delta_version if self._source else None
                rows = self._lake.scan(self._place, version)
                return Table(rows=flattened(rows), name=name, parsing=parsing)
        files = self._files
        if self._kind == "images":
            paths = [str(Path(file.location).absolute()) for file in files]
            return Table(rows=pl.LazyFrame({"image": paths}), name=name, parsing=parsing)
        if len(files) == 1 and not files[0].partitions:
            table = self._read(0)
        else:
            with explained(name, parsing):
                table = self._open_several(trim, near)
        return replace(table, folders=(Path(files[0].location).parent,))

    def parts(self, near: Near) -> list[Part] | None:
        """The parts with rows in the window, or None if they are unknown or too few to matter."""
        with explained(self._name, self._parsing):
            if self._lake and self._source:
                return self._lake.parts(self._place, self._source, near)
            return pruner.parts(near, self._read_whole) if (pruner := self._pruning(near)) else None

    def _open_several(self, trim: Trim, near: Near | None) -> Table:
        """The first file with each set of columns is opened too, so pruning changes no schema."""
        wanted, others = set(range(len(self._files))), set[int]()
        if near and (pruner := self._pruning(near)):
            wanted, others = set(pruner.holding(near, self._read_whole)), pruner.layouts()

        def read(i: int) -> Table:
            table = self._read(i)
            return trim(table) if i in wanted else table.having(table.rows.clear())

        with ThreadPoolExecutor(THREADS) as pool:
            tables = list(pool.map(read, places := sorted(wanted | others)))
        require_headers(tables, [self._files[i].inside for i in places])
        return stack(list(map(self._with_partitions, tables, places)))

    def _pruning(self, near: Near) -> Pruner | None:
        files = self._files
        is_small = len(files) < _FEWEST_FILES and sum(f.size for f in files) < _FEWEST_BYTES
        if self._source and not (self._pruner or is_small or self._kind == "images"):
            self._pruner = Pruner(files, self._source, near)
        return self._pruner

    def _read_whole(self, place: int) -> Table:
        return self._with_partitions(self._read(place), place)

    def _read(self, place: int) -> Table:
        return self._only if len(self._files) == 1 else self._parse(place)

    @cached_property
    def _only(self) -> Table:
        """A source of one file is parsed once, however many windows are cut from it."""
        return self._parse(0)

    def _parse(self, place: int) -> Table:
        file, name = self._files[place], self._name
        with explained(f"{name} ({file.inside})" if file.inside.parts else name, self._parsing):
            return READERS[self._kind](file, name, self._parsing)

    def _with_partitions(self, table: Table, place: int) -> Table:
        keys = (key for key in self._partitions if table.schema and key.name not in table.schema)
        added = [pl.lit(key[place], key.dtype).alias(key.name) for key in keys]
        return table.having(table.rows.with_columns(added)) if added else table

    @cached_property
    def _partitions(self) -> list[pl.Series]:
        """Each file's value of each key in the Hive paths, as an integer, a date or text."""
        columns = []
        for key in dict.fromkeys(key for file in self._files for key in file.partitions):
            text = pl.Series(key, [f.partitions.get(key) for f in self._files], dtype=pl.String)
            guesses = text.cast(pl.Int64, strict=False), text.str.to_date("%F", strict=False), text
            columns.append(next(g for g in guesses if g.null_count() == text.null_count()))
        return columns


def _data_files(
    place: Place, wanted: str | None, name: str, parsing: Parsing
) -> tuple[str, list[File]]:
    files = committed(place, [file for file in place.files() if not file.is_hidden])
    if not files:
        # A monitor's mount or upload may be back in a moment.
        error = MissingSource if isinstance(parsing, Source) else InputError
        raise error(f"{name}: there is no such file, or no file in it; check the path")
    return _of_one_format(files, wanted, name)


def _of_one_format(files: list[File], wanted: str | None, name: str) -> tuple[str, list[File]]:
    """The format, and the files to read in it. Notes and checksums beside them are passed over."""
    kinds = [_FORMATS.get(file.suffix) for file in files]
    found = {wanted} if wanted else set(filter(None, kinds))
    if len(found) > 1:
        found.discard("json")  # A manifest or a schema.
    if len(found) > 1:
        raise InputError(
            f"{name} holds {' and '.join(sorted(found))} files; choose with a glob such as "
            f"{name.rstrip('/')}/**/*{files[kinds.index(min(found))].suffix}"
        )
    kind = found.pop() if found else "csv"
    return kind, [file for file, its in zip(files, kinds, strict=True) if its == kind] or files
