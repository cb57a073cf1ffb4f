"""Apply a schema to rows. Nothing is inferred here."""

from typing import NamedTuple

import polars as pl

from tidegauge.dtypes import as_text, match_names, plain, type_of, unnamed
from tidegauge.encoding.epochs import from_epoch, look_like_epochs
from tidegauge.encoding.levels import distinct
from tidegauge.schema import numbers
from tidegauge.schema import text as texts
from tidegauge.schema.model import Column, Schema
from tidegauge.sources.table import Table

_PARSED = ("number", "boolean", "time", "vector", "list")


class Typed(NamedTuple):
    """Rows with the schema's names and types.

    A cell that does not fit its type is null in ``frame``. ``strays`` has the raw values of those
    cells for each column that has any, with nulls elsewhere.
    """

    frame: pl.DataFrame
    strays: dict[str, pl.Series]


def apply_schema(schema: Schema, rows: pl.DataFrame, table: Table, timezone: str = "UTC") -> Typed:
    """Convert some rows of ``table`` to the schema's types. Missing columns are not added."""
    twins = match_names(list(schema.columns), rows.columns)
    cells, found = {}, {}
    for name, twin in twins.items():
        column, values = schema.columns[name], _without_sentinels(unnamed(rows, twin), table)
        if type_of(values.dtype) == "text" and column.type in (*_PARSED, "empty"):
            values = texts.without_marks(values.cast(pl.String))[0]
            found[name] = _readings(column, values, table, timezone)
        elif type_of(values.dtype) == "text" and column.type == "text":
            marks = {*texts.BLANKS, *schema.null_marks} if twin in table.loose else {""}
            values = _cleaned(values.cast(pl.String), list(marks.difference(column.literal)))
        cells[name] = plain(values)
    hints = [texts.certain_formats(list(found.values())), set(schema.formats)]
    typed, strays = [], {}
    for name, values in cells.items():
        read = values
        if name in found:
            comma = texts.is_ambiguous(found[name]) and values.str.contains(",").any()
            likely = {table.likely[comma] or ""}
            read = texts.choose_reading(found[name], [*hints, likely], values.alias(name), table)
        read = _converted(schema.columns[name], plain(read.alias("values")))
        typed.append(read.alias(name))
        if read.null_count() > values.null_count():
            strays[name] = texts.blanked(values, read.is_not_null())
    return Typed(pl.DataFrame(typed), strays)


def pool(before: pl.DataFrame, after: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Stack those columns of two typed windows in a common dtype. A missing column is null."""
    pairs = []
    for name in names:
        old, new = (
            unnamed(frame, name) if name in frame else pl.Series().clear(len(frame))
            for frame in (before, after)
        )
        pairs.append([values.alias(name) for values in _one_width(old, new)])
    return pl.DataFrame([old for old, _ in pairs]).vstack(pl.DataFrame([new for _, new in pairs]))


def _cleaned(text: pl.Series, marks: list[str]) -> pl.Series:
    """Normalised text with nulls for the marks. Its levels show whether there is any work to do."""
    levels = distinct(text)
    if texts.normalised(levels) is levels and not levels.str.strip_chars().is_in(marks).any():
        return text
    text = texts.normalised(text)
    return texts.blanked(text, text.str.strip_chars().is_in(marks))


def _without_sentinels(values: pl.Series, table: Table) -> pl.Series:
    """Replace the configured ``null_values`` with nulls. -200 also matches -200.0."""
    if not (marks := list(table.parsing.null_values)):
        return values
    if type_of(values.dtype) == "text":
        return texts.blanked(values, values.cast(pl.String).str.strip_chars().is_in(marks))
    if not values.dtype.is_numeric():
        return values
    sentinels = pl.Series(marks).cast(pl.Float64, strict=False).drop_nulls().to_list()
    return texts.blanked(values, values.cast(pl.Float64).is_in(sentinels))


def _readings(column: Column, text: pl.Series, table: Table, timezone: str) -> texts.Readings:
    if column.type == "empty" or not text.count():
        return {"": pl.Series().clear(len(text))}
    if column.unit:  # The same number in another unit is another quantity.
        text = texts.blanked(text, numbers.units(text) != column.unit)
        text = numbers.without_unit(text, column.unit)
    epochs = column.type == "time" and not table.parsing.date_format
    epochs = epochs and text.drop_nulls().head(20).cast(pl.Float64, strict=False).count() > 10
    found = texts.readings(text, "number" if epochs else column.type, table.parsing, timezone)
    if table.parsing.null_values:
        return {key: _without_sentinels(read, table) for key, read in found.items()}
    return found


def _converted(column: Column, values: pl.Series) -> pl.Series:
    """Convert values to the column's type, with null where that is impossible."""
    found, dtype = type_of(values.dtype), values.dtype
    match column.type, found:
        case ("image", _) | ("list", "empty"):
            return values
        case "other", _:  # Only its nulls are watched.
            return texts.blanked(values.is_not_null(), values.is_null())
        case "list", "vector":
            return numbers.flat_lists(values)
        case "list", "other" if isinstance(dtype, pl.List | pl.Array):
            return values.cast(pl.List(pl.String), strict=False)
        case "vector", "vector":
            if isinstance(dtype, pl.Array) and dtype.shape == (column.size,):
                return values
            lists = numbers.flat_lists(values)
            return texts.blanked(lists, ~lists.list.len().is_in([0, column.size]))
        case "text", "number" | "boolean":
            return as_text(values)
        case "number", "boolean":
            return values.cast(pl.UInt8)
        case "boolean", "number":
            return texts.blanked(values != 0, (values != 0) & (values != 1))
        case "time", "number" if look_like_epochs(values).any():
            return values.to_frame().select(from_epoch(pl.first(), dtype)).to_series()
    return values if found == column.type else pl.Series().clear(len(values))


def _one_width(before: pl.Series, after: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Cast both to one dtype. Floats take the narrower, as 0.1 differs in 32 and 64 bits."""
    dtypes = before.dtype, after.dtype
    if dtypes[0] == dtypes[1]:
        return before, after
    if not after.count():
        return before, before.clear(len(after))
    if not before.count():
        return after.clear(len(before)), after
    width: pl.DataType | type[pl.DataType] = before.dtype
    if all(dtype.is_integer() for dtype in dtypes):
        width = pl.Int128 if pl.UInt64 in dtypes else pl.Int64
    elif before.dtype.is_numeric():
        width = next((w for w in (pl.Float16, pl.Float32) if w in dtypes), pl.Float64)
    elif all(type_of(dtype) == "vector" for dtype in dtypes):
        before, after = numbers.flat_lists(before), numbers.flat_lists(after)
        width = pl.List(pl.Float32)
    elif all(dtype == pl.List for dtype in dtypes):
        width = pl.List(pl.String)
    return before.cast(width, strict=False), after.cast(width, strict=False)
