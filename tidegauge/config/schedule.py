"""The windows that a monitor's schedule has it check."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.windows import Periods, parse_duration, shift, to_utc

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def interval_of(schedule: str) -> timedelta | None:
    """The time between runs, unless the schedule is cron."""
    return None if schedule.startswith("@") or schedule.count(" ") > 1 else parse_duration(schedule)


def next_run(monitor: Monitor, earliest: datetime) -> datetime:
    """When the monitor's schedule first runs it, at that time or later."""
    windows, schedule = monitor.windows, monitor.schedule
    assert schedule
    before = earliest - timedelta(microseconds=1)
    if every := interval_of(schedule):
        last = Periods(length=every, timezone=windows.timezone).floor(before - windows.delay)
        return shift(last, every, windows.timezone) + windows.delay
    cron = _NICKNAMES.get(schedule, schedule)
    try:
        return next(CronSim(cron, before.astimezone(ZoneInfo(windows.timezone)))).astimezone(UTC)
    except (CronSimError, StopIteration):
        raise InputError(
            f"schedule {schedule!r} is not valid cron; write it like '0 6 * * *'"
        ) from None


def scheduled_ends(monitor: Monitor, first: datetime, last: datetime) -> Iterator[datetime]:
    """The ends of the windows from ``first`` to ``last``. Without a schedule, they adjoin."""
    windows, schedule = monitor.windows, monitor.schedule
    every = interval_of(schedule) if schedule else windows.current
    if every or not schedule:
        yield from windows.ends(first, last, every and max(every, windows.period))
        return
    earliest = next(windows.ends(first, last))
    while True:
        run = next_run(monitor, earliest + windows.delay)
        if (end := windows.latest(run)) > to_utc(last, windows.timezone):
            return
        if end >= earliest:
            yield end
        earliest = shift(end, windows.period, windows.timezone)
