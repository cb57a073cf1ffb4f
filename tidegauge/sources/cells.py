"""What one window's column of text may stand for: numbers, dates, booleans, vectors or words."""

from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from tidegauge.config.source import Parsing
from tidegauge.errors import InputError
from tidegauge.sources import dates, numbers
from tidegauge.sources.table import Table

Kind = Literal["empty", "text", "number", "date", "boolean", "vector"]

# Marks of a missing value in any column, and those that are one only among numbers or dates.
BLANKS = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "NaT", "<NA>", "\\N")
MARKS = (
    r"(?i)^(\W*|#[a-z][a-z/0]*[!?]|#n/a|<na>|\\n|n\.?/?[ad]\.?|nan|nat|\(?null\)?|none|nil"
    r"|missing|unknown)$"
)
_TRUTH = {"true": True, "false": False}
_MAYBE_SPELT = rf"(?i)^\PL*\d|^(true|false)$|{dates.STAMP}"
_VECTOR = r"^[\[{]\s*[\d.eE+-]+([\s,]+[\d.eE+-]+)+\s*[\]}]$"

_GLANCE = 200  # Cells enough to tell plain words from anything else.
_FEW_WORDS, _MANY_NUMBERS, _STRAY_SHARE = 3, 12, 0.05


@dataclass(frozen=True, kw_only=True)
class Cells:
    """A column's trimmed text, and what it holds.

    Attributes
    ----------
    readings
        Its values under each decimal mark, or order of day and month, that fits.
    marks
        What stood for a missing value among its numbers.
    stray
        One of the words in what is otherwise a column of ``kind``. They are read as nulls.
    doubtful
        Whether those words are too many to be taken for missing values.
    """

    text: pl.Series
    kind: Kind = "text"
    readings: dict[str, pl.Series] = field(default_factory=dict)
    marks: frozenset[str] = frozenset()
    stray: str | None = None
    doubtful: bool = False


def examine(raw: pl.Series, declared: Kind | None, parsing: Parsing, timezone: str) -> Cells:
    """Find out what a column holds.

    >>> examine(pl.Series(["1,5", "***", " 2"]), None, Parsing(), "UTC").readings[","].to_list()
    [1.5, None, 2.0]
    """
    text = raw.alias("cell")
    if parsing.null_values:
        text = blanked(text, text.is_in(parsing.null_values))
    if text.count() and (found := numbers.plain(text, parsing.decimal)):
        read = next(iter(found.values()))
        if not read.is_nan().any() and not _are_codes(text, read):
            return Cells(text=text, kind="number", readings=found)
    text = trimmed(text)
    cells = Cells(text=blanked(text, text.is_in(["", *parsing.null_values])))
    present = cells.text.drop_nulls()
    glance = present.gather_every(1 + len(present) // _GLANCE)
    glance = glance.filter(~glance.str.contains(MARKS))
    if len(glance) and not glance.str.contains(_MAYBE_SPELT).any():
        return cells
    unusual = present.filter(present.cast(pl.Float64, strict=False).fill_nan(None).is_null())
    marks = frozenset(unusual.filter(unusual.str.contains(MARKS)).unique())
    values = blanked(cells.text, cells.text.is_in(list(marks))) if marks else cells.text
    if not values.count():
        return replace(cells, kind="empty")
    if declared != "number" and len(glance):
        spelt = _as_vectors(cells, values, glance) or _as_booleans(cells, values, glance)
        if spelt := spelt or _as_dates(cells, values, glance, parsing, timezone):
            return cells if declared == "text" and spelt.kind != "boolean" else spelt
        if not any(read.count() for read in numbers.readings(glance, parsing.decimal).values()):
            return cells
    return _as_numbers(replace(cells, marks=marks), values, declared, parsing)


def trimmed(raw: pl.Series) -> pl.Series:
    """Text without the differences that nobody can see."""
    text = raw.alias("cell").str.strip_chars()
    if text.str.len_bytes().sum() == text.str.len_chars().sum():
        return text
    return text.str.normalize("NFC").str.replace_all("\N{NO-BREAK SPACE}", " ", literal=True)


def blanked(text: pl.Series, where: pl.Series) -> pl.Series:
    return text.set(where.fill_null(False), None) if where.any() else text


def choose_reading(
    found: dict[str, pl.Series], likely: set[str], text: pl.Series, name: str, table: Table
) -> pl.Series:
    """The one way to read a column, or else a refusal that names the setting which decides."""
    first, *rest = found.values()
    if not rest or not len(differ := text.filter(first.ne_missing(rest[0]))):
        return first
    if len(fitting := likely & set(found)) == 1:
        return found[fitting.pop()]
    key = "date_format" if first.dtype.is_temporal() else "decimal"
    raise InputError(
        f"{table.name}: {differ.min()!r} in column {name!r} can be read in two ways; set "
        f"{table.setting(key)} to {' or '.join(map(repr, found))}"
    )


def _as_vectors(cells: Cells, values: pl.Series, glance: pl.Series) -> Cells | None:
    """Lists as JSON, NumPy and PostgreSQL print them."""
    if not glance.str.contains(_VECTOR).all():
        return None
    parts = values.str.extract_all(r"[^\s,\[\]{}]+").cast(pl.List(pl.Float64), strict=False)
    same = parts.list.len().drop_nulls().n_unique() == 1
    return replace(cells, kind="vector", readings={"": parts}) if same else None


def _as_booleans(cells: Cells, values: pl.Series, glance: pl.Series) -> Cells | None:
    if not glance.str.to_lowercase().is_in(list(_TRUTH)).all():
        return None
    truth = values.str.to_lowercase().replace_strict(_TRUTH, default=None)
    whole = truth.count() == values.count()
    return replace(cells, kind="boolean", readings={"": truth}) if whole else None


def _as_dates(
    cells: Cells, values: pl.Series, glance: pl.Series, parsing: Parsing, timezone: str
) -> Cells | None:
    alike = dates.look_like_dates(glance) & glance.cast(pl.Float64, strict=False).is_null()
    if 2 * alike.sum() <= len(glance):
        return None
    found = dates.readings(values, parsing.date_format, timezone)
    words = values.filter(next(iter(found.values())).is_null()).drop_nulls()
    if len(words) > max(1, _STRAY_SHARE * values.count()) or len(words) == values.count():
        return None
    return replace(cells, kind="date", readings=found, stray=_first(words))


def _as_numbers(cells: Cells, values: pl.Series, declared: Kind | None, parsing: Parsing) -> Cells:
    """Numbers, with a stray word if they are too many to be a category's levels."""
    found = numbers.readings(values, parsing.decimal)
    read = next(iter(found.values()))
    words = values.filter(read.is_null()).drop_nulls()
    number, text = replace(cells, kind="number", readings=found), Cells(text=cells.text)
    if declared == "number":
        return number if read.count() else text
    if _are_codes(values.filter(read.is_not_null()), read):
        return text
    if not len(words):
        return number
    rare = len(words) <= _STRAY_SHARE * values.count()
    many = read.drop_nulls().n_unique() > _MANY_NUMBERS
    few = rare or words.n_unique() <= _FEW_WORDS
    measured = read.dtype.is_float() and len(words) <= read.count()
    if declared is None and ((few and many) or measured):
        return replace(number, stray=_first(words), doubtful=not rare)
    return text


def _are_codes(spelt: pl.Series, read: pl.Series) -> bool:
    """Whether digits are names: postcodes with a leading zero, or keys too long for an integer."""
    if read.dtype.is_integer():
        return spelt.str.contains(r"^0\d{4}").any()
    some = spelt.head(_GLANCE).drop_nulls()
    return len(some) > 0 and all(len(cell) > 16 and cell.isdigit() for cell in some)


def _first(words: pl.Series) -> str | None:
    return str(words.min())[:40] if len(words) else None
