"""Read numbers that are spelt as text."""

import re

import polars as pl

_MARKS = ".,"
_EITHER_WAY = r"^[+-]?(\d+|[1-9]\d{0,2}\.\d{3})$"
_GLANCE = 20
_UNIT = r"\d( [^\d\s][^\d]{0,11}|°[CF]?)$"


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
    """The ``readings`` of cells that are all spelt as programs write numbers; none otherwise."""
    for part in (cells.head(_GLANCE), cells):  # Most columns of words fail at once.
        if (read := _cast(part)).count() < part.count():
            return {}
    if read.dtype.is_integer():
        return dict.fromkeys(decimal or _MARKS, read)
    if decimal:
        return {".": read} if decimal == "." else {}
    unsure = all(re.match(_EITHER_WAY, cell or "0") for cell in cells.head(_GLANCE))
    return {} if unsure and cells.str.contains(_EITHER_WAY).all() else {".": read}


def _bare(cells: pl.Series) -> pl.Series:
    """Without a currency or a unit that all cells share, and with the sign in front."""
    units = cells.str.extract(_UNIT).unique()
    if len(units) == 1 and units[0]:
        cells = cells.str.strip_suffix(units[0])
    return (
        cells.str.normalize("NFKC")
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
    """Integers if every number is one."""
    whole = cells.cast(pl.Int64, strict=False)
    if whole.count() == cells.count():
        return whole
    floats = cells.cast(pl.Float64, strict=False)
    return whole if whole.count() == floats.count() else floats
