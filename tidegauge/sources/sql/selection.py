"""Building the SELECT that leaves out ignored columns and rows far from the window."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import sqlalchemy as sql

from tidegauge.config.settings import Settings
from tidegauge.config.source import Source
from tidegauge.encoding.epochs import TICKS, ticks_a_second
from tidegauge.sources.names import unread
from tidegauge.sources.sql.connections import MYSQL
from tidegauge.sources.sql.rows import MYSQL_DATES, MYSQL_TIMESTAMP
from tidegauge.sources.sql.statements import Origin, bound, origin_of
from tidegauge.sources.table import fold
from tidegauge.windows import Window

_NAIVE, _ZONED = datetime.min, datetime.min.replace(tzinfo=UTC)
_MYSQL_TIMES: dict[Any, date] = {MYSQL_TIMESTAMP: _ZONED, **dict.fromkeys(MYSQL_DATES, _NAIVE)}
# A value of each type of time, by the driver's code. It saves a query, for which BigQuery bills.
_TIMES: dict[str, dict[Any, date]] = {
    "bigquery": {"TIMESTAMP": _ZONED, "DATETIME": _NAIVE, "DATE": date.min},
    "postgresql": {1184: _ZONED, 1114: _NAIVE, 1082: date.min},
    **dict.fromkeys(MYSQL, _MYSQL_TIMES),
}


class Selection:
    """What is wanted of a source: the columns that are not ignored, in the rows near a window."""

    def __init__(
        self, connection: sql.Connection, source: Source, settings: Settings, window: Window | None
    ) -> None:
        self._source, self.origin = source, origin_of(source, window, connection.dialect)
        types = _column_types(connection, self.origin, settings.time_column)
        skipped = {fold(name) for name in unread(settings)}
        # A dialect may not know all reserved words. One that has folded the names quotes them.
        quote = None if connection.dialect.requires_name_normalize else True
        names = [sql.quoted_name(name, quote) for name in types]
        self.columns = [
            (sql.null() if fold(name) in skipped else sql.column(name)).label(name)
            for name in names
        ]
        self.time: Any = None
        self.where: list[Any] = []
        times = [name for name in names if fold(name) == fold(settings.time_column or "")]
        if window and len(times) == 1:
            time: Any = sql.column(times[0])
            self.time = time
            self._example = _example(connection, self.origin, time, types[times[0]])
            ranges = [sql.and_(time >= bound(a), time < bound(b)) for a, b in self.ranges(window)]
            self.where = [sql.or_(*ranges)] if ranges else []

    def select(self, *columns: Any, limit: int | None = None) -> Any:
        return self.origin.select(*(columns or self.columns), where=self.where, limit=limit)

    def ranges(self, window: Window) -> list[Sequence[Any]]:
        """Ranges that hold a window, as the time column stores its values."""
        return _ranges(self._example, window, self._source)


def _column_types(connection: sql.Connection, origin: Origin, time: str | None) -> dict[str, Any]:
    """The driver's type code for each column, from a query that reads no row."""

    def describe(**options: Any) -> dict[str, Any]:
        with connection.execute(origin.select(sql.text("*"), **options)) as result:
            codes = (column[1] for column in result.cursor.description)
            return dict(zip(result.keys(), codes, strict=True))

    if connection.dialect.name == "bigquery" and time:
        # A table may refuse any query that does not filter its partitions. Labels may have no time.
        with suppress(sql.exc.DBAPIError):
            return describe(where=[sql.column(time).is_not(None)], limit=0)
    return describe(where=[sql.false()])


def _example(connection: sql.Connection, origin: Origin, column: Any, code: Any) -> Any:
    """Fetch a value that shows the time column's format, skipping placeholders like 0 or ''."""
    if (known := _TIMES.get(connection.dialect.name)) and code in known:
        return known[code]
    example = connection.scalar(origin.select(column, where=[column.is_not(None)], limit=1))
    if example in (0, -1, ""):
        return connection.scalar(origin.select(column, where=[column > example], limit=1))
    return example


def _ranges(example: Any, window: Window, source: Source) -> list[Sequence[Any]]:
    """Return ranges that cover the window, in the format of ``example``, if that is possible."""
    (start, end), date_format = window.widened(), source.date_format
    match example:
        case datetime() if example.tzinfo:
            return [(start, end) if source.time_of_day else (window.start, window.end)]
        case datetime():
            return [(start.replace(tzinfo=None), end.replace(tzinfo=None))]
        case date():
            return [(start.date(), end.date())]
        case str() if layout := _sorted_layout(example, date_format):
            return [(f"{start:{layout}}", f"{end:{layout}}")]
        case int() | float() | Decimal():
            digits = f"{example:.0f}"
            if layout := _sorted_layout(digits, date_format):
                return [[int(f"{day:{layout}}".ljust(len(digits), "0")) for day in (start, end)]]
            if not date_format and ticks_a_second(float(example)):
                # The writer may have changed its unit since that row.
                seconds = int(start.timestamp()), int(end.timestamp())
                return [[min(each * n, 2**63 - 1) for each in seconds] for n in TICKS]
    return []


def _sorted_layout(example: str, date_format: str | None) -> str | None:
    """The format of the date that the example starts with, if such dates sort as time does."""
    if re.match(r"\d{4}-\d\d-\d\d", example):
        return None if (date_format or "").startswith("%Y-%d") else "%Y-%m-%d"
    if date_format:
        return "%Y%m%d" if re.match(r"\d{8}", example) and date_format[:6] == "%Y%m%d" else None
    return "%Y%m%d" if re.match(r"(19|20)\d{6}(?!\d)", example) else None
