"""Where a monitor's windows lie in time."""

import math
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Annotated, Self

from pydantic import Discriminator, Field, Tag, model_validator

from tidegauge.config.base import Duration, Length, Section, Timezone
from tidegauge.errors import InputError
from tidegauge.windows import (
    DAY,
    LARGEST_CLOCK_CHANGE,
    Bounds,
    Periods,
    Window,
    format_duration,
    on_the_clock_after,
    shift,
    smallest_pvalue,
    to_utc,
)


class FixedDates(Section):
    """A reference with fixed dates. It includes its start and excludes its end."""

    start: datetime = Field(alias="from")
    end: datetime = Field(alias="to")


class Windows(Section):
    """The lengths of the two windows and of the periods that are permuted between them.

    Attributes
    ----------
    reference
        By default six weeks, so that one storm or past fault in it does not hide the next.
    gap
        How long before the current window a rolling reference ends. By default two periods or
        the current window's length, whichever is more, so that a lasting change is still drift
        on the next checks.
    period
        By default a day, or the current window if that is shorter.
    season
        Keep only the stretches of the reference that lie a whole number of seasons before the
        current window: ``7d`` compares a Monday with past Mondays.
    delay
        How long after a window ends its last rows may arrive.
    """

    current: Length = DAY
    reference: Annotated[
        Annotated[Length, Tag("length")] | Annotated[FixedDates, Tag("dates")],
        Discriminator(lambda given: "dates" if isinstance(given, dict | FixedDates) else "length"),
    ] = 42 * DAY
    gap: Duration | None = None
    period: Length = Field(default_factory=lambda given: min(given.get("current", DAY), DAY))
    season: Length | None = None
    delay: Duration = timedelta(0)
    timezone: Timezone = "UTC"

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name in ("current", "reference", "gap", "season"):
            length = getattr(self, name)
            if isinstance(length, timedelta) and length % self.period:
                raise ValueError(
                    f"{name} is {format_duration(length)}, not a whole number of periods of "
                    f"{format_duration(self.period)}; change it or period"
                )
        if self.season and self.season < self.current:
            raise ValueError("season is shorter than current; lengthen it")
        if isinstance(self.reference, FixedDates):
            start, end = self._fixed(self.reference)
            if start >= end:
                raise ValueError("reference.from is not before reference.to; swap them")
        return self

    def latest(self, moment: datetime) -> datetime:
        """The end of the last period whose rows have all arrived by ``moment``."""
        periods = Periods(length=self.period, timezone=self.timezone)
        slack = LARGEST_CLOCK_CHANGE if self._has_clock_delay else timedelta(0)
        end = periods.floor(min(moment - self.delay + slack, moment))
        while self.arrival(end) > moment:
            end = self._back(end, self.period)
        return end

    def arrival(self, end: datetime) -> datetime:
        """When the last rows of the window that ends then have arrived.

        After a window of whole days the delay follows the wall clock, as a daily schedule does.
        """
        if self._has_clock_delay:
            return on_the_clock_after(end, self.delay, self.timezone)
        return end + self.delay

    def after(self, end: datetime) -> datetime:
        """The end of the window that begins then."""
        return shift(end, self.current, self.timezone)

    def between(self, earlier: datetime, later: datetime) -> Iterator[datetime]:
        """The ends of the windows that fill the gap between two others, latest first."""
        while (later := self._back(later, self.current)) > earlier:
            yield later

    def ends(
        self, first: datetime, last: datetime, every: timedelta | None = None
    ) -> Iterator[datetime]:
        """The ends of windows from ``first`` to ``last``, by default one window apart."""
        end, last = to_utc(first, self.timezone), to_utc(last, self.timezone)
        if end > last:
            raise InputError("the first window ends after the last; swap --from and --to")
        while end <= last:
            yield end
            end = shift(end, every or self.current, self.timezone)

    def bounds(self, as_of: datetime, *, own_reference: bool = False) -> Bounds:
        """The windows of the check that ends at ``as_of``.

        With ``own_reference`` the reference has a source to itself, and is all of it unless
        fixed dates are given.
        """
        end = to_utc(as_of, self.timezone)
        start = self._back(end, self.current)
        reference: tuple[datetime, datetime] | None = None
        if isinstance(self.reference, FixedDates):
            reference = self._fixed(self.reference)
        elif not own_reference:
            reference = self._back(start, self._gap + self.reference), self._back(start, self._gap)
        return Bounds(
            reference=reference and Window(self._in_season(reference, start, end)),
            current=Window(((start, end),)),
            periods=Periods(length=self.period, timezone=self.timezone, origin=end),
        )

    def require_resolution(self, alpha: float) -> None:
        """Refuse a reference of so few periods that no check could find drift."""
        if isinstance(self.reference, FixedDates):
            start, end = self._fixed(self.reference)
            length, gap = end - start, timedelta(0)
        else:
            length, gap = self.reference, self._gap
        if self.season:
            copies = (gap + length) // self.season - math.ceil((gap + self.current) / self.season)
            length = (copies + 1) * self.current
        before, after = round(length / self.period), self.current // self.period
        if (least := smallest_pvalue(before, after)) > alpha:
            raise InputError(
                f"windows: {before} reference and {after} current periods allow no p-value below "
                f"{least:.3g}, and alpha is {alpha:g}; lengthen reference"
                + (f", of which season keeps {format_duration(length)}" if self.season else "")
            )

    @property
    def _has_clock_delay(self) -> bool:
        return bool(self.delay) and not self.current % DAY

    @property
    def _gap(self) -> timedelta:
        return max(2 * self.period, self.current) if self.gap is None else self.gap

    def _back(self, moment: datetime, by: timedelta) -> datetime:
        return shift(moment, -by, self.timezone)

    def _fixed(self, dates: FixedDates) -> tuple[datetime, datetime]:
        return to_utc(dates.start, self.timezone), to_utc(dates.end, self.timezone)

    def _in_season(
        self, reference: tuple[datetime, datetime], start: datetime, end: datetime
    ) -> tuple[tuple[datetime, datetime], ...]:
        """The past seasons' copies of ``start`` to ``end`` that lie inside ``reference``."""
        if self.season is None:
            return (reference,)
        first, last = reference
        lags = [k * self.season for k in range((start - first) // self.season + 1, 0, -1)]
        copies = [(self._back(start, lag), self._back(end, lag)) for lag in lags]
        return tuple((a, b) for a, b in copies if first <= a and b <= last) or ((last, last),)
