"""Match the columns that the settings name with those that a table has."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import permutations

import polars as pl

from tidegauge.config.base import nearest
from tidegauge.config.settings import Settings
from tidegauge.errors import InputError
from tidegauge.sources.headers import HEAD_ROWS, lacks_header
from tidegauge.sources.table import Table, fold


def respell(table: Table, settings: Settings) -> Table:
    """Spell columns as the settings do, where only case and stray spaces differ."""
    names = table.schema.names()
    wanted = [*settings.columns.ignore, *_needed(settings), table.parsing.time_of_day]
    wanted += [*settings.columns.categorical, *settings.columns.numeric]
    spelt = {fold(name): name for name in wanted if name and name not in names}
    renames = {spelt[fold(name)]: name for name in names if fold(name) in spelt}
    mapping = {old: new for new, old in renames.items() if old not in wanted}
    if not mapping:
        return table
    loose = frozenset(mapping.get(name, name) for name in table.loose)
    return replace(table, rows=table.rows.rename(mapping), loose=loose)


def require(name: str, setting: str, *tables: Table) -> None:
    """Refuse a column that none of the tables has."""
    names = list(dict.fromkeys(name for table in tables for name in table.schema))
    if name not in names:
        raise InputError(
            f"{setting}: {tables[-1].name} has no column {name!r}, {nearest(name, names)}"
        )


def require_headers(tables: Sequence[Table], names: Sequence[object] = ()) -> None:
    """Refuse a text file without a header beside a table with one. ``names`` are the files'."""
    headers = {tuple(table.schema): k for k, table in enumerate(tables)}
    for (columns, k), others in permutations(headers.items(), 2):
        table, other = tables[k], tables[others[1]]
        is_text = table.loose and not table.sparse
        if is_text and (lacks_header(list(columns), list(others[0])) or _are_values(table, other)):
            place = f"{table.name} ({names[k]})" if names else table.name
            raise InputError(
                f"{place} has no header, and the rows that it is compared with have one; add a "
                "first line that names its columns"
            )


def _are_values(table: Table, other: Table) -> bool:
    """Whether a column name of ``table`` is a value in the same column of ``other``."""
    names, others = table.schema.names(), other.schema.names()
    if len(names) != len(others) or not set(names).isdisjoint(others):
        return False
    head = other.collect(other.rows.head(HEAD_ROWS))
    return any(c.dtype == pl.String and name in c for name, c in zip(names, head, strict=True))


def without_ignored(tables: Sequence[Table], settings: Settings) -> list[Table]:
    """Leave the ignored columns unread."""
    if any(len(table.schema) > 1 for table in tables):
        for name in settings.columns.ignore:
            require(name, "columns.ignore", *tables)
    return [table.without(unread(settings)) for table in tables]


def with_field_names(settings: Settings, names: list[str], records: Collection[str]) -> Settings:
    """Expand each record that the settings name into its fields, such as ``user.age``."""

    def fields(name: str) -> list[str]:
        whole = name in records or name not in names
        return [field for field in names if whole and field.startswith(f"{name}.")] or [name]

    parts = {
        part: tuple(field for name in listed for field in fields(name))
        for part, listed in settings.columns
        if part != "key"
    }
    return settings.model_copy(update={"columns": settings.columns.model_copy(update=parts)})


def blank_unread(table: Table, settings: Settings) -> Table:
    """With nulls in the ignored columns, so that they are known to exist but are not read."""
    names = unread(settings).intersection(table.schema)
    return table.having(table.rows.with_columns(pl.lit(None).alias(name) for name in names))


def unread(settings: Settings) -> set[str]:
    """The ignored columns that do not serve as the time, the unit, the key or a segment."""
    return set(settings.columns.ignore).difference(_needed(settings))


def _needed(settings: Settings) -> list[str | None]:
    return [settings.time_column, settings.unit, settings.columns.key, *settings.segments]
