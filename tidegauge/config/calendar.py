"""Days on which a table is expected to be unusual."""

from datetime import date, datetime, timedelta
from functools import cache
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator

from tidegauge.config.base import Section, as_list
from tidegauge.windows import DAY

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


@cache
def _holidays(place: str) -> Any:
    import holidays

    country, _, region = place.upper().partition("-")
    try:
        return holidays.country_holidays(country, subdiv=region or None)
    except NotImplementedError:
        raise ValueError(
            f"no holidays are known for {place!r}; give a code such as US, or GB-ENG for a region"
        ) from None


def _known(place: str) -> str:
    _holidays(place)
    return place


class Calendar(Section):
    """Special days. They raise no drift alert, and are left out of the history and reference.

    Attributes
    ----------
    holidays
        A country's ISO code, optionally with a region, such as US or GB-ENG.
    closed, expected
        The weekdays that are closed, and single dates that are expected to be unusual.
    """

    holidays: Annotated[str, AfterValidator(_known)] | None = None
    closed: Annotated[
        tuple[Annotated[Weekday, BeforeValidator(lambda day: str(day).lower())], ...],
        BeforeValidator(as_list),
    ] = ()
    expected: Annotated[tuple[date, ...], BeforeValidator(as_list)] = ()

    def is_special(self, start: datetime, length: timedelta, timezone: str) -> bool:
        """Whether a period lies on such a day. A period longer than a day never does."""
        day = (start + length / 2).astimezone(ZoneInfo(timezone)).date()
        holiday = self.holidays is not None and day in _holidays(self.holidays)
        closed = get_args(Weekday)[day.weekday()] in self.closed
        return length <= DAY and (holiday or closed or day in self.expected)
