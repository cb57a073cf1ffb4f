"""Open a file, folder or glob as one table."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl

from tidegauge.config.source import Parsing, Source, Storage
from tidegauge.errors import InputError, MissingSource
from tidegauge.sources.failures import explained, needing
from tidegauge.sources.formats import READERS, SUFFIXES
from tidegauge.sources.listing import list_files, storage_options
from tidegauge.sources.storage import File
from tidegauge.sources.table import Table, flattened, fold

_FORMATS = {suffix: name for name, suffixes in SUFFIXES.items() for suffix in suffixes}


def open_files(
    path: str, parsing: Parsing, trim: Callable[[Table], Table] = lambda table: table
) -> Table:
    """All the rows at ``path``. Files may differ in their columns and types.

    Where there are several, each passes through ``trim``, so that they need not all fit in memory.
    """
    source = parsing if isinstance(parsing, Source) else None
    name = source.describe() if source else path
    folder, storage = (source.folder, source.storage) if source else (Path(), Storage())
    wanted: str | None = source.format if source else None
    with explained(name, parsing):
        files = list_files(path, folder, storage)
        if wanted == "delta" or any(f.inside.parts[:1] == ("_delta_log",) for f in files):
            return _delta(path if "://" in path else str(folder / path), storage, name, parsing)
    files = [
        f
        for f in files
        if not any(part.startswith((".", "_", "~$")) and "=" not in part for part in f.inside.parts)
    ]
    if not files:
        # A monitor's mount or upload may be back in a moment.
        error = MissingSource if source else InputError
        raise error(f"{name}: there is no such file, or no file in it; check the path")
    kind, files = _of_one_format(files, wanted, name)
    if kind == "images":
        paths = [str(Path(file.location).absolute()) for file in files]
        return Table(rows=pl.LazyFrame({"image": paths}), name=name, parsing=parsing)

    def read(file: File) -> Table:
        with explained(f"{name} ({file.inside})" if file.inside.parts else name, parsing):
            return READERS[kind](file, name, parsing)

    if len(files) == 1 and not files[0].partitions:
        table = read(files[0])
    else:
        with ThreadPoolExecutor(8) as pool, explained(name, parsing):
            tables = list(pool.map(lambda file: trim(read(file)), files))
            table = _stacked(tables, _partitions(files))
    return replace(table, folders=(Path(files[0].location).parent,))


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


def _delta(path: str, storage: Storage, name: str, parsing: Parsing) -> Table:
    needing("deltalake", extra="delta")
    options = storage_options(storage) if "://" in path else None
    version = parsing.delta_version if isinstance(parsing, Source) else None
    rows = pl.scan_delta(path, version=version, storage_options=options)
    return Table(rows=flattened(rows), name=name, parsing=parsing)


def _partitions(files: list[File]) -> pl.DataFrame:
    """A row for each file, with the values in its Hive path as integers, dates or text."""
    keys = dict.fromkeys(key for file in files for key in file.partitions)
    columns = []
    for key in keys:
        text = pl.Series([file.partitions.get(key) for file in files], dtype=pl.String)
        guesses = text.cast(pl.Int64, strict=False), text.str.to_date("%F", strict=False), text
        columns.append(next(g for g in guesses if g.null_count() == text.null_count()).alias(key))
    return pl.DataFrame(columns)


def _stacked(tables: list[Table], partitions: pl.DataFrame) -> Table:
    """One table from many, with each column spelt as in the first that has it."""
    spelt: dict[str, str] = {}
    types: dict[str, list[pl.DataType]] = {}
    parts, loose = [], set[str]()
    for index, table in enumerate(tables):
        if not (schema := table.schema):
            continue
        names = {name: name if name in types else spelt.get(fold(name), name) for name in schema}
        rows = table.rows.rename(names).with_columns(
            pl.lit(values[index], values.dtype).alias(values.name)
            for values in partitions
            if values.name not in schema
        )
        for old, new in names.items():
            spelt.setdefault(fold(new), new)
            types.setdefault(new, []).append(schema[old])
        loose.update(names[name] for name in table.loose)
        parts.append(rows)
    if not parts:
        return tables[0]
    # Numbers in one file and text in another become text, to be typed window by window.
    loose |= {
        name
        for name, seen in types.items()
        if pl.String in seen
        and any(t.is_numeric() or t.is_temporal() or t == pl.Boolean for t in seen)
    }
    rows = pl.concat(parts, how="diagonal_relaxed")
    # 0.1 in 32 bits is not 0.1 in 64, so the narrower width has to win.
    widened = [
        i
        for i, (name, dtype) in enumerate(rows.collect_schema().items())
        if dtype == pl.Float64 and pl.Float32 in types.get(name, ())
    ]
    return replace(
        tables[0],
        rows=rows.with_columns(pl.nth(widened).cast(pl.Float32)) if widened else rows,
        loose=frozenset(loose),
        optional=frozenset(name for name, seen in types.items() if len(seen) < len(parts)),
    )
