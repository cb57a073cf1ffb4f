"""The periods that a check looks back on."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from tidegauge.history.profiles import Profile
from tidegauge.windows import DAY, Periods

FEWEST_PERIODS = 7
"""With fewer past periods that have rows, the history gives no verdict."""

Label = Literal["expected", "faulty", "ordinary"]


class Mark(NamedTuple):
    """What a user has said of a half-open stretch of time. A later mark overrides an earlier."""

    start: datetime
    end: datetime
    label: Label


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """The profiles of some periods by their numbers, with None for a period without rows.

    Attributes
    ----------
    first_current
        The number of the current window's first period. The window runs to the last.
    excluded
        Periods that neither teach nor are judged, such as holidays.
    faulty
        Periods that the user has marked as such. They are excluded, unless they are current.
    uncounted
        Periods that may be incomplete, so that their row counts say nothing.
    unread
        Periods that a caller's frame lacks, so that nothing is to be stored of them.
    reference
        Profiles of a reference that the latest periods are also held to.
    accepted
        The first period of the data that the user has accepted as normal.
    promoted, outputs
        The period in which another version of the model took over, with its training data as
        the ``reference``, and the columns that the model writes.
    is_sample
        True for two tables that are compared once. Their periods may hold only some of their rows.
    """

    periods: Periods
    profiles: dict[int, Profile | None]
    first_current: int
    excluded: frozenset[int] = frozenset()
    faulty: frozenset[int] = frozenset()
    uncounted: frozenset[int] = frozenset()
    unread: frozenset[int] = frozenset()
    reference: list[Profile] = field(default_factory=list)
    accepted: int | None = None
    promoted: int | None = None
    outputs: tuple[str, ...] = ()
    is_sample: bool = False

    @property
    def past(self) -> list[int]:
        """The periods before the current window that have rows and may teach.

        A few strays long before the others, such as rows with a wrong date, do not count.
        """
        earlier = (k for k, profile in self.profiles.items() if profile and k < self.first_current)
        past, far = sorted(set(earlier) - self.excluded), max(14 * DAY // self.periods.length, 4)
        gaps = [k for k in range(1, min(len(past), FEWEST_PERIODS)) if past[k] - past[k - 1] > far]
        return past[max(gaps, default=0) :]

    @property
    def current_periods(self) -> int:
        """How many periods of the current window have rows."""
        return sum(k >= self.first_current and bool(p) for k, p in self.profiles.items())

    @property
    def is_long_enough(self) -> bool:
        return len(self.past) >= FEWEST_PERIODS
