"""Infer each column's type, and how its text is read, from the reference window."""

import re
from collections.abc import Sequence
from typing import cast

import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.dtypes import match_names, type_of
from tidegauge.encoding.epochs import look_like_epochs
from tidegauge.encoding.levels import distinct
from tidegauge.encoding.pictures import holds_images
from tidegauge.errors import InputError
from tidegauge.schema import dates, numbers
from tidegauge.schema import text as texts
from tidegauge.schema.model import Column, ColumnType, Schema
from tidegauge.sources.limits import LONGEST_VECTOR, limit_cells, limit_vector
from tidegauge.sources.table import Table

STRAY_SHARE = 0.05
"""Up to this share of a column's cells may be words among its numbers or dates."""

_TIME_WORD = r"(^|[\W_])(time|ts|at|date|datetime|created|updated)([\W_](s|ms|us|ns|utc))?$"
_TIME_NAME = rf"(?i:timestamp|epoch|{_TIME_WORD})|[a-z](At|Time|Date)$"
_LIST_START = r"[-+\d.eE\s,;|\[\]]{1000}"
_MORE_THAN_WORDS = r"[\pN\[{,;|]|(?i:inf|nan|true|false)"
"""What some cell must hold for its column to be read as anything but text."""
_PROBED_ROWS, _PROBED_CELLS, _GLANCE = 100_000, 2_000_000, 200
_FEW_WORDS, _MANY_NUMBERS = 3, 12


def infer_types(schema: Schema, tables: Sequence[Table], settings: Settings) -> Schema:
    """Infer a type for each column that is not settled yet.

    The current window may be broken, so it is used only where the reference has no values.
    """
    columns = dict(schema.columns)
    twins = [match_names(list(columns), list(table.schema)) for table in tables]
    settled = [{twin[n] for n in twin if columns[n].settled} for twin in twins]
    probes = [_probe(table.without(names)) for table, names in zip(tables, settled, strict=True)]
    names = [*columns]
    for probe in probes:
        names += sorted(set(probe.columns) - set(match_names(names, probe.columns).values()))
    twins = [match_names(names, probe.columns) for probe in probes]
    reader = _Reader(settings, schema.records)
    for name in names:
        sides = [
            (table, probe[twin[name]].alias("cell"))
            for table, probe, twin in zip(tables, probes, twins, strict=True)
            if name in twin
        ]
        if sides and (column := reader.column(name, sides)):
            columns[name] = column.having(since=columns[name].since) if name in columns else column
    formats = {*schema.formats, *texts.certain_formats(reader.readings)}
    marks = {mark for mark in reader.marks if mark.lower() not in ("missing", "unknown")}
    return schema.having(
        columns=columns,
        formats=tuple(sorted(formats)),
        null_marks=tuple(sorted({*schema.null_marks, *marks})),
    )


def _probe(table: Table) -> pl.DataFrame:
    """Sample evenly spaced rows. In a large table, plain numeric columns are not read."""
    count = max(min(_PROBED_ROWS, _PROBED_CELLS // max(len(table.schema), 1)), 10 * _GLANCE)
    plain = {n for n, t in table.schema.items() if t.is_numeric() and not re.search(_TIME_NAME, n)}
    if table.size > _PROBED_ROWS:
        table = table.having(table.rows.with_columns(pl.lit(0).alias(name) for name in plain))
    probe = table.collect(table.rows.gather_every(1 + table.size // count))
    limit_cells(probe, table.name)
    return probe


class _Reader:
    """Infers one column at a time, and gathers the formats and null marks that it meets."""

    def __init__(self, settings: Settings, records: tuple[str, ...]) -> None:
        self.settings, self.records = settings, records
        self.readings: list[texts.Readings] = []
        self.marks: set[str] = set()

    def column(self, name: str, sides: list[tuple[Table, pl.Series]]) -> Column:
        """Infer a column from its cells in each window that has it, the reference first."""
        declared = self.settings.columns
        literal = sorted({mark for side in sides for mark in _literal_marks(name, *side)})
        for table, cells in sides:
            alone, free = len(table.schema) == 1, name not in declared.declared
            if name in declared.image or (free and holds_images(cells, alone=alone)):
                return Column(name=name, type="image")
            column = self._typed(name, table, cells, [other for _, other in sides])
            if column.type != "empty":
                break
        if name in declared.embedding and column.type not in ("vector", "empty"):
            raise InputError(
                f"columns.embedding: {name!r} does not hold lists of numbers; write them like "
                "[0.1, 0.2], or list the column under columns.text"
            )
        sparse = table.sparse or name in table.optional
        return column.having(
            literal=tuple(literal), optional=sparse and 2 * cells.null_count() > len(cells)
        )

    def _typed(self, name: str, table: Table, cells: pl.Series, sides: list[pl.Series]) -> Column:
        declared, found, unit = self.settings.columns, cast(ColumnType, type_of(cells.dtype)), None
        if name == self.settings.time_column:
            found = "time"
        elif not cells.count():
            found = "empty"
        elif name in self.records:
            found = "other"
        elif name in (*declared.categorical, *declared.text) and found in ("text", "number"):
            found = "text"
        elif found == "text":
            cells = cells.cast(pl.String)
            cells = texts.blanked(cells, cells.is_in(table.parsing.null_values))
            found, read = self._from_text(name, table, cells, sides)
            unit = numbers.shared_unit(cells) if found == "number" else None
            cells = read
        if found == "number" and self._is_epoch(name, cells):
            found = "time"
        if isinstance(cells.dtype, pl.List | pl.Array) and found != "empty":
            column = _nested(name, cells, name in declared.embedding)
            limit_vector(column.size or 0, f"{table.name}: column {name!r}")
            return column
        return Column(name=name, type=found, unit=unit)

    def _from_text(
        self, name: str, table: Table, raw: pl.Series, sides: list[pl.Series]
    ) -> tuple[ColumnType, pl.Series]:
        """Infer the type that a text column stands for, and parse its values.

        In a typed format such as Parquet, text stays text unless every cell parses as another type.
        """
        settings, loose, parsing = self.settings, name in table.loose, table.parsing
        declared = settings.columns
        if not loose and name in (*settings.segments, settings.unit, declared.key):
            return "text", raw
        if not loose and not parsing.decimal:
            parsing = parsing.model_copy(update={"decimal": "."})
        present = raw.drop_nulls()
        if present.estimated_size() > LONGEST_VECTOR and re.match(_LIST_START, present[0]):
            length = present.head(1).str.count_matches(r"[^\s,;|\[\]]+").item()
            limit_vector(length, f"{table.name}: column {name!r}")
        glance = texts.without_marks(present.gather_every(1 + len(present) // _GLANCE))[0]
        forced: list[ColumnType] = ["number"] if name in declared.numeric else []
        forced += ["list"] if name in declared.embedding else []
        for as_type in forced or _candidates(glance.drop_nulls(), loose):
            text, marks = texts.without_marks(raw)
            if not text.count():
                return "empty" if loose or marks <= {""} else "text", raw
            found = texts.readings(text, as_type, parsing, "UTC")
            read = next(iter(found.values()))
            words = text.filter(read.is_null()).drop_nulls()
            if as_type == "number" and name in declared.numeric:
                fits = True
            elif as_type == "number" and _are_codes(text, read, words, loose):
                fits = False
            elif as_type == "number" and loose:
                fits = _are_numbers(read, words, name, table)
            else:
                allowed = (
                    max(1, STRAY_SHARE * text.count()) if loose and as_type != "boolean" else 0
                )
                fits = read.count() > 0 and len(words) <= allowed
            if fits:
                self.marks |= marks if as_type == "number" else set()
                self.readings.append(found)
                if texts.is_ambiguous(found) and sides[-1].dtype == pl.String:
                    later = texts.without_marks(sides[-1])[0]
                    self.readings.append(texts.readings(later, as_type, parsing, "UTC"))
                return as_type, read
        return "text", raw

    def _is_epoch(self, name: str, values: pl.Series) -> bool:
        """Whether a numeric column is named like a timestamp and holds epoch values."""
        settings = self.settings
        kept = {*settings.columns.declared, *settings.segments, settings.unit, settings.columns.key}
        named = re.search(_TIME_NAME, name) and name not in kept and values.dtype.is_numeric()
        return bool(named and look_like_epochs(values).all())


def _candidates(glance: pl.Series, loose: bool) -> list[ColumnType]:
    """The types worth trying, given a few cells. Most columns of words have none."""
    if glance.is_empty():
        return ["number"]
    if not glance.str.contains(_MORE_THAN_WORDS).any():
        return []
    spelt = glance.filter(glance.cast(pl.Float64, strict=False).is_null())
    listed = glance.str.contains(texts.NUMBER_LIST) | glance.str.contains(texts.TAG_LIST)
    varied = glance.n_unique() > min(20, len(glance) / 2)  # Bins such as (0, 40] are levels.
    dated = spelt.str.contains(f"(?i){dates.STAMP}" if loose else dates.ISO)
    likely: dict[ColumnType, object] = {
        "boolean": glance.str.to_lowercase().is_in(["true", "false"]).all(),
        "time": 2 * dated.sum() > len(glance),
        "number": any(read.count() for read in numbers.readings(glance, None).values()),
        "list": varied
        and 2 * (listed & glance.str.contains(r"[\[{,;|]|\.\d+\s")).sum() > len(glance),
    }
    return [as_type for as_type, worth in likely.items() if worth]


def _are_codes(text: pl.Series, read: pl.Series, words: pl.Series, loose: bool) -> bool:
    """Whether digits are codes: 02134, keys too long for an integer, or 536379 beside C536380."""
    if read.dtype.is_integer():
        lettered = words.filter(words.str.contains(r"^(\pL+[-_]?\d+|\d{4,}\pL+)$")).n_unique()
        return lettered >= _FEW_WORDS or text.str.contains(r"^0\d{4}" if loose else r"^0\d").any()
    return text.drop_nulls().head(_GLANCE).str.contains(r"^\d{17,}$").all()


def _are_numbers(read: pl.Series, words: pl.Series, name: str, table: Table) -> bool:
    """Whether the words beside these numbers are strays, and not levels of a category."""
    if words.is_empty() or words.str.contains(texts.NUMBER_LIST).sum() > read.count() / 10:
        return words.is_empty()
    rare = len(words) <= STRAY_SHARE * (len(words) + read.count())
    many = read.drop_nulls().n_unique() > _MANY_NUMBERS
    measured = read.dtype.is_float() and len(words) <= read.count()
    numeric = (many and (rare or words.n_unique() <= _FEW_WORDS)) or measured
    if numeric and not rare:
        raise InputError(
            f"{table.name}: column {name!r} holds numbers and many words, such as "
            f"{table.quote(words.min())}; declare it numeric if those mark missing values, or "
            "categorical"
        )
    return numeric


def _nested(name: str, cells: pl.Series, declared: bool) -> Column:
    """Type a list column. Lists of numbers are vectors if nearly all have the same length."""
    if type_of(cells.dtype) != "vector":
        inner = cells.dtype.inner  # type: ignore[attr-defined]
        return Column(name=name, type="list" if type_of(inner) in ("text", "boolean") else "other")
    lengths = numbers.flat_lists(cells).list.len()
    lengths = lengths.filter(lengths > 0)
    size = lengths.mode().min()
    if lengths.is_empty() or not (
        declared or (lengths != size).sum() <= STRAY_SHARE * len(lengths)
    ):
        return Column(name=name, type="list")
    return Column(name=name, type="vector", size=size)


def _literal_marks(name: str, table: Table, cells: pl.Series) -> list[str]:
    """Return strings such as NA that are real values, since the column has its own nulls."""
    if type_of(cells.dtype) != "text":
        return []
    if name in table.loose:
        return ["NA"] if cells.has_nulls() and (cells == "NA").any() else []
    levels = distinct(cells).cast(pl.String).str.strip_chars()
    return levels.filter(levels.str.contains(texts.MARKS) & (levels != "")).to_list()
