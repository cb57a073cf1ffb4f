"""A source that has been opened but perhaps not yet read."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.config.source import Parsing, Source
from tidegauge.dtypes import shape_of
from tidegauge.errors import InputError
from tidegauge.sources.failures import explained
from tidegauge.sources.limits import limit_depth


class Sampled(NamedTuple):
    """How many rows a sample was drawn from, and where each of its own stood among them."""

    rows: int
    positions: NDArray[np.int64]


@dataclass(frozen=True, kw_only=True)
class Table:
    """Rows, with what is needed to type them and to name them in a message.

    Attributes
    ----------
    loose
        The text columns that may hold numbers or dates, because the format does not say.
    likely
        The decimal mark to assume for 1.234 and for 1,234 when no other number settles it.
    optional
        The columns that only some of the files have.
    sparse
        Whether a column without values is left out, as a key is in JSON.
    folders
        Where the paths that it holds may start.
    sampled
        Set if the rows are a sample of their window.
    """

    rows: pl.LazyFrame
    name: str
    parsing: Parsing
    loose: frozenset[str] = frozenset()
    likely: tuple[str | None, str | None] = (".", None)
    optional: frozenset[str] = frozenset()
    sparse: bool = False
    folders: tuple[Path, ...] = ()
    sampled: Sampled | None = None

    @cached_property
    def schema(self) -> pl.Schema:
        with explained(self.name, self.parsing):
            return self.rows.collect_schema()

    @cached_property
    def size(self) -> int:
        return self.collect(self.rows.select(pl.len())).item()

    def column(self, name: str) -> pl.Expr:
        """That column, even if Polars would take its name for a pattern."""
        return pl.nth(self.schema.names().index(name))

    def having(self, rows: pl.LazyFrame) -> Self:
        return replace(self, rows=rows)

    def without(self, names: Collection[str]) -> Self:
        kept = [i for i, name in enumerate(self.schema) if name not in names]
        return self.having(self.rows.select(pl.nth(kept))) if len(kept) < len(self.schema) else self

    def collect(self, rows: pl.LazyFrame | None = None) -> pl.DataFrame:
        """Read these rows, or a query on them."""
        with explained(self.name, self.parsing):
            return (self.rows if rows is None else rows).collect()

    def mapped(
        self, function: Callable[[pl.DataFrame], pl.DataFrame], schema: dict[str, pl.DataType]
    ) -> pl.DataFrame:
        """What a function makes of the rows, of which only a few batches are held at a time."""
        options = {"projection_pushdown": False, "streamable": True}
        return self.collect(self.rows.map_batches(function, schema=schema, **options))

    def held(self) -> Self:
        """Read now, so that it is read once."""
        return self.having(self.collect().lazy())

    def spellings(self, name: str) -> pl.Series:
        """A column's distinct values, as text."""
        cells = self.column(name).unique().drop_nulls().cast(pl.String)
        return self.collect(self.rows.select(cell=cells)).to_series()

    def recoded(self, name: str, spellings: pl.Series, values: pl.Series) -> pl.Expr:
        """That column with a value for each of the spellings, and null for any other."""
        # Not replace_strict, which would build its table anew for each batch of a scan.
        codes = self.column(name).cast(pl.String).cast(pl.Enum(spellings), strict=False)
        return codes.to_physical().map_batches(values.gather, values.dtype, is_elementwise=True)

    def quote(self, cell: object) -> str:
        """A cell, for an error. A monitor's errors are stored and sent, so they show its shape."""
        text = str(cell)[:40]
        return f"a cell like {shape_of(text)!r}" if isinstance(self.parsing, Source) else repr(text)


def flattened(rows: pl.LazyFrame, name: str = "the table") -> pl.LazyFrame:
    """Give each field of a nested record a column, named ``record.field``.

    A column without a name is named by its position, as in a CSV file.
    """
    schema = rows.collect_schema()
    if "" in schema:
        names = (f"column_{i}" for i in count(schema.names().index("")))
        return flattened(rows.rename({"": next(n for n in names if n not in schema)}), name)
    require_distinct(
        [leaf for column in schema.items() for leaf in _leaves(*column, 1, name)], name
    )
    while nested := [i for i, t in enumerate(rows.collect_schema().dtypes()) if t == pl.Struct]:
        rows = rows.unnest(pl.selectors.by_index(nested), separator=".")
    return rows


def _leaves(column: str, dtype: object, depth: int, name: str) -> list[str]:
    limit_depth(depth, name)
    if isinstance(dtype, pl.List):
        _leaves(column, dtype.inner, depth + 1, name)
    if not isinstance(dtype, pl.Struct):
        return [column]
    return [
        x for f in dtype.fields for x in _leaves(f"{column}.{f.name}", f.dtype, depth + 1, name)
    ]


def require_distinct(columns: list[str], name: str) -> None:
    for column, times in Counter(columns).most_common(1):
        if times > 1:
            raise InputError(f"{name} has {times} columns named {column!r}; rename all but one")


def text_columns(schema: pl.Schema) -> frozenset[str]:
    return frozenset(name for name, dtype in schema.items() if dtype == pl.String)


def fold(name: str) -> str:
    """A column's name without its case and stray spaces."""
    return " ".join(name.split()).casefold()
