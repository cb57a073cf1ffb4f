"""Rows that a join or a repeated load has copied, and that therefore count as one."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.detectors.design import Integers

_COLUMNS_A_CHECK = 12
_FEWEST_CROSSINGS = 10
_FEWEST_UNITS = 100
_MOST_COPIES = 30
_USUAL = 0.99


def group_copies(rows: pl.DataFrame, reference_rows: int) -> Integers | None:
    """A unit for each pooled row and its copies, or None if rows are equal only by chance.

    Rows that are equal by chance fall in both windows alike, or would but for one changed column,
    whereas copies stay in one. A unit has at most the usual number of copies, so that one row
    stuck on repeat is still a change.
    """
    keys = np.zeros(len(rows), dtype=np.uint64)
    for k, column in enumerate(rows):
        keys += _hashes(column, k)
        # Rows that differ in their first columns differ anyway, so the others need not be read.
        is_checked = k + 1 == rows.width or (k + 1) % _COLUMNS_A_CHECK == 0
        if is_checked and pl.Series(keys).n_unique() > len(keys) - _FEWEST_CROSSINGS:
            return None
    current = np.arange(len(keys)) >= reference_rows
    repeats = [
        np.unique(window, return_counts=True)[1] for window in (keys[current], keys[~current])
    ]
    usual = int(max(np.quantile(counts, _USUAL, method="higher") for counts in repeats))
    if not 1 < usual <= _MOST_COPIES or min(map(len, repeats)) < _FEWEST_UNITS:
        return None
    without_one = (keys - _hashes(column, k) for k, column in enumerate(rows))
    if not _stay_apart(keys, current) or not all(_stay_apart(k, current) for k in without_one):
        return None
    batch = pl.int_range(pl.len()).over("key", "current") // usual
    unit = pl.struct("current", "key", batch.alias("batch")).rank("dense").cast(pl.Int64) - 1
    return pl.DataFrame({"key": keys, "current": current}).select(unit).to_series().to_numpy()


def _hashes(column: pl.Series, seed: int) -> NDArray[np.uint64]:
    """Floats that differ only past 32 bits are one value, as in the encoding."""
    values = column.alias("values")
    return (values.cast(pl.Float32) if values.dtype == pl.Float64 else values).hash(seed).to_numpy()


def _stay_apart(keys: NDArray[np.uint64], current: NDArray[np.bool_]) -> bool:
    """Whether equal rows are found in both windows far less often than chance would have it."""
    groups = pl.DataFrame({"key": keys, "current": current}).group_by("key")
    _, sizes, later = groups.agg(pl.len(), pl.sum("current")).to_numpy().T
    share = current.mean()
    by_chance = np.sum(1 - share**sizes - (1 - share) ** sizes)
    return by_chance >= _FEWEST_CROSSINGS and np.sum((later > 0) & (later < sizes)) < by_chance / 4
