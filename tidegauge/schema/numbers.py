"""Read numbers that are spelt as text."""

import math
import re
from typing import cast

import polars as pl

_MARKS = ".,"
_EITHER_WAY = r"^[+-]?(\d+|[1-9]\d{0,2}\.\d{3})$"
_GLANCE = 20
_UNIT = r"\d ([^\d\s%][^\d]{0,11})$|^-?[\d.,]{1,8}(°[CF]?|[a-z]{1,3})$|(\p{Sc})"


def readings(cells: pl.Series, decimal: str | None) -> dict[str, pl.Series]:
    """The numbers in ``cells`` under each decimal mark that reads the most of them.

    A cell that cannot be read is null. Two readings may be equal, as they are for integers.

    >>> {mark: read.to_list() for mark, read in readings(pl.Series(["1.234,5"]), None).items()}
    {',': [1234.5]}
    """
    if found := plain(cells, decimal):
        return found
    distinct = cells.drop_nulls().unique()
    bare, percent = _bare(distinct), distinct.str.ends_with("%")
    found = {
        mark: cells.replace_strict(distinct, _with_mark(bare, mark, percent), default=None)
        for mark in decimal or _MARKS
    }
    most = max(read.count() for read in found.values())
    return {mark: read for mark, read in found.items() if read.count() == most}


def plain(cells: pl.Series, decimal: str | None) -> dict[str, pl.Series]:
    """Return the ``readings`` quickly if all cells are plain numbers, or else an empty dict."""
    for part in (cells.head(_GLANCE), cells):  # Most columns of words fail at once.
        if (read := _cast(part)).count() < part.count():
            return {}
    if read.dtype.is_integer():
        return dict.fromkeys(decimal or _MARKS, read)
    if decimal:
        return {".": read} if decimal == "." else {}
    unsure = all(re.match(_EITHER_WAY, cell or "0") for cell in cells.head(_GLANCE))
    return {} if unsure and cells.str.contains(_EITHER_WAY).all() else {".": read}


def units(cells: pl.Series) -> pl.Series:
    """The unit or the currency that each cell is written with."""
    groups = cells.str.extract_groups(_UNIT).struct.unnest()
    return groups.select(pl.coalesce(pl.all())).to_series()


def shared_unit(cells: pl.Series) -> str | None:
    """The unit of nearly all cells, if there is one.

    >>> shared_unit(pl.Series(["12 kg", "3.5kg"])), shared_unit(pl.Series(["12 kg", "3 lb"]))
    ('kg', None)
    """
    some = units(cells.drop_nulls().gather_every(1 + cells.count() // 200))
    unit = cast(str | None, some.drop_nulls().mode().min())
    return unit if unit and (some == unit).sum() >= 0.9 * len(some) else None


def without_unit(cells: pl.Series, unit: str | None) -> pl.Series:
    return cells.str.strip_suffix(unit).str.strip_chars_end() if unit else cells


def flat_lists(values: pl.Series) -> pl.Series:
    """Lists or arrays of numbers, however deeply nested, as plain lists."""
    if isinstance(values.dtype, pl.Array) and len(values.dtype.shape) > 1:
        values = values.reshape((len(values), math.prod(values.dtype.shape)))
    values = values.arr.to_list() if values.dtype == pl.Array else values
    while cast(pl.List, values.dtype).inner.is_nested():
        values = values.list.eval(pl.element().explode())
    return values


def _bare(cells: pl.Series) -> pl.Series:
    """Strip currency signs and a shared unit, and move a minus sign to the front."""
    return (
        without_unit(cells, shared_unit(cells))
        .str.normalize("NFKC")
        .str.replace_all(r"\s*[\p{Sc}]\s*|\s*%$", "")
        .str.replace("\N{MINUS SIGN}", "-", literal=True)
        .str.replace(r"^\((.*)\)$|^([\d., ]+)-$", "-$1$2")
    )


def _with_mark(cells: pl.Series, mark: str, percent: pl.Series) -> pl.Series:
    other = "," if mark == "." else "."
    group = rf"[\s'\u2019{other}]"
    cell = pl.first()
    grouped = rf"^[+-]?[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}([{mark}]\d*)?$"
    digits = (
        pl.when(cell.str.contains(grouped)).then(cell.str.replace_all(group, "")).otherwise(cell)
    )
    digits = pl.when(~digits.str.contains(other, literal=True)).then(digits.str.replace(",", "."))
    return _cast(
        cells.to_frame().select(pl.when(percent).then(digits + "e-2").otherwise(digits)).to_series()
    )


def _cast(cells: pl.Series) -> pl.Series:
    """Cast to integers if every number is whole, or else to floats."""
    whole = cells.cast(pl.Int64, strict=False)
    if whole.count() == cells.count():
        return whole
    floats = cells.cast(pl.Float64, strict=False)
    return whole if whole.count() == floats.count() else floats
