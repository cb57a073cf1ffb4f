"""Rows that a join or a repeated load has copied, and that therefore count as one."""

import numpy as np
import polars as pl

from tidegauge.detectors.design import Integers

_FEWEST_CROSSINGS = 10
_USUAL = 0.99


def group_copies(rows: pl.DataFrame, reference_rows: int) -> Integers | None:
    """A unit for each pooled row and its copies, or None if rows are equal only by chance.

    Rows that are equal by chance fall in both windows alike, whereas copies stay in one. A unit
    has at most the usual number of copies, so that one row stuck on repeat is still a change.
    """
    rounded = (c.cast(pl.Float32) if c.dtype == pl.Float64 else c for c in rows)
    keys = pl.DataFrame([column.alias(str(k)) for k, column in enumerate(rounded)]).hash_rows()
    if keys.n_unique() > len(keys) - _FEWEST_CROSSINGS:
        return None
    current = np.arange(len(keys)) >= reference_rows
    frame = pl.DataFrame({"key": keys, "current": current})
    _, sizes, later = frame.group_by("key").agg(pl.len(), pl.sum("current")).to_numpy().T
    share = current.mean()
    by_chance = np.sum(1 - share**sizes - (1 - share) ** sizes)
    if by_chance < _FEWEST_CROSSINGS or np.sum((later > 0) & (later < sizes)) > by_chance / 4:
        return None
    usual = max(np.quantile(n[n > 0], _USUAL, method="higher") for n in (later, sizes - later))
    if usual == 1:
        return None
    batch = pl.int_range(pl.len()).over("key", "current") // int(usual)
    units = frame.select(pl.struct("current", "key", batch.alias("batch")).rank("dense"))
    return units.to_series().cast(pl.Int64).to_numpy() - 1
