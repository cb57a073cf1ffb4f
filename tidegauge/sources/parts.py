"""The parts of a source, such as its files. They show which periods have changed, unread."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import polars as pl

from tidegauge.config.source import Parsing
from tidegauge.sources.table import Table
from tidegauge.windows import DAY, TICK, Window

MICROSECONDS_A_DAY = DAY // TICK
_YEAR_FIRST = re.compile(r"%F|%s|%Y-?%m-?%d")


class Part(NamedTuple):
    """Rows that change together. ``first`` and ``last`` bound their times, in Unix microseconds.

    ``version`` changes whenever the rows do, and is None where that is not sure. ``secret`` gives
    bytes that only someone who can read the source can know.
    """

    first: int
    last: int
    rows: int
    columns: int
    version: str | None
    secret: Callable[[], bytes]


@dataclass(frozen=True)
class Near:
    """The rows that are wanted from a monitor's source.

    ``times`` gives the time of each row of a table in UTC, or None if the table alone leaves any
    doubt about them.
    """

    time_column: str
    timezone: str
    window: Window
    times: Callable[[Table], pl.Series | None]


def bounded_parts(
    lows: pl.Series,
    highs: pl.Series,
    rows: Sequence[int],
    versions: Sequence[str],
    columns: int,
    near: Near,
    parsing: Parsing,
) -> list[Part] | None:
    """Parts of which a database or a log gives the lowest and highest time as it is stored."""
    sorts = lows.dtype.is_temporal() or _YEAR_FIRST.match(parsing.date_format or "%F")
    if not (sorts or lows.equals(highs)):  # As text, 01/04 comes before 31/03.
        return None
    stored = pl.concat([lows, highs]).alias(near.time_column).to_frame().lazy()
    dates_only = parsing.model_copy(update={"time_of_day": None})
    times = near.times(Table(rows=stored, name="the source", parsing=dates_only))
    if times is None or times.has_nulls():
        return None
    # Text with a clock may not sort as time does, since it may have offsets.
    has_clock = lows.dtype == pl.String and (highs.str.len_chars() > len("2025-01-31")).any()
    slack = MICROSECONDS_A_DAY * bool(has_clock or parsing.time_of_day)
    moments = times.dt.epoch("us").to_list()
    return [
        Part(first - slack, last + slack, count, columns, version, version.encode)
        for first, last, count, version in zip(
            moments[: len(lows)], moments[len(lows) :], rows, versions, strict=True
        )
    ]


def microseconds(moment: datetime) -> int:
    return (moment - datetime(1970, 1, 1, tzinfo=UTC)) // TICK


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
