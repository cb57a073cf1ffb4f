"""Read numbers that are spelt as text."""

import polars as pl

_GROUPED = r"^[+-]?[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}(?:{mark}\d*)?$"


def readings(cells: pl.Series, decimal: str | None) -> dict[str, pl.Series]:
    """The numbers in ``cells`` under each decimal mark that reads the most of them.

    A cell that cannot be read is null. Two readings may be equal, as they are for integers.

    >>> {mark: read.to_list() for mark, read in readings(pl.Series(["1.234,5"]), None).items()}
    {',': [1234.5]}
    """
    marks = [decimal] if decimal else [".", ","]
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count() == cells.null_count():
        return dict.fromkeys(marks, whole)
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count() and "." in marks:
        unsure = cells.str.contains(r"^[+-]?(\d+|[1-9]\d{0,2}\.\d{3})$")
        if not (unsure.head(100).all() and unsure.all()):
            return {".": plain}
    bare = (
        cells.str.replace_all(r"^\p{Sc}\s*|\s*[\p{Sc}%]$", "")
        .str.replace("\N{MINUS SIGN}", "-", literal=True)
        .str.replace(r"^\((.*)\)$|^([\d.,]+)-$", "-$1$2")
        .str.replace(r"^-\p{Sc}\s*|^-(.*?)\s*\p{Sc}$", "-$1")
    )
    percent = cells.str.ends_with("%")
    found = {mark: _with_mark(bare, mark, percent) for mark in marks}
    fewest = min(numbers.null_count() for numbers in found.values())
    return {mark: numbers for mark, numbers in found.items() if numbers.null_count() == fewest}


def _with_mark(cells: pl.Series, mark: str, percent: pl.Series) -> pl.Series:
    other = "," if mark == "." else "."
    group = rf"[\s'\u2019{other}]"
    cell = pl.first()
    grouped = cell.str.contains(_GROUPED.format(group=group, mark=f"[{mark}]"))
    digits = pl.when(grouped).then(cell.str.replace_all(group, "")).otherwise(cell)
    digits = pl.when(~digits.str.contains(other, literal=True)).then(digits.str.replace(",", "."))
    spelt = cells.to_frame().select(pl.when(percent).then(digits + "e-2").otherwise(digits))
    numbers = spelt.to_series().cast(pl.Float64, strict=False)
    whole = spelt.to_series().cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers
