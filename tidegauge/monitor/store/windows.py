"""What the status pages show of each window: its check, its report and its expected ranges."""

import zlib
from datetime import datetime

import polars as pl
from sqlalchemy import select

from tidegauge.monitor.store.past import select_past, update_window
from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import checks, ranges, windows
from tidegauge.results import PastCheck


def read_past(monitor_name: str, count: int, *, before: datetime | None = None) -> list[PastCheck]:
    """Return the latest ``count`` windows that end ``before`` that time, oldest first."""
    with transaction(monitor_name) as connection:
        return select_past(connection, monitor_name, count, before=before)


def window_after(monitor_name: str, window_end: datetime) -> datetime | None:
    """The end of the next window that has been checked."""
    ends = select(checks.c.window_end).filter_by(monitor=monitor_name).order_by(checks.c.window_end)
    with transaction(monitor_name) as connection:
        return connection.scalar(ends.where(checks.c.window_end > window_end).limit(1))


def save_report(monitor_name: str, window_end: datetime, report: str) -> None:
    """Replace a window's report. An empty string removes it."""
    with transaction(monitor_name, exclusive=True) as connection:
        update_window(connection, monitor_name, window_end, report=zlib.compress(report.encode()))


def read_report(monitor_name: str, window_end: datetime) -> str:
    """A window's report, which is empty if it has none."""
    query = select(windows.c.report).filter_by(monitor=monitor_name, window_end=window_end)
    with transaction(monitor_name) as connection:
        stored = connection.scalar(query)
    return zlib.decompress(stored).decode() if stored else ""


def save_ranges(monitor_name: str, found: pl.DataFrame, current_start: datetime) -> None:
    """Store the expected ranges of the current window, and any earlier ones that are missing."""
    last = found["start"].max()
    own = ranges.c.monitor == monitor_name
    with transaction(monitor_name, exclusive=True) as connection:
        connection.execute(ranges.delete().where(own, ranges.c.start.between(current_start, last)))
        since = ranges.c.start >= found["start"].min()
        known = connection.scalars(select(ranges.c.start).where(own, since)).all()
        new = found.filter(
            ~pl.col("start").is_in(pl.Series(known, dtype=found["start"].dtype).implode())
        )
        rows = [
            {"start": start, "ranges": zlib.compress(period.write_ipc(None).getvalue())}
            for (start,), period in new.group_by("start")
        ]
        if rows:
            connection.execute(ranges.insert().values(monitor=monitor_name), rows)


def read_ranges(
    monitor_name: str, count: int, *, before: datetime | None = None
) -> pl.LazyFrame | None:
    """Return the expected ranges of the latest ``count`` periods, or None if there are none."""
    query = select(ranges.c.ranges).filter_by(monitor=monitor_name)
    query = query.where(ranges.c.start < before) if before else query
    with transaction(monitor_name) as connection:
        stored = connection.scalars(query.order_by(ranges.c.start.desc()).limit(count)).all()
    files = [each if each.startswith(b"ARROW") else zlib.decompress(each) for each in stored]
    return pl.scan_ipc(files) if files else None
