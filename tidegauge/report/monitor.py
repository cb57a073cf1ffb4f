"""The template variables of a monitor's page, for stored or backtested checks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, time
from itertools import groupby
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from tidegauge.report.course import Course
from tidegauge.report.formatting import day
from tidegauge.report.timeline import Timeline
from tidegauge.results import PastCheck
from tidegauge.windows import DAY

_COLUMNS_DRAWN = 30


@dataclass(frozen=True)
class Links:
    """Functions that return the URL of a check or a column, or an empty string for none."""

    check: Callable[[PastCheck], str]
    column: Callable[[str], str]


@dataclass(frozen=True)
class PastIncident:
    """The checks of one incident, and the first check after it if it has ended."""

    since: datetime
    checks: list[PastCheck]
    after: PastCheck | None

    @property
    def events(self) -> list[PastCheck]:
        """The first check, and later ones that changed the incident or started a retraining."""
        first, *later = self.checks
        news = (c for c in later if c.retrain or c.alert in ("opened", "changed", "worse"))
        return [first, *news]


class Cell(NamedTuple):
    """A check in a calendar. A day has its ``place`` among the weeks and weekdays of its month."""

    check: PastCheck
    text: str
    place: tuple[int, int] | None


def describe_monitor(
    checks: Sequence[PastCheck], timezone: str, links: Links, ranged: Sequence[str]
) -> dict[str, Any]:
    """Return the variables of ``monitor.html``. ``ranged`` lists columns with expected ranges."""
    timeline, course = Timeline(checks, timezone, links.check), Course.of(checks)
    causes, effects = Counter[str](), defaultdict[str, float](float)
    for check in checks:
        causes.update({name for finding in check.findings for name in finding.columns})
        for name, column in check.columns.items():
            effects[name] += column.effect
    names = sorted({*effects, *causes}, key=lambda name: (-causes[name], -effects[name], name))
    return {
        "checks": checks,
        "timezone": timezone,
        "links": links,
        "course": course,
        "metric": timeline.metric(course) if course else None,
        "drifted": sum(map(_has_drifted, checks)),
        "unchecked": sum(check.pvalue is None and not check.excused for check in checks),
        "events": timeline.events(),
        "effects": timeline.effects(),
        "pvalues": timeline.pvalues(),
        "heat": timeline.heat(names[:_COLUMNS_DRAWN], links.column) if names else None,
        "columns": len(names),
        "ranged": sorted(ranged, key=str.casefold),
        "incidents": _incidents(checks)[::-1],
        "calendar": _calendar([check for check in checks if links.check(check)], timezone),
    }


def _has_drifted(check: PastCheck) -> bool:
    """Whether a column drifted. A worse model alone also has the status ``drift``."""
    return check.status == "drift" and {each.kind for each in check.findings} != {"performance"}


def _incidents(checks: Sequence[PastCheck]) -> list[PastIncident]:
    """Group checks by incident. Backfills and late checks neither join nor end one."""
    live = [check for check in checks if not check.backfill]
    members = defaultdict[datetime, list[int]](list)
    for position, check in enumerate(live):
        if check.incident_since:
            members[check.incident_since].append(position)
    return [
        PastIncident(since, [live[k] for k in own], next(iter(live[own[-1] + 1 :]), None))
        for since, own in members.items()
    ]


def _calendar(checks: Sequence[PastCheck], timezone: str) -> list[tuple[str, list[Cell]]]:
    """Group checks by month if windows end at midnight, or else by day, latest group first."""
    zone = ZoneInfo(timezone)
    ends = [check.as_of.astimezone(zone) for check in checks]
    if all(end.time() == time.min for end in ends):
        days = [end - DAY for end in ends]
        titles = [f"{each:%B %Y}" for each in days]
        cells = [Cell(c, str(d.day), _place(d)) for c, d in zip(checks, days, strict=True)]
    else:
        starts = [(check.start or check.as_of).astimezone(zone) for check in checks]
        titles = [f"{each:%a} {day(each)} {each.year}" for each in starts]
        cells = [Cell(c, f"{s:%H:%M}", None) for c, s in zip(checks, starts, strict=True)]
    groups = groupby(zip(titles, cells, strict=True), key=lambda pair: pair[0])
    return [(title, [cell for _, cell in pairs]) for title, pairs in groups][::-1]


def _place(date: datetime) -> tuple[int, int]:
    return (date.day - 1 + date.replace(day=1).weekday()) // 7 + 1, date.isoweekday()
