"""CSV and its kin, as columns of text."""

import csv
import io
import re
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from tidegauge.config.source import Parsing
from tidegauge.sources.grids import find_layout, without_empty_rows, without_footer
from tidegauge.sources.limits import limit_columns
from tidegauge.sources.storage import HEAD_BYTES, HELD_BYTES, File, head_of, size_of

_HEAD_ROWS = 200
_DELIMITERS = ",;\t|"


def scan_csv(file: File, parsing: Parsing) -> tuple[pl.LazyFrame, str]:
    """The file's rows, and its delimiter."""
    text = file.utf8(parsing.encoding)
    head = _first_lines(text)
    if not head.strip():
        return pl.LazyFrame(), ","
    dialect = _sniff(head, parsing)
    delimiter = dialect["delimiter"]
    if _beyond_polars(head, dialect):
        text = _rewritten(text, dialect)
        head = _first_lines(text)
        dialect = {"delimiter": delimiter, "quotechar": '"'}
    reader = _reader(io.StringIO(head, newline=""), dialect)
    grid, lines = [], [0]
    for row in islice(reader, _HEAD_ROWS + (parsing.skip_rows or 0)):
        grid.append(row)
        lines.append(reader.line_num)
    layout = find_layout(grid, parsing.skip_rows)
    limit_columns(len(layout.names), file.location)
    body = grid[layout.start :]
    if not any(body):
        return pl.LazyFrame(schema=dict.fromkeys(layout.names.values(), pl.String)), delimiter
    _refuse_long_rows(grid, layout.start, lines)
    width = max(map(len, grid[max(layout.start - 1, 0) :]))
    rows = pl.scan_csv(
        text,
        has_header=False,
        separator=delimiter,
        quote_char=dialect["quotechar"],
        skip_lines=lines[next(i for i, row in enumerate(body, layout.start) if row or width == 1)],
        schema={f"column_{i}": pl.String for i in range(width)},
        missing_columns="insert",
        glob=False,
    )
    rows = without_empty_rows(rows.select(pl.nth(i).alias(n) for i, n in layout.names.items()))
    if size_of(text) <= HELD_BYTES:
        rows = without_footer(rows.collect(engine="in-memory")).lazy()
    return rows, delimiter


def _first_lines(text: Path | bytes) -> str:
    """The start of the text, in whole lines, and enough of them even if they are long."""
    size = HEAD_BYTES
    while (head := head_of(text, size)).count(b"\n") < 10 and len(head) == size < HELD_BYTES // 4:
        size *= 4
    if len(head) == size:
        head = head[: max(head.rfind(b"\n"), head.rfind(b"\r")) + 1 or None]
    return head.decode("utf-8-sig", "ignore")


def _sniff(head: str, parsing: Parsing) -> dict[str, Any]:
    """DuckDB's reading of the dialect, as options for the csv module."""
    import duckdb

    lines = [line for line in re.split(r"\r\n?|\n", head)[parsing.skip_rows :] if line.strip()]
    if '"' not in head and (parsing.delimiter or not any(mark in head for mark in _DELIMITERS)):
        return {"delimiter": parsing.delimiter or ",", "quotechar": '"'}
    given = {"delim": parsing.delimiter} if parsing.delimiter else {}
    options = {"all_varchar": True, "null_padding": True, "strict_mode": False, "comment": ""}
    query = "select Delimiter, Quote, Escape from sniff_csv($path, {})".format(
        ", ".join(f"{key} = ${key}" for key in options | given)
    )
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as db:
        sample = Path(folder, "head.csv")
        sample.write_text("\n".join(lines) + "\n", "utf-8", newline="")
        values = {"path": str(sample), **options, **given}
        [(delimiter, quote, escape)] = db.execute(query, values).fetchall()
    unquoted = quote != '"' and '"' in head and f'{delimiter} "' not in head
    return {
        "delimiter": delimiter,
        "quotechar": None if unquoted else '"',
        "escapechar": "\\" if escape == "\\" else None,
    }


def _beyond_polars(head: str, dialect: dict[str, Any]) -> bool:
    """Lines that end in a bare CR, backslash escapes, or a space before an opening quote."""
    return (
        ("\r" in head and "\n" not in head)
        or bool(dialect.get("escapechar"))
        or f'{dialect["delimiter"]} "' in head
    )


def _reader(lines: Any, dialect: dict[str, Any]) -> Any:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(lines, skipinitialspace=dialect["delimiter"] != " ", **dialect)


def _rewritten(text: Path | bytes, dialect: dict[str, Any]) -> bytes:
    data = text.read_bytes() if isinstance(text, Path) else text
    plain = io.StringIO()
    rows = _reader(io.StringIO(data.decode("utf-8-sig"), newline=None), dialect)
    csv.writer(plain, delimiter=dialect["delimiter"], lineterminator="\n").writerows(rows)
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
