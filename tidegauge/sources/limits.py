"""Sizes past which a table is refused rather than checked slowly."""

import polars as pl

from tidegauge.errors import InputError

MOST_COLUMNS = 10_000
LARGEST_CELL = 10 * 2**20
MOST_CELLS = 2 * 10**8
"""How many cells are held in memory, for a window or for a backtest's history."""


def limit_columns(count: int, name: str) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"{name} has {count:,} columns and the limit is {MOST_COLUMNS:,}; keep fewer, or pack "
            "an embedding into one list column"
        )


def limit_cells(frame: pl.DataFrame, name: str) -> None:
    for column in frame.iter_columns():
        if column.dtype == pl.String and column.estimated_size() > LARGEST_CELL:
            largest = column.alias("cell").str.len_bytes().max()
            if isinstance(largest, int) and largest > LARGEST_CELL:
                raise InputError(
                    f"{name}: column {column.name!r} has a cell of {largest:,} bytes and the limit "
                    f"is {LARGEST_CELL:,}; ignore the column, or close the quote that starts it"
                )
