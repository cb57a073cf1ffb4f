"""From two tables to two typed samples, inferring only what the schema does not yet say."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from tidegauge.check_state import Sample, Samples
from tidegauge.config.base import nearest
from tidegauge.config.settings import Settings
from tidegauge.config.source import Source
from tidegauge.dtypes import match_names, type_of, unnamed
from tidegauge.encoding.pictures import limit_pixels
from tidegauge.errors import InputError
from tidegauge.reading.sampling import Positions, choose_rows, take_rows
from tidegauge.schema import Schema, apply_schema, numbers
from tidegauge.schema.changes import with_new_columns, without_retyped
from tidegauge.schema.records import find_records, with_common_fields
from tidegauge.schema.roles import infer_roles
from tidegauge.schema.time_column import infer_unit
from tidegauge.schema.types import infer_types
from tidegauge.sources.limits import limit_cells, limit_columns
from tidegauge.sources.names import with_field_names, without_ignored
from tidegauge.sources.table import Table
from tidegauge.windows import Periods, Window


def read_samples(
    opened: Sequence[Table],
    windows: Sequence[Window | None],
    known: Schema,
    given: Settings,
    periods: Periods,
    seed: int,
) -> Samples:
    """The reference and the current window. ``known`` is the schema so far, perhaps empty."""
    tables, schema, settings = with_records(opened, known, given)
    tables = without_ignored(tables, settings)
    for table in tables:
        limit_columns(len(table.schema), table.name)
    # Text is parsed once, although several steps go through the rows.
    tables = [table.held() if table.loose else table for table in tables]
    schema = infer_types(schema, tables, settings)
    images = tuple(dict.fromkeys([*settings.columns.image, *schema.names("image")]))
    settings = settings.model_copy(
        update={"columns": settings.columns.model_copy(update={"image": images})}
    )

    names = [settings.time_column] if settings.time_column else schema.names("time")
    times = [typed_columns(table, names, schema, periods.timezone) for table in tables]
    schema, periods = infer_unit(schema, *times, settings=settings, periods=periods)
    time = schema.time_column or ""
    by_period = schema.unit == "period" and all(time in side for side in times)
    numbered = [periods.index(unnamed(side, time)) for side in times if by_period]
    positions = choose_rows(tables, numbered, schema, settings, seed)
    reference, current = (
        _sample(*side, schema, settings, periods.timezone)
        for side in zip(tables, positions, windows, strict=True)
    )

    if (renewed := without_retyped(known, reference.frame, reference.strays)) != known:
        return read_samples(opened, windows, renewed, given, periods, seed)
    if len(reference.frame) and len(current.frame):
        # A monitor's reference may be training data, which lacks what only production writes.
        may_lack = windows[1] or settings.performance
        served = {settings.columns.key, *settings.columns.prediction} if may_lack else set()
        spared = [name for name in current.frame.columns if name in served]
        require_named([*reference.frame.columns, *spared], settings)
        frames, familiar = (reference.frame, current.frame), {*known.columns, *spared}
        schema = with_new_columns(schema, *frames, windows[0], windows[1], familiar)
        kept = len(reference.frame) / reference.seen
        schema = infer_roles(schema, reference.frame, current.frame, settings, periods, kept)
        index = schema.columns.get("column_0")  # pandas writes one to a CSV file by default.
        if index and index.role == "row_number" and index.name not in current.frame:
            reference = replace(reference, frame=reference.frame.drop(index.name, strict=False))
    return Samples(reference, current, schema, settings, periods, seed)


def with_records(
    opened: Sequence[Table], known: Schema, given: Settings
) -> tuple[list[Table], Schema, Settings]:
    """With a column for each field of JSON text, and settings that name each record's fields."""
    schema = find_records(known, opened[0], given)
    tables = with_common_fields(opened, schema, given)
    names = sorted({name for table in tables for name in table.schema})
    return tables, schema, with_field_names(given, names, schema.records)


def for_drift(tables: Sequence[Table], settings: Settings) -> tuple[list[Table], Settings]:
    """A watched model's target is never tested, and its scores are tested as predictions."""
    if not settings.performance:
        return list(tables), settings
    names = [name for table in tables[:2] for name in table.schema]
    outputs = tuple(match_names(settings.outputs, names).values())
    targets = [*settings.columns.target]
    lists = {part: names for part, names in settings.columns if isinstance(names, tuple)}
    others = {part: tuple(n for n in names if n not in targets) for part, names in lists.items()}
    columns = settings.columns.model_copy(update=others | {"prediction": outputs})
    kept = [each.without(match_names(targets, list(each.schema)).values()) for each in tables]
    return kept, settings.model_copy(update={"columns": columns})


def typed_columns(table: Table, names: list[str], schema: Schema, timezone: str) -> pl.DataFrame:
    """Those columns alone, from all of the table's rows."""
    twins = match_names(names, list(table.schema)).values()
    rows = table.collect(table.rows.select(map(table.column, twins)))
    return apply_schema(schema, rows, table, timezone).frame


def without_absent_columns(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Drop the columns that are in the table only because the files of other windows have them."""
    return pl.DataFrame([c for c in rows if c.name not in table.optional or c.count()])


def _sample(
    table: Table,
    positions: Positions | None,
    window: Window | None,
    schema: Schema,
    settings: Settings,
    timezone: str,
) -> Sample:
    rows = take_rows(table, positions)
    limit_cells(rows, table.name)
    rows = without_absent_columns(rows, table)
    frame, strays = apply_schema(schema, rows, table, timezone)
    absent = (n for n, column in schema.columns.items() if column.optional and n not in frame)
    frame = frame.with_columns(pl.lit(None).alias(name) for name in absent)
    for name in settings.columns.image:
        if frame.schema.get(name) == pl.String:
            frame = frame.with_columns(_whole_paths(unnamed(frame, name), table).alias(name))
        if name in frame:
            limit_pixels(frame[name], f"{table.name}: column {name!r}")
    seen = table.size
    if table.sampled:
        seen, drawn = table.sampled
        positions = drawn if positions is None else drawn[positions]
    sample = Sample(frame=frame, seen=seen, window=window, positions=positions, strays=strays)
    return replace(sample, stored=_as_stored(rows, frame, table, schema, settings))


def _as_stored(
    rows: pl.DataFrame, typed: pl.DataFrame, table: Table, schema: Schema, settings: Settings
) -> dict[str, pl.Series]:
    """The columns to which the schema gave another type than their source has."""
    stored: dict[str, pl.Series] = {}
    for name, twin in match_names(typed.columns, rows.columns).items():
        was, now = type_of(rows[twin].dtype), type_of(typed[name].dtype)
        if twin not in table.loose or name in schema.records:
            stored |= {name: rows[twin]} if now not in (was, "time") else {}
        elif name in settings.columns.categorical and now == "text":
            codes = unnamed(typed, name)
            if not codes.str.contains(r"^0\d{4}").any() and (read := numbers.plain(codes, ".")):
                stored[name] = read["."]
    return stored


def require_named(names: list[str], settings: Settings) -> None:
    for key, name in settings.named_columns():
        if name not in names and key != "time_column":
            raise InputError(f"{key}: no column {name!r}, {nearest(name, names)}")


def _whole_paths(paths: pl.Series, table: Table) -> pl.Series:
    """Relative paths start beside the data, or else where the config or the command is."""
    home = table.parsing.folder if isinstance(table.parsing, Source) else Path()
    some = paths.drop_nulls().head(20)
    found = (f for f in table.folders if any(os.path.exists(f / path) for path in some))  # noqa: PTH110
    folder = next(found, home).absolute()
    return pl.Series([path and str(folder / path) for path in paths], dtype=pl.String)
