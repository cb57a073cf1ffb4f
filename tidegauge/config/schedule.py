"""When a monitor's schedule runs it, and which windows those runs check.

Times follow Prefect's rules: one that the clocks skip moves forward by the change, and one that
they repeat counts once.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import count, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.windows import DAY, LARGEST_CLOCK_CHANGE, TICK, Periods, parse_duration, to_utc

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


def interval_anchor(monitor: Monitor, every: timedelta) -> datetime:
    """A time at which a monitor with that interval runs, on the clock that the interval follows."""
    windows = monitor.windows
    clock = ZoneInfo("UTC" if every % DAY else windows.timezone)
    first = Periods(length=every, timezone=windows.timezone).start(0)
    return first.astimezone(clock) + windows.delay


def next_run(monitor: Monitor, earliest: datetime) -> datetime:
    """When the monitor's schedule first runs it, at that time or later."""
    return next(run for run in _runs(monitor, earliest, reverse=False) if run >= earliest)


def last_run(monitor: Monitor, latest: datetime) -> datetime:
    """When the monitor's schedule last ran it, at that time or earlier."""
    return next(run for run in _runs(monitor, latest, reverse=True) if run <= latest)


def ends_due(monitor: Monitor, moment: datetime) -> Iterator[datetime]:
    """The ends of the windows that the schedule should have checked by then, latest first.

    Where runs are at most a window apart, they are meant to cover every row. A clock change can
    leave a gap between their windows, so the windows that fill it are due as well.
    """
    windows, zone = monitor.windows, ZoneInfo(monitor.windows.timezone)
    end = windows.latest(last_run(monitor, moment))
    while True:
        yield end
        run = last_run(monitor, windows.arrival(end) - TICK)
        following, previous = next_run(monitor, run + TICK), windows.latest(run)
        on_the_clock = following.astimezone(zone) - run.astimezone(zone)
        if min(following - run, on_the_clock) <= windows.current:
            yield from windows.between(previous, end)
        end = previous


def scheduled_ends(monitor: Monitor, first: datetime, last: datetime) -> Iterator[datetime]:
    """The ends of the windows from ``first`` to ``last``. Without a schedule, they adjoin."""
    windows, schedule = monitor.windows, monitor.schedule
    every = interval_of(schedule) if schedule else windows.current
    if every:
        return windows.ends(first, last, max(every, windows.period))
    first, last = next(windows.ends(first, last)), to_utc(last, windows.timezone)
    due = ends_due(monitor, next_run(monitor, windows.arrival(last)) + 2 * windows.period)
    return reversed([end for end in takewhile(lambda end: end >= first, due) if end <= last])


def _runs(monitor: Monitor, moment: datetime, *, reverse: bool) -> Iterator[datetime]:
    """The runs in order, starting a little early so that a clock change cannot hide one."""
    schedule, timezone, way = monitor.schedule, monitor.windows.timezone, -1 if reverse else 1
    assert schedule
    if every := interval_of(schedule):
        anchor = interval_anchor(monitor, every)
        first = (moment.astimezone(anchor.tzinfo) - anchor) // every - way
        yield from (to_utc(anchor + number * every, timezone) for number in count(first, way))
    else:
        zone = ZoneInfo(timezone)
        sides = [(moment + side * LARGEST_CLOCK_CHANGE).astimezone(zone) for side in (-1, 1)]
        margin = LARGEST_CLOCK_CHANGE * (sides[0].utcoffset() != sides[1].utcoffset())
        start = moment.astimezone(zone).replace(tzinfo=None) - way * (margin + TICK)
        try:
            times = CronSim(_NICKNAMES.get(schedule, schedule), start, reverse=reverse)
            yield from (to_utc(time, timezone) for time in times)
        except CronSimError:
            pass
    raise InputError(f"schedule {schedule!r} is not valid cron; write it like '0 6 * * *'")
