"""Header detection: find the table among the titles, notes and totals that people add."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median_low

import polars as pl

_NUMBER = re.compile(r"[+-]?([\d.,]*\d(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)
_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)
_NOTE = re.compile(r"\D\S* ")
_BLANK = " \t`\x1a"
HEAD_ROWS, _TAIL_ROWS, _FOOTER_ROWS = 200, 1000, 11
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    """The row at which the data starts, and the name of each column that is kept, by position."""

    start: int
    names: dict[int, str]

    def apply(
        self, rows: pl.LazyFrame, check: Callable[[pl.DataFrame], None] | None = None
    ) -> pl.LazyFrame:
        """The kept columns, named. Empty rows are dropped, but in a lone column they are nulls.

        ``check`` sees each batch with all of its columns first.
        """
        text = pl.selectors.string()
        first = pl.selectors.first() & text
        filled = pl.max_horizontal(
            first.str.strip_chars(_BLANK).str.len_bytes(),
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
        """The number of rows above the footer: notes and totals whose label is in no other row."""
        end: int = rows.select(pl.len()).collect().item()
        tail = rows.slice(max(end - _TAIL_ROWS, 0)).collect()[:, list(self.names)]
        notes = 0
        for row in map(tail.row, reversed(range(tail.height))):
            if filled := [i for i, cell in enumerate(row) if cell and cell.strip(_BLANK)]:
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
    columns = enumerate(zip_longest(*rows[top:], fillvalue=""))
    used = {i for i, cells in columns if any(map(str.isalnum, "".join(cells)))}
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
