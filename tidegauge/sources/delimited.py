"""CSV and its kin, as columns of text."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from tidegauge.config.source import Parsing
from tidegauge.sources.headers import find_layout, without_footer
from tidegauge.sources.limits import limit_columns
from tidegauge.sources.storage import HEAD_BYTES, HELD_BYTES, File, bytes_of, head_of, size_of

_HEAD_ROWS = 200
_SNIFFED_CHARACTERS = 8000


def scan_csv(file: File, parsing: Parsing) -> tuple[pl.LazyFrame, str]:
    """The file's rows, and its delimiter."""
    text = file.utf8(parsing.encoding)
    if not (head := _first_lines(text)).strip():
        return pl.LazyFrame(), ","
    dialect = _sniff(head, parsing)
    delimiter = dialect["delimiter"]
    if not _beyond_polars(head, dialect):
        with suppress(pl.exceptions.ComputeError):  # A stray quote may come later.
            return _scan(text, delimiter, parsing, file.location), delimiter
    return _scan(_rewritten(text, dialect), delimiter, parsing, file.location), delimiter


def _scan(text: Path | bytes, delimiter: str, parsing: Parsing, name: str) -> pl.LazyFrame:
    reader = _reader(io.StringIO(_first_lines(text), newline=""), {"delimiter": delimiter})
    grid, lines = [], [0]
    for row in islice(reader, _HEAD_ROWS + (parsing.skip_rows or 0)):
        grid.append(row)
        lines.append(reader.line_num)
    layout = find_layout(grid, parsing.skip_rows)
    limit_columns(len(layout.names), name)
    body = grid[layout.start :]
    if not any(body):
        return pl.LazyFrame(schema=dict.fromkeys(layout.names.values(), pl.String))
    _refuse_long_rows(grid, layout.start, lines)
    width = max(map(len, grid[max(layout.start - 1, 0) :]))
    rows = pl.scan_csv(
        text,
        has_header=False,
        separator=delimiter,
        skip_lines=lines[next(i for i, row in enumerate(body, layout.start) if row or width == 1)],
        schema={f"column_{i}": pl.String for i in range(width)},
        missing_columns="insert",
        glob=False,
    )
    if size_of(text) > HELD_BYTES:
        return layout.apply(rows)
    return without_footer(layout.apply(rows.collect().lazy()).collect()).lazy()


def _first_lines(text: Path | bytes) -> str:
    """The start of the text, in whole lines, and enough of them even if they are long."""
    size = HEAD_BYTES
    while (head := head_of(text, size)).count(b"\n") < 10 and len(head) == size < HELD_BYTES // 4:
        size *= 4
    if len(head) == size:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1 or None]
    return head.decode("utf-8-sig", "ignore")


def _sniff(head: str, parsing: Parsing) -> dict[str, Any]:
    """The dialect, as options for the csv module."""
    lines = head.splitlines()[parsing.skip_rows :]
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    lines = lines[: max(_SNIFFED_CHARACTERS * len(lines) // len(head), 10)]
    # A mark in only a few lines below the first is part of their text.
    marks = [
        mark
        for mark in ";\t|"
        if mark in "".join(lines[:1]) or 3 * sum(mark in line for line in lines) > len(lines)
    ]
    delimiters = [parsing.delimiter] if parsing.delimiter else [",", *marks]
    delimiters = [mark for mark in delimiters if _splits_evenly(lines, mark)] or delimiters
    if len(delimiters) == 1 and "\\" not in head:
        return {"delimiter": delimiters[0], "escapechar": None}
    from clevercsv import Sniffer

    found = Sniffer().sniff("\n".join(lines), delimiters)
    return {
        "delimiter": (found and found.delimiter) or delimiters[0],
        "escapechar": "\\" if found and found.escapechar == "\\" else None,
    }


def _splits_evenly(lines: list[str], delimiter: str) -> bool:
    """Whether every line has as many cells as the first, and that has several."""
    widths = {len(row) for row in _reader(lines, {"delimiter": delimiter})}
    return len(widths) == 1 and widths != {1}


def _beyond_polars(head: str, dialect: dict[str, Any]) -> bool:
    """Bare CR line ends, backslash escapes, or a quote inside a cell or after a space."""
    edge = re.escape(dialect["delimiter"])
    unquoted = re.sub(rf'(?m)(^|{edge})"(?:[^"]|"")*"', "", head)
    return ("\r" in head and "\n" not in head) or bool(dialect["escapechar"]) or '"' in unquoted


def _reader(lines: Any, dialect: dict[str, Any]) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, skipinitialspace=dialect["delimiter"] != " ", **dialect)


def _rewritten(text: Path | bytes, dialect: dict[str, Any]) -> bytes:
    """The same cells in the plainest CSV."""
    plain, done = io.StringIO(), 0
    lines = io.StringIO(bytes_of(text).decode("utf-8-sig"), newline=None)
    reader = _reader(lines, dialect | {"strict": True})
    writer = csv.writer(plain, delimiter=dialect["delimiter"], lineterminator="\n")
    try:
        for row in reader:
            writer.writerow(row)
            done = reader.line_num
    except csv.Error:
        raise ValueError(f"a quote on line {done + 1} is not closed where its cell ends") from None
    return plain.getvalue().encode()


def _refuse_long_rows(grid: list[list[str]], start: int, lines: list[int]) -> None:
    """A cell past the end of the header means that a delimiter inside a value was not quoted."""
    width = len(grid[start - 1]) if start else len(grid[0])
    for i, row in enumerate(grid[start:], start):
        if any(map(str.strip, row[width:])):
            raise ValueError(
                f"line {lines[i] + 1} has {len(row)} cells and the header {width}; quote the "
                "values that hold the delimiter, or set delimiter or skip_rows"
            )
