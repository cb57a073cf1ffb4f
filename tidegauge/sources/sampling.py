"""Keep each window within the row budget, by a rule that leaves the permutation test valid."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.check_state import Sample
from tidegauge.config.settings import Settings
from tidegauge.dtypes import match_names, type_of
from tidegauge.encoding.media import row_budget
from tidegauge.encoding.schema import align
from tidegauge.encoding.units import choose_units
from tidegauge.errors import InvalidData
from tidegauge.sources.hash_sampling import row_hashes
from tidegauge.sources.limits import MOST_CELLS
from tidegauge.sources.table import Table
from tidegauge.windows import Periods, Window

_FEWEST_WIDE_ROWS = 10_000
_GLANCE = 20


def sampled(
    tables: Sequence[Table],
    windows: Sequence[Window | None],
    settings: Settings,
    periods: Periods,
    seed: int,
) -> tuple[Sample, Sample]:
    """Both windows, read whole if both are within the row budget."""
    sizes = [table.collect(table.rows.select(pl.len())).item() for table in tables]
    budget = _budget(tables[0], settings, max(sizes))
    kept: list[NDArray[np.int64] | None] = [None, None]
    if max(sizes) > budget:
        groups, quotas = _rule(tables, sizes, budget, settings, periods)
        for side, table in enumerate(tables):
            if np.bincount(groups[side]).max(initial=0) > quotas[side]:
                lots = row_hashes(table, np.random.SeedSequence([seed, side]))
                kept[side] = _choose(lots, groups[side], quotas[side])
    reference, current = (
        Sample(frame=_take(table, positions, size), seen=size, window=window, positions=positions)
        for table, positions, size, window in zip(tables, kept, sizes, windows, strict=True)
    )
    return reference, current


def _budget(table: Table, settings: Settings, rows: int) -> int:
    """The most rows a window may keep: fewer if they are slow to encode, or very wide."""
    if rows <= min(settings.models.max_rows, _FEWEST_WIDE_ROWS):
        return settings.max_rows
    head = table.collect(table.rows.head(_GLANCE))
    budget = row_budget(head, settings)
    if "max_rows" in settings.model_fields_set:
        return budget
    cells = sum(_cells_a_row(column.alias("cell")) for column in head)
    return min(budget, max(MOST_CELLS // max(cells, 1), _FEWEST_WIDE_ROWS))


def _cells_a_row(values: pl.Series) -> int:
    if isinstance(values.dtype, pl.Array):
        return math.prod(values.dtype.shape)
    return cast(int, values.list.len().max() or 1) if values.dtype == pl.List else 1


def _rule(
    tables: Sequence[Table], sizes: list[int], budget: int, settings: Settings, periods: Periods
) -> tuple[list[NDArray[np.int64]], list[int]]:
    """Each row's group, and the most rows that a group of each window keeps.

    Where rows are the unit, each window keeps what it can. Periods share one cap, and entities
    one rate.
    """
    whole = [np.zeros(size, np.int64) for size in sizes]
    if settings.unit in (None, "period") and min(sizes):
        if (labels := _period_labels(tables, sizes[0], settings, periods)) is None:
            return whole, [budget, budget]
        groups = np.split(labels + 1, sizes[:1])
        if cap := _cap([np.bincount(group) for group in groups], budget):
            return groups, [cap, cap]
    if settings.unit == "row" or not min(sizes):
        return whole, [budget, budget]
    return whole, [round(size * budget / max(sizes)) for size in sizes]


def _period_labels(
    tables: Sequence[Table], reference_rows: int, settings: Settings, periods: Periods
) -> NDArray[np.int64] | None:
    """Each pooled row's period, if the comparison is going to permute periods."""
    timed = [[n for n, dtype in t.schema.items() if type_of(dtype) == "time"] for t in tables]
    twins = match_names(*timed)
    if settings.time_column:
        twins = {name: twin for name, twin in twins.items() if name == settings.time_column}
    if not twins:
        return None
    before, after = (
        table.collect(table.rows.select(table.column(name) for name in names))
        for table, names in zip(tables, (twins, twins.values()), strict=True)
    )
    pooled = pl.concat(align(before, after, Settings()))
    try:
        return choose_units(pooled, reference_rows, settings, periods).labels
    except InvalidData:  # The comparison will say so.
        return None


def _cap(sizes: list[NDArray[np.int64]], budget: int) -> int:
    """The most rows a period may keep for a window to fit, whichever periods it is dealt."""
    most = max(np.count_nonzero(window) for window in sizes)
    largest = np.sort(np.concatenate(sizes))[-most:]
    below = np.cumsum(largest) - largest
    return int(((budget - below) // np.arange(most, 0, -1)).max())


def _choose(lots: NDArray[np.uint64], groups: NDArray[np.int64], quota: int) -> NDArray[np.int64]:
    """The positions of the lowest lots in each group, in order."""
    rows = pl.DataFrame({"lot": lots, "group": groups}).with_row_index()
    chosen = rows.group_by("group").agg(pl.col("index").bottom_k_by("lot", quota))
    return chosen["index"].explode().drop_nulls().sort().cast(pl.Int64).to_numpy()


def _take(table: Table, positions: NDArray[np.int64] | None, size: int) -> pl.DataFrame:
    """Those rows, without ever holding the others."""
    if positions is None:
        return table.collect()
    keep = np.zeros(size, bool)
    keep[positions] = True
    place = pl.int_range(pl.len(), dtype=pl.UInt32)
    return table.collect(table.rows.filter(pl.lit(pl.Series(keep)).gather(place)))
