"""The windows that are due but have no verdict, and the latest window that has one."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import func, select

from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import checks, pending, states

_HAS_VERDICT = checks.c.status != "check_failed"


class Attempts(NamedTuple):
    """How many checks of a window have started, and whether the last one is unfinished."""

    begun: int = 0
    running: bool = False


@dataclass(frozen=True, kw_only=True)
class Progress:
    """A monitor's progress through its windows.

    Attributes
    ----------
    latest, checked_at
        The end of the latest window that has a verdict, and when it was checked. Backfills do not
        count.
    scheduled_at
        When ``serve`` or ``deploy`` first scheduled the monitor.
    """

    latest: datetime | None = None
    checked_at: datetime | None = None
    scheduled_at: datetime | None = None
    pending: dict[datetime, Attempts] = field(default_factory=dict)


def read_progress(monitor_name: str) -> Progress:
    """Read a monitor's progress. A window that ends in the future does not count as the latest."""
    live = select(*checks.c["window_end", "checked_at"]).filter_by(
        monitor=monitor_name, backfill=False
    )
    live = live.where(_HAS_VERDICT, checks.c.window_end <= datetime.now(UTC))
    live = live.order_by(checks.c.window_end.desc())
    waiting = select(*pending.c["window_end", "attempts", "running"])
    with transaction(monitor_name) as connection:
        latest, checked_at = connection.execute(live.limit(1)).first() or (None, None)
        since = connection.scalar(select(states.c.scheduled_at).filter_by(monitor=monitor_name))
        rows = connection.execute(waiting.filter_by(monitor=monitor_name)).all()
    attempts = {end: Attempts(begun, running) for end, begun, running in rows}
    return Progress(latest=latest, checked_at=checked_at, scheduled_at=since, pending=attempts)


def save_pending(monitor_name: str, windows: dict[datetime, Attempts]) -> None:
    """Replace the windows that are pending."""
    rows = [
        {"window_end": end, "attempts": begun, "running": running}
        for end, (begun, running) in windows.items()
    ]
    with transaction(monitor_name, exclusive=True) as connection:
        connection.execute(pending.delete().filter_by(monitor=monitor_name))
        if rows:
            connection.execute(pending.insert().values(monitor=monitor_name), rows)


def verdict_times(monitor_name: str, first: datetime) -> dict[datetime, datetime | None]:
    """Return when each window from ``first`` on last got a verdict, or None if version 1 ran it."""
    query = select(checks.c.window_end, func.max(checks.c.checked_at))
    query = query.filter_by(monitor=monitor_name).where(_HAS_VERDICT, checks.c.window_end >= first)
    with transaction(monitor_name) as connection:
        return dict(connection.execute(query.group_by(checks.c.window_end)).all())
