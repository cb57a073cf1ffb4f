"""Half-open time windows, and the periods that they are divided into.

Whole days follow the wall clock of a time zone, so a day may last 23 or 25 hours. Shorter durations
are elapsed time. Neither depends on the host's time zone.
"""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from tidegauge.errors import InputError

DAY = timedelta(days=1)
FEWEST_ROWS = 20
"""A window with fewer rows is not tested."""
_UNITS = {
    "w": 7 * DAY,
    "d": DAY,
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
}
_WORDS = "w|weeks?|d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?"
TICK = timedelta(microseconds=1)
LARGEST_CLOCK_CHANGE = timedelta(hours=2)
_A_MONDAY = datetime(2001, 1, 1)


def parse_duration(text: str) -> timedelta:
    """Read a duration such as ``28d``, ``6h`` or ``2 weeks``.

    >>> parse_duration("2w").days
    14
    """
    match = re.fullmatch(
        rf"\s*(\d{{1,5}})\s*({_WORDS})\s*", text.replace("\xa0", " "), re.IGNORECASE | re.ASCII
    )
    if not match or match[2] == "M":  # A capital M may mean months.
        raise InputError(f"{text!r} is not a duration; write it like 30m, 6h, 1d or 4w")
    return int(match[1]) * _UNITS[match[2][0].lower()]


def format_duration(duration: timedelta) -> str:
    """Write a duration in the largest unit, up to days, that divides it.

    >>> format_duration(timedelta(hours=48))
    '2d'
    """
    unit = next((unit for unit in "dhm" if not duration % _UNITS[unit]), "s")
    return f"{duration // _UNITS[unit]}{unit}"


def smallest_pvalue(reference: int, current: int) -> float:
    """Return the smallest p-value that permuting these numbers of periods can give.

    It doubles for windows of equal length, since swapping them gives the same statistic.

    >>> smallest_pvalue(19, 1)
    0.05
    """
    permutations = math.comb(reference + current, min(reference, current, 20))
    return min(1, (1 + (reference == current)) / permutations)


def to_utc(moment: datetime, timezone: str) -> datetime:
    """``moment`` in UTC, reading a naive one on the clock of ``timezone``."""
    return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(timezone))).astimezone(UTC)


def as_typed(moment: datetime, timezone: str) -> str:
    """Format a time for a command-line option: as a date if it is local midnight, else in full.

    >>> as_typed(datetime(2025, 3, 30, 22, tzinfo=UTC), "Europe/Berlin")
    '2025-03-31'
    """
    local = moment.astimezone(ZoneInfo(timezone))
    if to_utc(datetime.combine(local.date(), datetime.min.time()), timezone) == moment:
        return local.date().isoformat()
    precision = "auto" if local.second or local.microsecond else "minutes"
    return local.isoformat(timespec=precision).replace("+00:00", "Z")


def shift(moment: datetime, by: timedelta, timezone: str) -> datetime:
    """Return ``moment + by`` in UTC. Whole days follow the wall clock of ``timezone``."""
    return (_on_clock(moment, "UTC" if by % DAY else timezone) + by).astimezone(UTC)


def on_the_clock_after(moment: datetime, by: timedelta, timezone: str) -> datetime:
    """When the wall clock reads ``by`` more than at ``moment``, in UTC."""
    return max((_on_clock(moment, timezone) + by).astimezone(UTC), moment) if by else moment


def _on_clock(moment: datetime, timezone: str) -> datetime:
    """Convert to local time. Where clocks skip midnight, the day still starts at 00:00."""
    local = moment.astimezone(ZoneInfo(timezone))
    if local.time() == datetime.min.time():
        return local
    return (moment.astimezone(UTC) - TICK).astimezone(local.tzinfo) + TICK


@dataclass(frozen=True)
class Window:
    """One or more half-open spans of UTC time, earliest first."""

    spans: tuple[tuple[datetime, datetime], ...]

    @property
    def start(self) -> datetime:
        return self.spans[0][0]

    @property
    def end(self) -> datetime:
        return self.spans[-1][1]

    def label(self, timezone: str) -> str:
        """Name the window in local time: by its dates if it is whole days, or else by its times."""
        zone = ZoneInfo(timezone)
        start, end = self.start.astimezone(zone), self.end.astimezone(zone)
        if start.time() == end.time() == datetime.min.time():
            return " to ".join(dict.fromkeys(f"{day:%Y-%m-%d}" for day in (start, end - DAY)))
        return f"{start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M %Z}"

    def widened(self) -> tuple[datetime, datetime]:
        """Return bounds wide enough to hold the window's rows in any time zone."""
        return self.start - 2 * DAY, self.end + 2 * DAY

    def holds(self, times: pl.Expr) -> pl.Expr:
        """Whether each of the UTC ``times`` lies in the window."""
        return pl.any_horizontal(times.is_between(*span, closed="left") for span in self.spans)


@dataclass(frozen=True, kw_only=True)
class Periods:
    """Time cut into periods of one length, one of which begins at ``origin``.

    Without an origin, days begin at midnight and weeks on Monday.
    """

    length: timedelta = DAY
    timezone: str = "UTC"
    origin: datetime | None = None

    def index(self, times: pl.Series) -> pl.Series:
        """The number of the period that holds each of the zoned ``times``."""
        return self.elapsed(times) // (self.length // TICK)

    def elapsed(self, times: pl.Series) -> pl.Series:
        """Microseconds from the origin to each of the zoned ``times``, on the periods' clock."""
        clock = "UTC" if self.length % DAY else self.timezone
        origin = _on_clock(self.origin or to_utc(_A_MONDAY, self.timezone), clock)
        local = times.dt.convert_time_zone(clock).dt.replace_time_zone(None)
        return (local - origin.replace(tzinfo=None)).dt.total_microseconds()

    def start(self, index: int) -> datetime:
        """When the period of that number begins, in UTC."""
        origin = self.origin or to_utc(_A_MONDAY, self.timezone)
        clock = "UTC" if self.length % DAY else self.timezone
        return (_on_clock(origin, clock) + index * self.length).astimezone(UTC)

    def numbers(self, window: Window) -> list[int]:
        """The numbers of the periods that the window touches."""
        spans = (self.index(pl.Series([start, end - TICK])) for start, end in window.spans)
        return sorted({k for first, last in spans for k in range(first, last + 1)})

    def window(self, numbers: Collection[int]) -> Window:
        """The periods of those numbers, with neighbours joined into one span."""
        chosen = set(numbers)
        firsts = map(self.start, sorted(k for k in chosen if k - 1 not in chosen))
        ends = map(self.start, sorted(k + 1 for k in chosen if k + 1 not in chosen))
        return Window(tuple(zip(firsts, ends, strict=True)))

    def floor(self, moment: datetime) -> datetime:
        """When the period that holds ``moment`` begins, in UTC."""
        return self.start(self.index(pl.Series([moment.astimezone(UTC)]))[0])


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """What one check compares. ``reference`` is None when it is the whole of its own source."""

    reference: Window | None
    current: Window
    periods: Periods
