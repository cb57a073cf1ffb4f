"""Give types to the text columns of formats that have none, looking at both windows at once.

Alone, a window can mislead: one day's product codes may all be digits, and its dates may all fall
before the 13th.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from tidegauge.config.settings import Columns
from tidegauge.dtypes import match_names, type_of
from tidegauge.errors import InputError
from tidegauge.sources.cells import (
    BLANKS,
    MARKS,
    Cells,
    Kind,
    blanked,
    choose_reading,
    examine,
    trimmed,
)
from tidegauge.sources.table import Table, fold, text_columns


def typed(tables: Sequence[Table], columns: Columns, timezone: str) -> list[Table]:
    """The reference and the current table, with numbers, dates and nulls read from their text."""
    embeddings = frozenset(columns.embedding)
    tables = [replace(t, loose=(t.loose | embeddings) & text_columns(t.schema)) for t in tables]
    if not any(table.loose for table in tables):
        return tables
    declared: dict[str, Kind] = {fold(name): "number" for name in columns.numeric}
    declared |= {fold(n): "text" for n in (*columns.categorical, *columns.text, *columns.image)}
    tables = [table.held() if table.loose else table for table in tables]
    windows = [_Window(table, declared, timezone) for table in tables]
    return [
        window.settled(other, first=window is windows[0])
        for window, other in (windows, windows[::-1])
    ]


def without_sentinels(table: Table) -> Table:
    """With nulls for the ``null_values`` in typed columns too: -200 also stands for -200.0."""
    if not (marks := list(table.parsing.null_values)):
        return table
    numbers = pl.Series(marks).cast(pl.Float64, strict=False).drop_nulls().to_list()
    changes = []
    for index, dtype in enumerate(table.schema.dtypes()):
        column = pl.nth(index)
        if dtype == pl.String:
            changes.append(pl.when(~column.is_in(marks)).then(column))
        elif dtype.is_numeric() and numbers:
            changes.append(pl.when(~column.cast(pl.Float64).is_in(numbers)).then(column))
    return table.having(table.rows.with_columns(changes))


class _Window:
    """One table, with its loose columns examined."""

    def __init__(self, table: Table, declared: dict[str, Kind], timezone: str) -> None:
        self.table = table
        self.cells = {
            raw.name: examine(raw, declared.get(fold(raw.name)), table.parsing, timezone)
            for raw in (table.collect().iter_columns() if table.loose else ())
            if raw.name in table.loose
        }

    def settled(self, other: "_Window", *, first: bool) -> Table:
        """The table, typed in the light of the other window."""
        twins = match_names(list(self.table.schema), list(other.table.schema))
        hints = _sure(other.cells.values()) | _sure(self.cells.values())
        marks = {mark for w in (self, other) for cells in w.cells.values() for mark in cells.marks}
        marks = {mark for mark in marks if mark.lower() not in ("missing", "unknown")}
        columns: list[pl.Expr] = []
        for index, name in enumerate(self.table.schema):
            twin = twins.get(name, "")
            if cells := self.cells.get(name):
                words = self.holds_words(name) if first else other.holds_words(twin)
                if words or cells.kind == "text":
                    nulls = {*BLANKS, *marks} - self.levels(name) - other.levels(twin)
                    values = blanked(cells.text, cells.text.is_in(list(nulls)))
                elif cells.kind == "empty" and other.holds_words(twin):
                    values = blanked(cells.text, cells.text.is_in([*BLANKS, *marks]))
                elif cells.stray and not first and (cells.doubtful or other.is_clean(twin)):
                    # Broken since the reference: left as text, which is reported as invalid data.
                    text = blanked(cells.text, cells.text.is_in(list(cells.marks)))
                    values = next(iter(cells.readings.values())).cast(pl.String).fill_null(text)
                else:
                    values = self._read(name, cells, hints.get(cells.kind, set()))
                columns.append(pl.lit(values).alias(name))
            elif twin in other.cells and self.holds_words(name):
                stored = pl.nth(index).cast(pl.String)
                columns.append(
                    stored.map_batches(_like_loose, pl.String, is_elementwise=True).alias(name)
                )
        return replace(self.table, rows=self.table.rows.with_columns(columns), loose=frozenset())

    def holds_words(self, name: str) -> bool:
        if name in self.cells:
            return self.cells[name].kind == "text"
        return name in self.table.schema and type_of(self.table.schema[name]) == "text"

    def is_clean(self, name: str) -> bool:
        """Whether the column holds numbers or dates and nothing else."""
        if cells := self.cells.get(name):
            return cells.kind in ("number", "date") and not cells.stray
        return name in self.table.schema and type_of(self.table.schema[name]) in ("number", "time")

    def levels(self, name: str) -> set[str]:
        """Marks such as NA that are levels here, since nulls are kept in another way."""
        if name in self.cells:
            text = self.cells[name].text
            return {"NA"} if text.has_nulls() and (text == "NA").any() else set()
        if not self.holds_words(name):
            return set()
        level = self.table.column(name).cast(pl.String).unique().str.strip_chars().alias("level")
        levels = self.table.collect(self.table.rows.select(level))["level"]
        return set(levels.filter(levels.str.contains(MARKS)))

    def _read(self, name: str, cells: Cells, likely: set[str]) -> pl.Series:
        table = self.table
        if cells.kind == "empty":
            return pl.Series(dtype=pl.Null).clear(len(cells.text))
        if cells.doubtful:
            raise InputError(
                f"{table.name}: column {name!r} holds numbers and many words, such as "
                f"{cells.stray!r}; declare it numeric if those mark missing values, or categorical"
            )
        if cells.kind == "number" and not likely and len(cells.readings) > 1:
            likely = {table.likely[cells.text.str.contains(",", literal=True).any()] or ""}
        return choose_reading(cells.readings, likely, cells.text, name, table)


def _sure(columns: Iterable[Cells]) -> dict[Kind, set[str]]:
    """The decimal marks and the orders of day and month that some column leaves in no doubt."""
    sure: dict[Kind, set[str]] = {}
    for cells in columns:
        if len(cells.readings) == 1:
            sure.setdefault(cells.kind, set()).update(cells.readings)
    return sure


def _like_loose(raw: pl.Series) -> pl.Series:
    """Typed text as it would come out of a text file, to be compared with text that did."""
    text = trimmed(raw)
    return blanked(text, text == "")
