"""Writing the two windows where a source can read them."""

import io
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.matrix.tables import Tables
from tests.servers import bucket

_FILES = {"csv": "csv", "jsonl": "ndjson", "json": "json", "arrow": "ipc", "xlsx": "excel"}
_FETCH = """
from pathlib import Path
import polars as pl

def rows(start, end):
    table = pl.scan_parquet(Path(__file__).parent / "*/*.parquet")
    return table.filter(pl.col("at").dt.replace_time_zone("UTC").is_between(start, end)).collect()
"""


@dataclass(frozen=True)
class Stored:
    """The two paths for a comparison, if it can read them, and the source for a monitor."""

    paths: list[str] = field(default_factory=list)
    source: dict | None = None


def store(tables: Tables, kind: str, folder: Path, server: Any = None) -> Stored:
    """Write the windows as ``kind`` under ``folder``, or to ``server``, a URL or a ``storage``."""
    sides = [folder / "reference", folder / "current"]
    folder.mkdir()
    if kind in _FILES:
        paths = [side.with_suffix(f".{kind}") for side in sides]
        for side, path in enumerate(paths):
            getattr(tables.window(side), f"write_{_FILES[kind]}")(path)
        return Stored(list(map(str, paths)), {"path": str(folder)})
    if kind == "npy":
        for side, path in enumerate(sides):
            np.save(path, tables.window(side).drop("at").to_numpy())
        return Stored([f"{path}.npy" for path in sides])
    if kind == "delta":
        for side, path in enumerate(sides):
            tables.window(side).write_delta(path)
            tables.window(side).write_delta(folder / "both", mode="append")
        return Stored(list(map(str, sides)), {"path": str(folder / "both")})
    if kind in ("sqlite", "postgres"):
        both = pl.concat([tables.window(0), tables.window(1)])
        url = _to_sqlite(both, folder) if kind == "sqlite" else _to_postgres(both, server)
        return Stored(source={"url": url, "table": "events"})
    for side, path in enumerate(sides):
        path.mkdir()
        for week, part in enumerate(tables.days(side, 7)):
            part.write_parquet(path / f"{week}.parquet", compression="snappy")
    if kind == "function":
        (folder / "fetch.py").write_text(_FETCH)
        return Stored(source={"function": f"{folder}/fetch.py:rows"})
    if kind == "s3":
        lake, prefix = bucket(server), f"lake/{tables.rows}x{tables.columns}"
        for k, path in enumerate(folder.glob("*/*.parquet")):
            with lake.open_output_stream(f"{prefix}/{k}.parquet") as target:
                target.write(path.read_bytes())
        return Stored(source={"path": f"s3://{prefix}", "storage": server})
    return Stored(list(map(str, sides)), {"path": str(folder)})


def _to_sqlite(frame: pl.DataFrame, folder: Path) -> str:
    rows = frame.with_columns(pl.col("at").cast(pl.String)).iter_rows()
    with closing(sqlite3.connect(folder / "events.db")) as database, database:
        database.execute(_create(frame))
        database.executemany(f"insert into events values ({','.join('?' * frame.width)})", rows)
    return f"sqlite:///{folder}/events.db"


def _to_postgres(frame: pl.DataFrame, url: str) -> str:
    import psycopg

    frame.write_csv(text := io.BytesIO(), include_header=False)
    with psycopg.connect(url) as database:
        database.execute(f"drop table if exists events; {_create(frame)}")
        with database.cursor().copy("copy events from stdin with csv") as copy:
            copy.write(text.getbuffer())
    return url


def _create(frame: pl.DataFrame) -> str:
    def sql(dtype: pl.DataType) -> str:
        numbers = "integer" if dtype.is_integer() else "real"  # A row must fit a page of 8 kB.
        return numbers if dtype.is_numeric() else "timestamp" if dtype.is_temporal() else "text"

    columns = (f'"{name}" {sql(dtype)}' for name, dtype in frame.schema.items())
    return f"create table events ({', '.join(columns)})"
