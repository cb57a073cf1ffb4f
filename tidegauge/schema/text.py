"""Read a column of text as a given type."""

import polars as pl

from tidegauge.config.source import Parsing
from tidegauge.errors import InputError
from tidegauge.schema import dates, numbers
from tidegauge.schema.model import ColumnType
from tidegauge.sources.table import Table

Readings = dict[str, pl.Series]
"""A column's values under each format that fits. A cell that cannot be read is null."""

# Marks of a missing value in any column, and those that are one only among numbers or dates.
BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "NaT", "<NA>", "\\N")
MARKS = (
    r"(?i)^([^\w\[]*|#[a-z][a-z/0]*[!?]|#n/a|<na>|\\n|n\.?/?[ad]\.?|nan|nat|\(?null\)?|none|nil"
    r"|missing|unknown)$"
)
_NUMBER = r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|null)"
NUMBER_LIST = rf"(?i)^[\[{{(\s]*({_NUMBER}[\s,;|\[\]]*)*[\]}})\s]*$"
TAG_LIST = r"""^\[\s*(("[^"]*"|'[^']*')[\s,]*)*\]$"""
_TRUTH = {"true": True, "false": False, "1": True, "0": False}


def readings(text: pl.Series, as_type: ColumnType, parsing: Parsing, timezone: str) -> Readings:
    """Read trimmed text.

    >>> readings(pl.Series(["1,5", "2"]), "number", Parsing(), "UTC")[","].to_list()
    [1.5, 2.0]
    """
    if as_type == "number":
        return numbers.readings(text, parsing.decimal)
    if as_type == "time":
        return dates.readings(text, parsing.date_format, timezone)
    if as_type == "boolean":
        return {"": text.str.to_lowercase().replace_strict(_TRUTH, default=None)}
    if as_type == "list" and text.str.contains("[\"']").any():
        tags = blanked(text, ~text.str.contains(TAG_LIST)).str.extract_all(r""""[^"]*"|'[^']*'""")
        return {"": tags.list.eval(pl.element().str.strip_chars("\"'"))}
    parts = blanked(text, ~text.str.contains(NUMBER_LIST)).str.extract_all(r"[^\s,;|\[\]{}()]+")
    return {"": parts.cast(pl.List(pl.Float64), strict=False)}


def choose_reading(
    found: Readings, hints: list[set[str]], text: pl.Series, table: Table
) -> pl.Series:
    """Return a column's only reading, or the one that the first decisive hint names."""
    first, *rest = found.values()
    if not is_ambiguous(found):
        return first
    for hint in hints:
        if len(fitting := hint & set(found)) == 1:
            return found[fitting.pop()]
    example = text.alias("cell").filter(first.ne_missing(rest[0])).min()
    key = "date_format" if first.dtype.is_temporal() else "decimal"
    raise InputError(
        f"{table.name}: {table.quote(example)} in column {text.name!r} can be read in two ways; "
        f"set {table.parsing.spelling(key)} to {' or '.join(map(repr, found))}"
    )


def is_ambiguous(found: Readings) -> bool:
    first, *rest = found.values()
    return bool(rest) and rest[0] is not first and first.ne_missing(rest[0]).any()


def certain_formats(columns: list[Readings]) -> set[str]:
    """Return the decimal marks and date orders that some column shows unambiguously."""
    return {next(iter(found)) for found in columns if len(found) == 1} - {""}


def without_marks(raw: pl.Series) -> tuple[pl.Series, set[str]]:
    """Trim text and replace missing-value markers with null. Also return the markers found."""
    if raw.cast(pl.Float64, strict=False).fill_nan(None).count() == raw.count():
        return raw, set()
    text = normalised(raw).str.strip_chars()
    marks = set(text.filter(text.str.contains(MARKS)).unique())
    return blanked(text, text.is_in(list(marks))) if marks else text, marks


def normalised(text: pl.Series) -> pl.Series:
    """Normalise Unicode accents and no-break spaces."""
    if text.str.len_bytes().sum() == text.str.len_chars().sum():
        return text
    return text.str.normalize("NFC").str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)


def blanked(values: pl.Series, where: pl.Series) -> pl.Series:
    """Replace values with null where the mask is true."""
    if not where.any():
        return values
    return pl.select(pl.when(~where.fill_null(False)).then(values)).to_series().alias(values.name)
