"""Making the two windows agree on names and types, or saying why they cannot."""

import polars as pl

from tidegauge.config.base import nearest
from tidegauge.config.settings import Columns, Settings
from tidegauge.dtypes import DataType, as_text, match_names, plain, type_of, unnamed
from tidegauge.errors import InputError, InvalidData

MOST_COLUMNS = 10_000
_IN_WORDS: dict[DataType, str] = {
    "number": "numbers",
    "text": "words",
    "boolean": "true or false",
    "time": "timestamps",
    "vector": "lists of numbers",
    "other": "nested values",
}


def align(
    reference: pl.DataFrame, current: pl.DataFrame, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Both windows with the reference's columns, sorted by name, each in one type.

    Ignored columns are dropped unless another setting needs them.

    Raises
    ------
    InvalidData
        Listing every column that is missing from the current window or has changed its kind.
    """
    if reference.width > MOST_COLUMNS:
        raise InputError(
            f"the reference has {reference.width:,} columns and the limit is {MOST_COLUMNS:,}; "
            "ignore some, or pack an embedding into one list column"
        )
    for key, name in settings.named_columns():
        if name not in reference.columns:
            raise InputError(f"{key}: no column {name!r}, {nearest(name, reference.columns)}")
    needed = {name for _, name in settings.named_columns()}
    names = sorted(set(reference.columns) - (set(settings.columns.ignore) - needed))
    theirs = match_names(names, current.columns)
    pairs, problems = [], []
    for name in names:
        if name not in theirs:
            problems.append(
                f"`{name}` is missing from the current window; restore it, or ignore the column"
            )
            continue
        try:
            pair = _agree(name, unnamed(reference, name), unnamed(current, theirs[name]), settings)
            pairs.append([values.alias(name) for values in pair])
        except InvalidData as error:
            problems += error.problems
    if problems:
        raise InvalidData(*problems)
    return pl.DataFrame([pair[0] for pair in pairs]), pl.DataFrame([pair[1] for pair in pairs])


def _agree(
    name: str, before: pl.Series, after: pl.Series, settings: Settings
) -> tuple[pl.Series, pl.Series]:
    before, after = plain(before), plain(after)
    if after.null_count() == len(after):
        after = before.clear(len(after))
    elif before.null_count() == len(before):
        before = after.clear(len(before))
    kinds = type_of(before.dtype), type_of(after.dtype)
    if set(kinds) <= {"number", "text", "boolean"}:
        return _agree_scalars(name, before, after, settings.columns)
    if kinds[0] != kinds[1]:
        raise _changed(name, *kinds)
    if kinds[0] == "time":
        return before, after.cast(before.dtype)
    if kinds[0] == "vector" and before.dtype != after.dtype:
        return _as_list(before), _as_list(after)
    if before.dtype != after.dtype:  # Only the nulls of such values are tested, so any will do.
        after = before.drop_nulls().gather(
            after.is_null().replace_strict([False, True], [0, None], return_dtype=pl.UInt32)
        )
    return before, after


def _agree_scalars(
    name: str, before: pl.Series, after: pl.Series, columns: Columns
) -> tuple[pl.Series, pl.Series]:
    """Numbers if both windows can be read as numbers, else levels."""
    kinds = type_of(before.dtype), type_of(after.dtype)
    if kinds == ("boolean", "boolean"):
        return before, after
    if name in columns.categorical:
        return _as_levels(*((before, after) if "text" in kinds else _one_width(before, after)))
    wanted = name in columns.numeric or kinds[0] == "number"
    old, new = _as_numbers(before, wanted), _as_numbers(after, wanted)
    if old is not None and new is not None:
        return _one_width(old, new)
    if name in columns.numeric:
        raise InvalidData(f"`{name}` is declared numeric but holds words; mend the data")
    if kinds[0] == "number":
        words = after.filter(after.str.strip_chars().cast(pl.Float64, strict=False).is_null())
        raise _changed(name, *kinds, f", such as {str(words.min())[:40]!r}")
    return _as_levels(before, after)


def _as_levels(before: pl.Series, after: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Beside a column of booleans, the word TRUE is true."""
    if pl.Boolean in (before.dtype, after.dtype):
        return as_text(before).str.to_lowercase(), as_text(after).str.to_lowercase()
    return as_text(before), as_text(after)


def _as_numbers(values: pl.Series, wanted: bool) -> pl.Series | None:
    """The column as numbers, or None if it holds words or, unless wanted, codes such as 007."""
    if values.dtype != pl.String:
        return values.cast(pl.UInt8) if values.dtype == pl.Boolean else values
    for text in (values.drop_nulls().head(20), values):  # Most columns of words fail at once.
        numbers = text.str.strip_chars().cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count():
            return None
    coded = not wanted and values.str.contains(r"^0\d|^\d{16}").any()
    return None if coded else numbers.fill_nan(None)


def _one_width(before: pl.Series, after: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Floats take the narrower width, since 0.1 in 32 bits is not 0.1 in 64."""
    dtypes = before.dtype, after.dtype
    if dtypes[0] == dtypes[1]:
        return before, after
    if all(dtype.is_integer() for dtype in dtypes):
        width: type[pl.DataType] = pl.Int128 if pl.UInt64 in dtypes else pl.Int64
    else:
        width = next((w for w in (pl.Float16, pl.Float32) if w in dtypes), pl.Float64)
    return before.cast(width), after.cast(width)


def _as_list(values: pl.Series) -> pl.Series:
    if isinstance(values.dtype, pl.Array):
        values = values.reshape((len(values), -1))
    return values.cast(pl.List(pl.Float32))


def _changed(name: str, before: DataType, after: DataType, example: str = "") -> InvalidData:
    return InvalidData(
        f"`{name}` holds {_IN_WORDS[before]} in the reference but {_IN_WORDS[after]} in the "
        f"current window{example}; mend what writes it, or declare its type under columns"
    )
