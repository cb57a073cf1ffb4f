"""Count and profile the periods of a table, from all of their rows, in bounded memory."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from tidegauge.check_state import Samples
from tidegauge.detectors.design import Floats, Integers
from tidegauge.dtypes import match_names, unnamed
from tidegauge.errors import TransientError
from tidegauge.history import Profile
from tidegauge.history.profiling import CELLS_AT_ONCE, Profiler, as_numbers, in_batches
from tidegauge.reading.samples import typed_columns, without_absent_columns
from tidegauge.reading.sampling import take_rows
from tidegauge.schema import apply_schema
from tidegauge.schema.records import with_fields
from tidegauge.sources.limits import MOST_CELLS
from tidegauge.sources.names import unread
from tidegauge.sources.table import Table
from tidegauge.windows import TICK, Periods


class Signature(NamedTuple):
    """How a change in a period is noticed. ``checksum`` is 0 if it was not computed."""

    rows: int
    checksum: int


class WholePeriods(Protocol):
    """Where the profiles of a monitor come from."""

    def signatures(self, samples: Samples) -> dict[int, Signature]:
        """Of each period that has rows, by its number."""

    def profiles(self, samples: Samples, counts: dict[int, int]) -> dict[int, Profile]:
        """Of those periods, given how many rows each has."""


@dataclass(frozen=True)
class TablePeriods:
    """The periods of one table."""

    table: Table

    def signatures(self, samples: Samples) -> dict[int, Signature]:
        """A table that is too large to read for its checksums alone gives only counts."""
        table = self.table.without(unread(samples.settings))
        rows = pl.DataFrame({"period": row_periods(self.table, samples)}).with_columns(hash=0)
        if 0 < len(rows) * len(table.schema) <= MOST_CELLS:
            hashes = table.collect(table.rows.select(hash=pl.struct(pl.all()).hash() // 2**32))
            rows = rows.with_columns(hashes)
        sums = rows.drop_nulls().group_by("period").agg(pl.len(), pl.sum("hash"))
        return {k: Signature(*signature) for k, *signature in sums.iter_rows()}

    def profiles(self, samples: Samples, counts: dict[int, int]) -> dict[int, Profile]:
        return profile_table(self.table, samples, counts)


def profile_frame(frame: pl.DataFrame, samples: Samples) -> dict[int, Profile]:
    """The periods of typed rows. Rows without a time column are one period."""
    time = samples.schema.time_column
    profiler = Profiler(frame.schema, samples.schema, samples.settings.segments)
    if time is None or time not in frame or not unnamed(frame, time).count():
        zeros = pl.zeros(len(frame), eager=True)
        return profiler.periods(frame, zeros.cast(pl.Int64), zeros)
    if unnamed(frame, time).has_nulls():
        frame = frame.filter(unnamed(frame, time).is_not_null())
    return profiler.periods(frame, *_placed(unnamed(frame, time), samples.periods))


def profile_table(table: Table, samples: Samples, counts: dict[int, int]) -> dict[int, Profile]:
    """The periods that are counted. Small ones are read together, and large ones by column."""
    name = match_names([samples.schema.time_column or ""], list(table.schema)).popitem()[1]
    is_zoned = bool(getattr(table.schema[name], "time_zone", None))
    numbers = None if is_zoned or not counts else row_periods(table, samples)
    sizes, found = {k: counts[k] * len(table.schema) for k in sorted(counts)}, {}
    for batch in in_batches(sizes, 4 * CELLS_AT_ONCE):
        if numbers is None:  # A filter on the time column lets a scan skip row groups.
            inside = samples.periods.window(batch).holds(table.column(name))
        else:
            inside = pl.lit(numbers.is_in(batch))
        is_whole = len(batch) == 1 and counts[batch[0]] == table.size
        part = table if is_whole else table.having(table.rows.filter(inside))
        part = with_fields(part, samples.schema.records)
        part = part.without(set(samples.settings.columns.ignore) - {name})
        if sizes[batch[0]] > 4 * CELLS_AT_ONCE:
            found[batch[0]] = _profile_by_column(part, samples)
        else:
            rows = without_absent_columns(part.collect(), part)
            typed = apply_schema(samples.schema, rows, part, samples.periods.timezone).frame
            found |= profile_frame(typed, samples)
    return found


def row_periods(table: Table, samples: Samples) -> pl.Series:
    """The number of each row's period."""
    return samples.periods.index(_times(table, samples))


def count_periods(numbers: pl.Series) -> dict[int, int]:
    return dict(numbers.drop_nulls().value_counts().iter_rows())


def _profile_by_column(table: Table, samples: Samples) -> Profile:
    """A table of one period. Its cells are typed in batches, and only their numbers are held."""
    schema, zone = samples.schema, samples.periods.timezone
    twins = match_names(list(schema.columns), list(table.without(_absent(table)).schema))
    profiler = Profiler(twins, schema, samples.settings.segments)
    shares = _placed(_times(table, samples), samples.periods)[1].to_numpy()

    def cells(columns: slice, rows: Integers | None) -> Floats:
        names = profiler.names[columns]
        part = table.having(table.rows.select(table.column(twins[name]) for name in names))

        def numbers(batch: pl.DataFrame) -> pl.DataFrame:
            typed = apply_schema(schema, batch, table, zone).frame
            return pl.DataFrame(pl.Series(name, as_numbers(unnamed(typed, name))) for name in names)

        if rows is None:
            found = part.mapped(numbers, dict.fromkeys(names, pl.Float64()))
            if len(found) != len(shares):
                raise TransientError(f"{table.name} changed while it was being read")
        else:
            found = numbers(take_rows(part, rows)[np.argsort(np.argsort(rows))])
        return found.to_numpy(order="fortran", writable=True).T

    return profiler.period(cells, shares)


def _absent(table: Table) -> Collection[str]:
    """The columns that are in the table only because the files of other periods have them."""
    counts = table.rows.select(table.column(n).count() for n in table.optional & {*table.schema})
    return [column.name for column in table.collect(counts) if not column.item()]


def _times(table: Table, samples: Samples) -> pl.Series:
    names, zone = [samples.schema.time_column or ""], samples.periods.timezone
    return typed_columns(table, names, samples.schema, zone).to_series().alias("time")


def _placed(times: pl.Series, periods: Periods) -> tuple[pl.Series, pl.Series]:
    """The period of each time, and how far into that period it falls."""
    elapsed, length = periods.elapsed(times), periods.length // TICK
    return elapsed // length, elapsed % length / length
