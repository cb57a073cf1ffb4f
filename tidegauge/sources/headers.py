"""Header detection: find the table among the titles, notes and totals that people add."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import polars as pl

_NUMBER = re.compile(r"[+-]?([\d.,]*\d(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_NOTE = re.compile(r"\D\S* ")
_FOOTER_ROWS = 10
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    """The row at which the data starts, and the name of each column that is kept, by position."""

    start: int
    names: dict[int, str]

    def apply(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """The kept columns of the rows of data, named, without empty rows."""
        kept = rows.select(pl.nth(list(self.names)))
        names = dict(zip(kept.collect_schema(), self.names.values(), strict=True))
        return _without_empty_rows(kept).rename(names)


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


def _without_empty_rows(rows: pl.LazyFrame) -> pl.LazyFrame:
    """In a table of one column, though, an empty row is a null."""
    if len(rows.collect_schema()) < 2:
        return rows
    text = pl.selectors.string()
    first = pl.selectors.first() & text
    filled = pl.max_horizontal(
        first.str.strip_chars(" \t`\x1a").str.len_bytes(),
        (text - first).str.len_bytes(),
        (~text).is_not_null().cast(pl.UInt32),
    )
    # Pushed into a scan, a filter on thousands of columns takes Polars a minute to plan.
    return rows.map_batches(
        lambda batch: batch.filter(filled > 0),
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
        streamable=True,
    )


def without_footer(frame: pl.DataFrame) -> pl.DataFrame:
    """Drop the empty rows, notes and totals at the end. Their label is in no other row."""
    end = len(frame)
    while end:
        filled = [(i, cell) for i, cell in enumerate(frame.row(end - 1)) if cell is not None]
        if filled:
            index, label = filled[0]
            alone = len(filled) == 1 < frame.width and index == 0
            if not isinstance(label, str) or len(frame) - end > _FOOTER_ROWS:
                break
            footer = _TOTAL.fullmatch(label) or (alone and _NOTE.match(label))
            if not footer or (frame.to_series(index).alias("label") == label).sum() > 1:
                break
        end -= 1
    return frame.head(end)


def _header_row(rows: list[list[str]]) -> int:
    counts = [sum(map(bool, row)) for row in rows]
    # Comments may come first. The last of them is the header only if data follows it.
    comments = next((i for i, row in enumerate(rows) if not "".join(row).startswith("#")), 0)
    comments -= bool(comments) and any(map(_NUMBER.fullmatch, rows[comments]))
    counts[:comments] = [0] * comments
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
