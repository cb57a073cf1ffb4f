"""Keep each window within the row budget, by a rule that leaves the permutation test valid."""

import math
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.config.settings import Settings
from tidegauge.dtypes import match_names
from tidegauge.reading.hash_sampling import row_hashes
from tidegauge.schema import Schema
from tidegauge.sources.limits import MOST_CELLS
from tidegauge.sources.table import Table

Positions = NDArray[np.int64]

_FEWEST_WIDE_ROWS = 10_000


def choose_rows(
    tables: list[Table], periods: list[pl.Series], schema: Schema, settings: Settings, seed: int
) -> list[Positions | None]:
    """The rows to keep of each window, or None for all. ``periods`` numbers each row's period.

    Where rows are the unit, each window keeps what it can. Periods share one cap, and entities
    one rate. A period's sample does not depend on the seed, so that it serves many checks.
    """
    sizes, budget = [table.size for table in tables], row_budget(tables[0], schema, settings)
    if max(sizes) <= budget:
        return [None, None]
    groups, quotas = [np.zeros(size, np.int64) for size in sizes], [budget, budget]
    cap = 0
    if schema.unit != "row" and min(sizes):
        quotas = [round(size * budget / max(sizes)) for size in sizes]
    if periods:
        labels = [
            (side - side.min() + 1 if side.count() else side).fill_null(0) for side in periods
        ]
        if cap := period_cap([side.unique_counts().to_list() for side in labels], budget):
            groups, quotas = [side.to_numpy() for side in labels], [cap, cap]

    def choose(side: int, table: Table) -> Positions | None:
        if np.bincount(groups[side]).max(initial=0) <= quotas[side]:
            return None
        hashes = row_hashes(table, schema, None if cap else np.random.SeedSequence([seed, side]))
        return _lowest(hashes, groups[side], quotas[side])

    return [choose(*each) for each in enumerate(tables)]


def row_budget(table: Table, schema: Schema, settings: Settings) -> int:
    """The most rows a window may keep: fewer if they are slow to encode, or very wide."""
    dtypes = {
        n: table.schema[t] for n, t in match_names([*schema.columns], [*table.schema]).items()
    }
    images = [dtypes.get(name) for name in settings.columns.image]
    slow = any(settings.models.image or dtype != pl.Array for dtype in images)
    budget = settings.max_rows
    if slow or settings.columns.text:
        budget = min(budget, settings.models.max_rows)
    if "max_rows" in settings.model_fields_set:
        return budget
    cells = sum(
        math.prod(cast(pl.Array, dtype).shape) if dtype == pl.Array else schema.columns[n].size or 1
        for n, dtype in dtypes.items()
    )
    return min(budget, max(MOST_CELLS // max(cells, 1), _FEWEST_WIDE_ROWS))


def period_cap(sizes: list[list[int]], budget: int) -> int:
    """The most rows a period may keep for a window to fit, whichever periods it is dealt."""
    most = max(np.count_nonzero(window) for window in sizes)
    largest = np.sort(np.concatenate(sizes))[-most:]
    below = np.cumsum(largest) - largest
    return int(((budget - below) // np.arange(most, 0, -1)).max())


def _lowest(hashes: NDArray[np.uint64], groups: NDArray[np.int64], quota: int) -> Positions:
    """The positions of the lowest hashes in each group, in order."""
    rows = pl.DataFrame({"hash": hashes, "group": groups}).with_row_index()
    chosen = rows.group_by("group").agg(pl.col("index").bottom_k_by("hash", quota))
    return chosen["index"].explode().drop_nulls().sort().cast(pl.Int64).to_numpy()


def take_rows(table: Table, positions: Positions | None) -> pl.DataFrame:
    """Those rows, without ever holding the others."""
    if positions is None:
        return table.collect()
    keep = np.zeros(table.size, bool)
    keep[positions] = True
    place = pl.int_range(pl.len(), dtype=pl.UInt32)
    return table.collect(table.rows.filter(pl.lit(pl.Series(keep)).gather(place)))
