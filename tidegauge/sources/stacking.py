"""Make one table of several, which may differ in their columns and types."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tidegauge.sources.table import Table, fold


def stack(tables: Sequence[Table]) -> Table:
    """The rows of each in turn, with each column spelt as in the first table that has it."""
    spelt: dict[str, str] = {}
    types: dict[str, list[pl.DataType]] = {}
    parts, loose, optional = [], set[str](), set[str]()
    for table in tables:
        if not (schema := table.schema):
            continue
        names = {name: name if name in types else spelt.get(fold(name), name) for name in schema}
        for old, new in names.items():
            spelt.setdefault(fold(new), new)
            types.setdefault(new, []).append(schema[old])
        loose.update(new for old, new in names.items() if old in table.loose)
        optional.update(new for old, new in names.items() if old in table.optional)
        parts.append(table.rows.rename({old: new for old, new in names.items() if old != new}))
    if not parts:
        return tables[0]
    # Numbers in one file and text in another become text, to be typed window by window.
    loose |= {
        name
        for name, seen in types.items()
        if pl.String in seen
        and any(t.is_numeric() or t.is_temporal() or t == pl.Boolean for t in seen)
    }
    rows = pl.concat(parts, how="diagonal_relaxed")
    # 0.1 in 32 bits is not 0.1 in 64, so the narrower width has to win.
    widened = [
        i
        for i, (name, dtype) in enumerate(rows.collect_schema().items())
        if dtype == pl.Float64 and pl.Float32 in types.get(name, ())
    ]
    return replace(
        tables[0],
        rows=rows.with_columns(pl.nth(widened).cast(pl.Float32)) if widened else rows,
        loose=frozenset(loose),
        optional=frozenset(optional | {n for n, seen in types.items() if len(seen) < len(parts)}),
    )
