"""Size limits that refuse a table before it can exhaust the machine's memory.

A file that is large on disk may be large in memory. The limits on expansion only stop a small file
that expands far more than real data does: few real tables compress 100 times.
"""

import mmap
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.errors import InputError

MOST_COLUMNS = 10_000
DEEPEST = 32
LARGEST_CELL = 10 * 2**20
LONGEST_LINE = 64 * 2**20
LONGEST_VECTOR = 250_000
MOST_CELLS = 2 * 10**8
"""How many cells are held in memory, for a window or for a backtest's history."""

EXPANSION = 250
TEXT_BYTES, BINARY_BYTES = 2**24, 2**28
"""The size that any file may expand to. It is lower for text, which costs more to parse."""
LOG_BYTES, LOG_CELLS = 2**26, 2**22
"""Text may expand further if its cells are few and long, as those of a repetitive log are."""
SHARED_BYTES = 2**30
"""The total size always allowed for long cells that rows share, such as a model's prompt."""
FREE_CELLS = 10**7
CELLS_A_TEXT_BYTE, CELLS_A_BINARY_BYTE, ROWS_A_BINARY_BYTE = 10, 500, 50


def limit_columns(count: int, name: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns and the limit is {MOST_COLUMNS:,}; keep fewer, or pack "
            "an embedding into one list column"
        )


def limit_depth(depth: int, name: str) -> None:
    if depth > DEEPEST:
        raise InputError(
            f"{name} is nested more than {DEEPEST} levels deep, which is the limit; flatten it"
        )


def limit_lines(text: bytes | mmap.mmap, name: str) -> None:
    start = 0
    while (end := start + LONGEST_LINE + 1) <= len(text):
        start = text.rfind(b"\n", start, end) + 1 or text.rfind(b"\r", start, end) + 1
        if not start:
            raise InputError(
                f"{name} has a line of more than {LONGEST_LINE // 2**20} MiB, which is the limit; "
                "write a row a line, or check the file's format"
            )


def limit_vector(length: int, name: str) -> None:
    if length > LONGEST_VECTOR:
        raise InputError(
            f"{name} has a list of {length:,} numbers and the limit is {LONGEST_VECTOR:,}; "
            "ignore the column, or list it under columns.image"
        )


def most_bytes(stored: int, free: int) -> int:
    """Return the size that ``stored`` bytes may expand to."""
    return max(free, EXPANSION * stored)


def limit_bytes(expanded: int, stored: int, name: str, *, free: int = BINARY_BYTES) -> None:
    if expanded > most_bytes(stored, free):
        raise InputError(
            f"{name} expands to more than {EXPANSION} times its size, which is the limit above "
            f"{free // 2**20} MiB; if that much repetition is real, store it without compression"
        )


def limit_grid(cells: int, size: int, name: str) -> None:
    """Refuse text that spans far more cells than it has bytes, since empty cells take none."""
    if cells > (most := max(FREE_CELLS, CELLS_A_TEXT_BYTE * size)):
        raise InputError(
            f"{name} spans {cells:,} cells, nearly all empty, and the limit for its size is "
            f"{most:,}; remove stray cells, or write rare keys and columns as values"
        )


def limit_values(values: int, stored: int, name: str, *, rows: int = 0) -> None:
    """Refuse a binary file that packs too many values or rows into too few bytes.

    Rows have their own limit, since each costs memory even if it is not sampled.
    """
    counts = (values, "values", CELLS_A_BINARY_BYTE), (rows, "rows", ROWS_A_BINARY_BYTE)
    for count, noun, rate in counts:
        if count > (most := max(FREE_CELLS, rate * stored)):
            raise InputError(
                f"{name} packs {count:,} {noun} into {stored:,} bytes, and the limit for that size "
                f"is {most:,}; if that much repetition is real, give a sample of its rows"
            )


def limit_cells(frame: pl.DataFrame, name: str) -> None:
    """Refuse a huge cell, or long text that takes no room only because its rows share it."""
    for column in frame.iter_columns():
        place, cells = f"{name}: column {column.name!r}", column.alias("cell")
        if column.dtype == pl.String and _is_short(cells):
            continue
        if (total := (sizes := _sizes(cells)).sum()) <= LARGEST_CELL:
            continue
        if column.dtype != pl.Binary and sizes.max() > LARGEST_CELL:
            raise InputError(
                f"{place} has a cell of {sizes.max():,} bytes and the limit is {LARGEST_CELL:,}; "
                "ignore the column, or close the quote that starts it"
            )
        if total > SHARED_BYTES and total > EXPANSION * _held_bytes(cells):
            raise InputError(
                f"{place} repeats long cells up to {total:,} bytes, past the limit of "
                f"{EXPANSION} times their stored size; ignore the column"
            )


def _is_short(text: pl.Series) -> bool:
    """Whether the longest cell alone shows that a column is within both limits."""
    longest = cast(int, text.str.len_bytes().max() or 0)
    return longest <= LARGEST_CELL and longest * len(text) <= SHARED_BYTES


def _sizes(cells: pl.Series) -> NDArray[np.int64]:
    """The bytes in each cell of text. A cast of levels to text would copy them for each row."""
    if cells.dtype in (pl.Categorical, pl.Enum):
        sizes = cells.cat.len_bytes()
    elif cells.dtype in (pl.String, pl.Binary):
        sizes = cells.cast(pl.Binary).bin.size()
    else:
        return np.zeros(0, np.int64)
    return sizes.fill_null(0).cast(pl.Int64).to_numpy()


def _held_bytes(cells: pl.Series) -> int:
    if cells.dtype in (pl.Categorical, pl.Enum):
        return 16 * len(cells) + int(_sizes(cells.unique()).sum())
    return cells.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size()
