"""Updating a schema for new columns, and for columns whose type has changed permanently."""

from collections.abc import Collection

import polars as pl

from tidegauge.schema.model import Schema
from tidegauge.windows import Window

_FEWEST_CELLS = 20


def with_new_columns(
    schema: Schema,
    reference: pl.DataFrame,
    current: pl.DataFrame,
    before: Window | None,
    window: Window | None,
    familiar: Collection[str] = (),
) -> Schema:
    """Set ``since`` on the new columns, which a monitor's reference does not cover yet.

    Without ``before``, the reference is a whole source, such as training data. A ``familiar``
    column is not new just because that source lacks it.
    """
    columns = dict(schema.columns)
    for name, column in columns.items():
        filled = name in reference and reference[name].count()
        if column.since and (before.start >= column.since if before else filled):
            columns[name] = column.having(since=None)
        elif not before and name in familiar and name not in reference:
            continue
        elif window and not column.since and name in current and current[name].count():
            unseen = name not in reference or not (column.settled or reference[name].count())
            if unseen and not column.optional and name != schema.time_column:
                columns[name] = column.having(since=window.end, settled=False)
    return schema.having(columns=columns)


def without_retyped(
    schema: Schema, reference: pl.DataFrame, strays: dict[str, pl.Series]
) -> Schema:
    """Drop the columns for which no cell of the reference fits the stored type any more."""
    retyped = {
        name
        for name, cells in strays.items()
        if cells.count() >= _FEWEST_CELLS and not reference[name].count()
    }
    return schema.having(columns={n: c for n, c in schema.columns.items() if n not in retyped})
