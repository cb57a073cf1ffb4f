"""Find the table in a grid of cells that a person may have laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import polars as pl

_NUMBER = re.compile(r"[+-]?([\d.,]*\d(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_TOTAL = r"(?i)\s*(grand )?(totals?|sum):?\s*"
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    """The row at which the data starts, and the name of each column that is kept, by position."""

    start: int
    names: dict[int, str]


def find_layout(head: Sequence[Sequence[str | None]], skip_rows: int | None) -> Layout:
    """The header is the first row as full as the rows of data. One of bare numbers is data.

    >>> find_layout([["Sales"], [], ["day", "units", ""], ["Mon", "3", ""]], None)
    Layout(start=3, names={0: 'day', 1: 'units'})
    """
    rows = [[(cell or "").strip() for cell in row] for row in head]
    top = _header_row(rows) if skip_rows is None else skip_rows
    if top >= len(rows):
        return Layout(top, {})
    header = rows[top]
    filled = list(filter(None, header))
    if all(map(_NUMBER.fullmatch, filled)) and not all(map(_YEAR.fullmatch, filled)):
        header = []
    used = {i for row in rows[top:] for i, cell in enumerate(row) if any(map(str.isalnum, cell))}
    used |= {i for i, cell in enumerate(header) if cell.strip(",;")}
    names, repeats = {}, Counter[str]()
    for i in sorted(used):
        name = (header[i] if i < len(header) else "") or f"column_{i}"
        repeats[name] += 1
        names[i] = name if repeats[name] == 1 else f"{name}_{repeats[name]}"
    start = top + bool(header)
    below = "".join(rows[start]) if start < len(rows) else ""
    ruled = len(names) > 1 and below and not any(map(str.isalnum, below))
    return Layout(start + bool(ruled), names)


def without_empty_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
    """In a table of one column, though, an empty row is a null."""
    dtypes = rows.collect_schema().dtypes()
    if len(dtypes) < 2:
        return rows
    return rows.filter(
        pl.any_horizontal(
            (pl.nth(i) if i else pl.nth(i).str.strip_chars(" \t`\x1a")).str.len_bytes().fill_null(0)
            > 0
            if dtype == pl.String
            else pl.nth(i).is_not_null()
            for i, dtype in enumerate(dtypes)
        )
    )


def without_footer(frame: pl.DataFrame) -> pl.DataFrame:
    """Drop empty rows at the end, and a last row that alone is labelled as the total."""
    if frame.is_empty():
        return frame
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null()).arg_true().last()).item()
    frame = frame.head(0 if filled is None else filled + 1)
    for column in frame.tail(1).iter_columns():
        if column.dtype == pl.String and len(column) and re.fullmatch(_TOTAL, column[0] or ""):
            labels = frame[column.name].alias("label")
            return frame.head(-1) if (labels == column[0]).sum() == 1 else frame
    return frame


def _header_row(rows: list[list[str]]) -> int:
    counts = [sum(map(bool, row)) for row in rows]
    if not any(counts):
        return len(rows)
    least = max(median_low(filter(None, counts)), max(counts) // 2 + 1)
    # An exported index leaves the first name empty.
    top = next(i for i, n in enumerate(counts) if n and n + (not rows[i][0]) >= least)
    # A row with numbers is data, if the rows above it lead up to one without.
    for row in range(top, -1, -1):
        if 2 * counts[row] < counts[top]:
            break
        if not any(map(_NUMBER.fullmatch, rows[row])):
            return row
    return top
