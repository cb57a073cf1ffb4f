"""Columns of JSON text, such as a request's payload, whose fields become columns."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.encoding.rare import COMMON_ROWS
from tidegauge.schema.model import Schema
from tidegauge.sources.json_shape import measure
from tidegauge.sources.limits import DEEPEST, MOST_COLUMNS, limit_cells
from tidegauge.sources.table import Table, flattened, text_columns

_PROBED_ROWS = 200
_MOST_FIELDS_A_ROW = 10
"""If there are over this many times more keys than a row fills, the keys are data, not names."""


def find_records(schema: Schema, table: Table, settings: Settings) -> Schema:
    """Add to the schema the new columns whose first cells are JSON objects with stable keys."""
    columns = settings.columns
    taken = {*columns.ignore, *columns.categorical, *columns.text, *settings.segments}
    taken |= {name for name, column in schema.columns.items() if column.settled}
    names = text_columns(table.schema) - {*taken, *schema.records, columns.key, settings.unit}
    head = table.collect(table.rows.select(map(table.column, sorted(names))).head(_PROBED_ROWS))
    limit_cells(head, table.name)
    found = []
    for column in head:
        cells = column.alias("cell").drop_nulls()
        if 2 * cells.str.contains(r'^\s*\{\s*"').sum() > len(cells):
            fields = _fields(cells, _place(table, column.name), probing=True)
            filled = sum(field.count() for field in fields) / len(cells)
            found += [column.name] * (0 < fields.width <= _MOST_FIELDS_A_ROW * filled)
    return schema.having(records=(*schema.records, *found))


def with_fields(table: Table, records: tuple[str, ...]) -> Table:
    """The table with a column ``record.field`` for each field of each of the records."""
    for name in set(records) & text_columns(table.schema):
        cells = table.collect(table.rows.select(cell=table.column(name))).to_series()
        limit_cells(cells.to_frame(name), table.name)
        found = _fields(cells, _place(table, name))
        fields = [field.alias(name + field.name.removeprefix("cell")) for field in found]
        loose = table.loose | {field.name for field in fields if field.dtype == pl.String}
        rows = table.rows.with_columns(map(pl.lit, fields))
        table = replace(table, rows=rows, loose=loose, sparse=True)
    return table


def with_common_fields(tables: Sequence[Table], schema: Schema, settings: Settings) -> list[Table]:
    """Add the records' fields as columns, except rare ones, whose keys may be private data."""
    widened, rows = [with_fields(table, schema.records) for table in tables], Counter[str]()
    named = (name for _, name in settings.named_columns())
    known = {*schema.columns, *named, *settings.columns.ignore}
    known |= {name for t in tables for name in t.schema if not (t.sparse and "." in name)}
    for table in widened:
        if new := [table.column(name).count() for name in table.schema if name not in known]:
            rows.update(table.collect(table.rows.select(new)).row(0, named=True))
    rare = {name for name, count in rows.items() if count < COMMON_ROWS}
    return [table.without(rare) for table in widened]


def _place(table: Table, name: str) -> str:
    return f"{table.name}: column {name!r}, unless it is ignored,"


def _fields(cells: pl.Series, place: str, *, probing: bool = False) -> pl.DataFrame:
    """Parse JSON cells into columns.

    A cell that is no object, or is nested too deep, gives nulls.
    """
    objects = cells.filter(cells.str.contains(r"^\s*\{[^\x00]*$"))
    shape = measure(objects.str.join("\0").cast(pl.Binary).item(), max(len(objects), 1))
    if 2 * (shape.depths > DEEPEST).sum() > len(objects):
        shape.limit_depth(place)
    objects = objects.filter(shape.depths[: len(objects)] <= DEEPEST).unique()
    if probing and shape.keys > MOST_COLUMNS:
        return pl.DataFrame()
    shape.limit_keys(place)
    valid = objects.filter(objects.str.json_path_match("$").is_not_null())
    try:
        records = cells.set(~cells.is_in(valid.implode()).fill_null(False), None).str.json_decode(
            infer_schema_length=None
        )
    except pl.exceptions.PolarsError:  # A field is a record in some rows and not in others.
        return pl.DataFrame()
    return flattened(records.to_frame().lazy(), place).collect() if len(valid) else pl.DataFrame()
