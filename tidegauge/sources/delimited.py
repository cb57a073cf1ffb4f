"""Read CSV and other delimited text as columns of text."""

import csv
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterable
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from tidegauge.config.source import Parsing
from tidegauge.sources.headers import BLANK, HEAD_ROWS, Layout, find_layout
from tidegauge.sources.limits import (
    CELLS_A_TEXT_BYTE,
    MOST_COLUMNS,
    limit_columns,
    limit_grid,
    limit_lines,
)
from tidegauge.sources.storage import HELD_BYTES, File, buffer_of, lines_of

_HEAD_CHARACTERS, _SNIFFED_CHARACTERS = 2**16, 8000
_SPARE_COLUMNS = 3  # A row that is too long spills into them, at any place in the file.
_RARE_SHARE = 0.05


def scan_csv(file: File, name: str, parsing: Parsing) -> tuple[pl.LazyFrame, str]:
    """The file's rows, and its delimiter."""
    text, skipped = file.utf8(parsing.encoding), parsing.skip_rows or 0
    limit_lines(buffer_of(text), name)
    with lines_of(text) as lines:
        head = lines.readlines(_HEAD_CHARACTERS) + list(islice(lines, skipped + 10))
    delimiter, escape = _sniff(head[skipped:], parsing.delimiter)
    reader = _reader(head, delimiter, escapechar=escape, skipinitialspace=delimiter != " ")
    grid, line_numbers = [], [0]
    for row in islice(reader, skipped + HEAD_ROWS):
        if len(row) > 2 * MOST_COLUMNS:  # A spreadsheet may write 16,384, of which most are empty.
            limit_columns(len(row), name)
        grid.append(row)
        line_numbers.append(reader.line_num)
    layout = find_layout(grid, parsing.skip_rows)
    limit_columns(len(layout.names), name)
    if not layout.names:
        return pl.LazyFrame(), delimiter
    header = max(layout.start - 1, 0)
    first, width = line_numbers[layout.start], len(grid[header])
    if (cells := max(map(len, grid))) > CELLS_A_TEXT_BYTE:
        limit_grid(cells * _count_lines(text), len(buffer_of(text)), name)
    padding = _padding("".join(head[line_numbers[header] : reader.line_num]), delimiter)
    rewrite = escape or any(line.endswith("\r") for line in head)
    if padding or rewrite or _has_stray_quote(text, delimiter):
        text = _unpadded(text, delimiter, escape, padding)
        if rewrite or _has_stray_quote(text, delimiter):
            text = _standard_csv(text, delimiter, escape)
    rows = pl.scan_csv(
        text,
        has_header=False,
        separator=delimiter,
        skip_lines=first,
        schema={f"column_{i}": pl.String for i in range(max(map(len, grid)) + _SPARE_COLUMNS)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )

    @cache
    def refuse_short_rows() -> None:
        _refuse_short_rows(text, delimiter, first, height, last + 1)

    def check(batch: pl.DataFrame) -> None:
        spare = (batch.to_series(i).drop_nulls() for i in range(width, batch.width))
        if any(len(cells) and cells.str.contains(r"\S").any() for cells in spare):
            _refuse_long_row(text, delimiter, first, width)
        if layout.is_among(batch):
            _refuse_second_header(text, delimiter, first, layout)
        if last and batch.to_series(last).has_nulls():  # To Polars, a missing cell is an empty one.
            refuse_short_rows()

    def held_if_small(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows if len(buffer_of(text)) > HELD_BYTES else rows.collect().lazy()

    rows = held_if_small(rows)
    height, last = layout.height(rows), min(max(layout.names), width - 1)
    return held_if_small(layout.apply(rows.head(height), check)), delimiter


def _count_lines(text: Path | bytes) -> int:
    content = buffer_of(text)
    blocks = (content[start : start + 2**24] for start in range(0, len(content), 2**24))
    return sum(block.count(b"\n") or block.count(b"\r") for block in blocks)


def _sniff(head: list[str], delimiter: str | None) -> tuple[str, str | None]:
    """The delimiter and the escape character."""
    lines = [line.rstrip("\r\n") for line in head if line.strip() and not line.startswith("#")]
    lines = [line[: 10 * _SNIFFED_CHARACTERS] for line in lines]
    lines = lines[: max(_SNIFFED_CHARACTERS * len(lines) // len("".join(head) or " "), 10)]
    # Offered every mark, CleverCSV would split a list in a cell, or a lone column of prose.
    found = {mark: [mark in line for line in lines] or [False] for mark in ",;\t|"}
    everywhere = [mark for mark, has in found.items() if all(has)]
    common = [m for m, has in found.items() if m == "," or has[0] or 3 * sum(has) > len(has)]
    offered = [delimiter] if delimiter else everywhere or common
    if len(offered) == 1 and "\\" not in "".join(head):
        return offered[0], None
    from clevercsv import Sniffer

    dialect = Sniffer().sniff("\n".join(lines), offered)
    escape = "\\" if dialect and dialect.escapechar == "\\" else None
    return (dialect and dialect.delimiter) or offered[0], escape


def _padding(head: str, delimiter: str) -> str | None:
    """Return a pattern for a cell's edge and padding, or None if cells are not padded.

    They are padded if the columns are aligned, or every delimiter has a space on one side.
    """
    lines = re.sub(r'"[^"]*"', lambda quoted: "x" * len(quoted[0]), head).splitlines()
    lines = [line for line in lines if line.count(delimiter) == lines[0].count(delimiter)]
    table, mark = "\n".join(lines), re.escape(delimiter)
    if delimiter == " " or not re.search(f" {mark}|{mark} ", table):
        return None
    offsets = {tuple(found.start() for found in re.finditer(mark, line)) for line in lines}
    if len(offsets) == 1 and re.search(f" {mark}|{mark}  ", table):
        return f" *({mark}) *|^ *| +$"
    before = "" if re.search(rf"[^\s{mark}]{mark}", table) else " *"
    after = "" if re.search(rf"{mark}[^\s{mark}]", table) else " *"
    return f"{before}({mark}){after}|^" if before or after else None


def _has_stray_quote(text: Path | bytes, delimiter: str) -> bool:
    """True if a quote neither opens nor closes a cell, such as the inch mark in ``5" disk``."""
    content, inside = memoryview(buffer_of(text)), f'[^{re.escape(delimiter)}\r\n"]'
    standard = f'(?:[^"]*+"(?<!{inside}")[^"]*+"(?!{inside}))*+[^"]*+'.encode()
    return not re.fullmatch(standard, content[3:] if content[:3] == BOM_UTF8 else content)


def _unpadded(text: Path | bytes, delimiter: str, escape: str | None, padding: str | None) -> bytes:
    """The text without its padding, and without the spaces around a quoted cell."""
    edge = padding or f"({re.escape(delimiter)})|^"
    quoted = r'("(?:[^"\\]|""|\\.)*")' if escape else '("(?:[^"]|"")*")'
    spaces = "" if delimiter == " " else " *"
    content = pl.Series([str(buffer_of(text), "utf-8-sig")])
    content = content.str.replace_all(f"(?mRs)(?:{edge})(?:{spaces}{quoted}{spaces})?", "$1$2")
    return bytes(content.cast(pl.Binary).item())


def _standard_csv(text: bytes, delimiter: str, escape: str | None) -> bytes:
    """The same cells on the same lines in RFC 4180, the only dialect that Polars reads."""
    lines, standard, done = lines_of(text), io.StringIO(), 0
    reader = _reader(lines, delimiter, escapechar=escape, strict=True)
    writer = csv.writer(standard, delimiter=delimiter)
    try:
        for row in reader:
            writer.writerow(row)
            done = reader.line_num
    except csv.Error:
        raise ValueError(f"a quote on line {done + 1} is not closed where its cell ends") from None
    return standard.getvalue().encode()


def _reader(lines: Iterable[str], delimiter: str, **dialect: Any) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, delimiter=delimiter, **dialect)


def _refuse_long_row(text: Path | bytes, delimiter: str, skipped: int, width: int) -> None:
    """Raise for the first row with too many cells, which suggests an unquoted delimiter."""
    with lines_of(text) as lines:
        reader = _reader(islice(lines, skipped, None), delimiter)
        row = next(row for row in reader if any(map(str.strip, row[width:])))
    raise ValueError(
        f"line {skipped + reader.line_num} has {len(row)} cells and the header {width}; quote the "
        "values that hold the delimiter, or set delimiter or skip_rows"
    )


def _refuse_short_rows(
    text: Path | bytes, delimiter: str, skipped: int, height: int, width: int
) -> None:
    """Raise if a few rows are short, since their cells may be under the wrong names.

    Many short rows are accepted: some writers leave out empty cells at the end of a row.
    """
    with lines_of(text) as lines:
        # A last line with no end may still be being written.
        ended = (line for line in islice(lines, skipped, None) if line[-1] in "\r\n")
        reader = _reader(ended, delimiter)
        rows = (row for row in islice(reader, height) if len(row) < width)
        short = ((reader.line_num, len(row)) for row in rows if "".join(row).strip(BLANK))
        line, cells = next(short, (0, 0))
        if not line or next(islice(short, max(int(_RARE_SHARE * height) - 1, 0), None), None):
            return
    raise ValueError(
        f"line {skipped + line} has only {cells} of the {width} cells; complete it or remove it"
    )


def _refuse_second_header(text: Path | bytes, delimiter: str, skipped: int, layout: Layout) -> None:
    """Raise for a repeated header, left by joining files. It would turn numbers into text."""
    with lines_of(text) as lines:
        reader = _reader(islice(lines, skipped, None), delimiter)
        next(filter(layout.is_header, reader), None)
    raise ValueError(
        f"line {skipped + reader.line_num} repeats the header; remove it, or keep the files that "
        "were joined apart in one folder"
    )
