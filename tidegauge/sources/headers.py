"""Header detection: find the table among the titles, notes and totals that people add."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from operator import eq
from statistics import median_low

import polars as pl

_NUMBER = re.compile(r"[+-]?([\d.,]*\d(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_NOTE = re.compile(r"\D\S* ")
BLANK = " \t`\x1a"
HEAD_ROWS, _TAIL_ROWS, _FOOTER_ROWS = 200, 1000, 11
_DATE = re.compile(r"\d{1,4}[-/]\d\d?[-/]\d{1,4}(?!\d)")
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    """The row at which the data starts, and the name of each column that is kept, by position.

    ``header`` has the header's cells that are words, by position.
    """

    start: int
    names: dict[int, str]
    header: dict[int, str] = field(default_factory=dict, repr=False)

    def is_header(self, row: Sequence[str | None]) -> bool:
        """Whether a row repeats the header. One word alone may be a value."""
        cells = ((row[i] or "") if i < len(row) else "" for i in self.header)
        words = (cell.strip().lstrip("\N{BYTE ORDER MARK}") for cell in cells)
        return len(self.header) > 1 and all(map(eq, words, self.header.values()))

    def is_among(self, rows: pl.DataFrame) -> bool:
        """Whether any of these rows of text repeats the header."""
        if len(self.header) < 2:
            return False
        suspects = rows.to_series(last := max(self.header)) == self.header[last]
        return suspects.any() and any(map(self.is_header, rows.filter(suspects).iter_rows()))

    def apply(
        self, rows: pl.LazyFrame, check: Callable[[pl.DataFrame], None] | None = None
    ) -> pl.LazyFrame:
        """The kept columns, named. Empty rows are dropped, but in a lone column they are nulls.

        ``check`` sees each batch with all of its columns first.
        """
        text = pl.selectors.string()
        first = pl.selectors.first() & text
        filled = pl.max_horizontal(
            first.str.strip_chars(BLANK).str.len_bytes(),
            (text - first).str.len_bytes(),
            (~text).is_not_null().cast(pl.UInt32),
        )
        source = list(rows.collect_schema().items())
        names = {source[i][0]: name for i, name in self.names.items()}

        def kept(batch: pl.DataFrame) -> pl.DataFrame:
            if check:
                check(batch)
            batch = batch[list(names)]
            return (batch.filter(filled > 0) if batch.width > 1 else batch).rename(names)

        # Pushed into a scan, a filter on thousands of columns takes Polars a minute to plan.
        return rows.map_batches(
            kept,
            schema={name: source[i][1] for i, name in self.names.items()},
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
            streamable=True,
        )

    def height(self, rows: pl.LazyFrame) -> int:
        """Count the rows above the footer, which is any notes and totals with a unique label."""
        end: int = rows.select(pl.len()).collect().item()
        tail = rows.slice(max(end - _TAIL_ROWS, 0)).collect()[:, list(self.names)]
        notes = 0
        for row in map(tail.row, reversed(range(tail.height))):
            if filled := [i for i, cell in enumerate(row) if cell and cell.strip(BLANK)]:
                label, notes = row[filled[0]], notes + 1
                note = filled == [0] and len(row) > 1 and _NOTE.match(label)
                if notes > _FOOTER_ROWS or not (note or _TOTAL.fullmatch(label)):
                    break
                same = pl.col(tail.columns[filled[0]]) == label
                if rows.select(same.sum()).collect().item() > 1:
                    break
            end -= 1
        return end


def find_layout(head: Sequence[Sequence[str | None]], skip_rows: int | None) -> Layout:
    """Find the header: the first row as full as the data rows, unless it has only numbers.

    >>> find_layout([["Sales"], [], ["day", "units", ""], ["Mon", "3", ""]], None)
    Layout(start=3, names={0: 'day', 1: 'units'})
    """
    rows = [[(cell or "").strip() for cell in row] for row in head]
    top = _header_row(rows) if skip_rows is None else skip_rows
    if top >= len(rows):
        return Layout(top, {})
    header, start = rows[top], top + 1
    if _is_numbering(header, rows[start:]):
        return Layout(start, {i: f"column_{cell}" for i, cell in enumerate(header) if cell})
    if _is_data(header, rows[start:]):
        header, start = [], top
    columns = enumerate(zip_longest(*rows[top:], fillvalue=""))
    used = {i for i, cells in columns if any(map(str.isalnum, "".join(cells)))}
    used |= {i for i, cell in enumerate(header) if cell.strip(",;")}
    names, repeats = {}, Counter[str]()
    for i in sorted(used):
        name = given = (header[i] if i < len(header) else "") or f"column_{i}"
        while repeats[name]:
            repeats[given] += 1
            name = f"{given}_{repeats[given]}"
        names[i], repeats[name] = name, 1
    below = "".join(rows[start]) if start < len(rows) else ""
    ruled = len(names) > 1 and below and not any(map(str.isalnum, below))
    words = {i: header[i] for i in names if i < len(header) and re.search(r"[^\W\d]", header[i])}
    return Layout(start + bool(ruled), names, words)


def _is_numbering(row: list[str], below: list[list[str]]) -> bool:
    """Whether it is 0, 1, 2, as pandas names an array's columns, perhaps after an index."""
    cells = row if row[:1] != [""] else row[1:]
    if not cells or cells != [str(i) for i in range(len(cells))]:
        return False
    has_other_cells = not all(cell.isdigit() for each in below for cell in each)
    return len(row) > 2 or not row[0] or has_other_cells


def _is_data(row: list[str], below: list[list[str]]) -> bool:
    """Whether it is all numbers, or has its numbers and its dates where the next row has them."""
    filled = list(filter(None, row))
    if all(map(_NUMBER.fullmatch, filled)):
        return not all(map(_YEAR.fullmatch, filled))
    pairs = zip(row, below[0] if below else [], strict=False)
    kinds = {(_kind(cell), _kind(under)) for cell, under in pairs if cell and under}
    return ("date", "date") in kinds and all(kind == under for kind, under in kinds)


def _kind(cell: str) -> str:
    return "date" if _DATE.match(cell) else "number" if _NUMBER.fullmatch(cell) else "other"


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


def lacks_header(names: list[str], others: list[str]) -> bool:
    """Whether a file's column names are really its first row, given a similar file's names.

    >>> lacks_header(["Oslo", "3.5"], ["city", "price"]), lacks_header(["a", "b"], ["c", "d"])
    (True, False)
    """

    def are_cells(each: list[str]) -> bool:
        positional = all(name == f"column_{i}" for i, name in enumerate(each))
        return positional or any(_kind(name) != "other" for name in each)

    alike = len(names) == len(others) and set(names).isdisjoint(others)
    return alike and are_cells(names) and not are_cells(others)
