"""Give types to the text columns of formats that have none, looking at both windows at once.

Alone, a window can mislead: one day's product codes may all be digits, and its dates may all fall
before the 13th.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from tidegauge.config.settings import Columns
from tidegauge.errors import InputError
from tidegauge.sources import dates, numbers
from tidegauge.sources.table import Table, fold

# Marks of a missing value in any column, and those that are one only among numbers or dates.
BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "NaT", "<NA>", "\\N")
_MARKS = r"(?i)^(\W*|#\S+|n\.?/?[ad]\.?|nan|null|\(null\)|none|nil|missing|unknown)$"
_TRUTH = {"true": True, "false": False}

_GLANCE = 200  # Cells enough to tell plain words from anything else.
_FEW_WORDS, _MANY_NUMBERS, _STRAY_SHARE = 3, 12, 0.05


@dataclass(frozen=True, kw_only=True)
class _Column:
    """One window's trimmed cells, and the ways to read them as something other than text."""

    cells: pl.Series
    kind: Literal["empty", "text", "number", "date", "boolean"]
    readings: dict[str, pl.Series]
    stray: str | None = None
    marks: frozenset[str] = frozenset()


def typed(tables: Sequence[Table], columns: Columns, timezone: str) -> list[Table]:
    """The tables, reference first, with numbers, dates, booleans and nulls read from their text."""
    frames = [table.collect() if table.loose else None for table in tables]
    seen = [
        {
            name: _examine(frame[name], table, columns, timezone)
            for name in (frame.columns if frame is not None else ())
            if name in table.loose and frame is not None
        }
        for table, frame in zip(tables, frames, strict=True)
    ]
    marks = {mark for window in seen for column in window.values() for mark in column.marks}
    result = []
    for side, (table, frame) in enumerate(zip(tables, frames, strict=True)):
        if frame is None:
            result.append(table)
            continue
        hints = _hints([seen[side]]) or {}
        hints = _hints(seen) | hints
        read = []
        for name, column in seen[side].items():
            twins = [
                (other, twin, window.get(twin))
                for other, window in zip(tables, seen, strict=True)
                for twin in other.schema
                if fold(twin) == fold(name)
            ]
            read.append(_settle(name, column, table, twins, hints, marks).alias(name))
        result.append(replace(table, rows=frame.with_columns(read).lazy(), loose=frozenset()))
    return result


def choose_reading(
    found: dict[str, pl.Series], hints: set[str], cells: pl.Series, name: str, table: Table
) -> pl.Series:
    """The one way to read a column, or else a refusal that names the setting which decides."""
    first, *rest = found.values()
    if not rest or not len(differ := cells.filter(first.ne_missing(rest[0]))):
        return first
    if len(likely := hints & set(found)) == 1:
        return found[likely.pop()]
    key = "date_format" if first.dtype.is_temporal() else "decimal"
    raise InputError(
        f"{table.name}: {differ.min()!r} in column {name!r} can be read in two ways; set "
        f"{table.setting(key)} to {' or '.join(map(repr, found))}"
    )


def _examine(raw: pl.Series, table: Table, columns: Columns, timezone: str) -> _Column:
    declared = {
        fold(name): "text" for name in (*columns.categorical, *columns.text, *columns.image)
    }
    declared |= {fold(name): "number" for name in columns.numeric}
    wanted, parsing = declared.get(fold(raw.name)), table.parsing
    cells = raw.alias("cell").str.strip_chars()
    cells = _blank(cells, cells.is_in(["", *parsing.null_values]))
    text = _Column(cells=cells, kind="text", readings={})
    if cells.null_count() == len(cells):
        return replace(text, kind="empty")
    glance = cells.drop_nulls().gather_every(1 + len(cells) // _GLANCE)
    glance = glance.filter(~glance.str.contains(_MARKS))
    if (
        wanted != "number"
        and len(glance)
        and not glance.str.contains(r"(?i)\d|^(true|false)$").any()
    ):
        return text
    unusual = cells.filter(cells.cast(pl.Float64, strict=False).is_null()).drop_nulls().unique()
    marks = frozenset(unusual.filter(unusual.str.contains(_MARKS) | unusual.is_in(BLANKS)))
    values = _blank(cells, cells.is_in([*marks, "nan", "NaN"]))
    if values.null_count() == len(values):
        return replace(text, kind="empty")
    if glance.str.to_lowercase().is_in(list(_TRUTH)).all() and len(glance):
        truth = values.str.to_lowercase().replace_strict(_TRUTH, default=None)
        if truth.null_count() == values.null_count():
            return replace(text, kind="boolean", readings={"": truth})
    spelt = dates.look_like_dates(glance) & glance.cast(pl.Float64, strict=False).is_null()
    if wanted is None and len(glance) and spelt.all():
        found = dates.readings(values, parsing.date_format, timezone)
        if next(iter(found.values())).null_count() == values.null_count():
            return replace(text, kind="date", readings=found)
    found = numbers.readings(values, parsing.decimal)
    read = next(iter(found.values()))
    words = values.filter(read.is_null()).drop_nulls()
    number = replace(text, kind="number", readings=found, marks=marks - {"missing", "unknown"})
    if wanted == "number":
        return number if len(words) < values.count() else text
    if not len(words):
        return text if _are_codes(values) else replace(number, marks=number.marks)
    rare = len(words) <= _STRAY_SHARE * values.count()
    few = words.n_unique() <= _FEW_WORDS and read.drop_nulls().n_unique() > _MANY_NUMBERS
    measured = read.dtype.is_float() and len(words) <= read.count()
    stray = wanted is None and (rare or few or measured) and not _are_codes(values)
    return replace(text, stray=str(words.min())) if stray else text


def _are_codes(values: pl.Series) -> bool:
    """Whether digits are names: postcodes with a leading zero, or keys too long for a number."""
    if not values.str.contains(r"^\d+$").head(_GLANCE).all():
        return False
    width = values.str.len_bytes()
    padded = values.str.contains(r"^0\d{3,}$").any()
    return padded or bool(
        ((width > 18) & values.cast(pl.Int64, strict=False).is_null()).any()
        and values.str.contains(r"^\d+$").all()
    )


def _hints(windows: Sequence[dict[str, _Column]]) -> dict[str, set[str]]:
    """The decimal marks and orders of day and month that some column is sure of."""
    hints: dict[str, set[str]] = {}
    for window in windows:
        for column in window.values():
            if len(column.readings) == 1:
                hints.setdefault(column.kind, set()).update(column.readings)
    return hints


def _settle(
    name: str,
    column: _Column,
    table: Table,
    twins: list[tuple[Table, str, _Column | None]],
    hints: dict[str, set[str]],
    marks: set[str],
) -> pl.Series:
    """One window's column, given the same column in every window, the reference's first."""
    first, first_name, reference = twins[0]
    stored = first.schema[first_name]
    words = reference.kind == "text" if reference else not stored.is_numeric() and _is_text(stored)
    if column.stray and not (words and first is not table):
        raise InputError(
            f"{table.name}: column {name!r} holds numbers and also {column.stray[:40]!r}. If that "
            f"marks a missing value, add it to {table.setting('null_values')}; if the column holds "
            "codes, name it as categorical"
        )
    if column.kind in ("text", "empty") or words:
        levels = _levels(twins)
        cells = _blank(column.cells, column.cells.is_in(list({*BLANKS, *marks} - levels)))
        if column.kind == "empty" and not words:
            return pl.Series([None] * len(cells), dtype=pl.Null)
        return cells
    likely = hints.get(column.kind, set())
    if column.kind == "number" and not likely and len(column.readings) > 1:
        likely = {table.likely[column.cells.str.contains(",", literal=True).any()] or ""}
    return choose_reading(column.readings, likely, column.cells, name, table)


def _levels(twins: list[tuple[Table, str, _Column | None]]) -> set[str]:
    """Marks such as NA that are levels after all, since nulls are kept in another way."""
    levels: set[str] = set()
    for table, name, column in twins:
        if column is None and _is_text(table.schema[name]):
            text = table.column(name).cast(pl.String)
            query = table.rows.select(text.filter(text.is_in(BLANKS) | text.str.contains(_MARKS)))
            levels.update(table.collect(query.unique()).to_series())
        elif column is not None and column.cells.has_nulls():
            levels.update(column.cells.filter(column.cells.is_in(["NA"])).head(1))
    return levels


def _is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def _blank(cells: pl.Series, where: pl.Series) -> pl.Series:
    return cells.set(where.fill_null(False), None) if where.any() else cells
