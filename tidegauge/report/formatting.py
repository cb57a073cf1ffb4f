"""Formatting numbers, times and findings for the pages."""

import html
import math
import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from tidegauge.config.addresses import monitor_path
from tidegauge.results import TABLE_KINDS, Backtest, Finding, WindowSummary, format_metric
from tidegauge.status import MonitorStatus
from tidegauge.windows import DAY


def number(value: float, *, step: float | None = None) -> str:
    """Format to about three digits, or to enough digits to show a difference of ``step``.

    >>> number(1403.2), number(0.012345), number(2.5e7), number(1000.25, step=0.05)
    ('1,403', '0.0123', '25M', '1,000.25')
    """
    if step and math.isfinite(value):
        value = round(value, -math.floor(math.log10(step)))
    if not value or not math.isfinite(value):
        return f"{value + 0:g}"
    size = math.floor(math.log10(abs(value)))
    last = math.floor(math.log10(step)) if step else size - 2
    if not -5 < size < 15:
        return f"{value:.{max(size - last, 0) + 1}g}"
    for power, suffix in ((12, "T"), (9, "B"), (6, "M")):
        if power <= size < power + 3 and last >= power - 2:
            return f"{round(value / 10**power, power - last):g}{suffix}"
    text = f"{value:,.{max(-last, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def percent(share: float) -> str:
    """A share, which is shown as 0% or 100% only if it is exactly that.

    >>> percent(0), percent(0.0001), percent(0.034), percent(0.5), percent(0.9999)
    ('0%', '<0.1%', '3.4%', '50%', '>99%')
    """
    if 0 < share < 0.001 or 0.99 < share < 1:
        return "<0.1%" if share < 0.5 else ">99%"
    return f"{round(100 * share, 1 if share < 0.1 else 0):g}%"


def many(count: int, noun: str) -> str:
    """A count with its noun.

    >>> many(1, "day"), many(1200, "row")
    ('1 day', '1,200 rows')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def capitalised(text: str) -> str:
    """Upper-case the first letter. Unlike ``str.capitalize``, leave the others as they are."""
    return text[:1].upper() + text[1:]


def sentence(text: str) -> Markup:
    """Escape text for HTML, and show text between backticks as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def strip(status: MonitorStatus) -> Markup:
    """Render a link for each recent check. A template would be slow for thousands of them."""
    path = html.escape(monitor_path(status.monitor))
    return Markup(
        "".join(
            f'<a class="{html.escape(each.tone)}" tabindex="-1" title="{html.escape(each.label)}" '
            f'href="{path}/checks/{html.escape(each.stamp)}"></a>'
            for each in status.recent
        )
    )


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b}"


def period_label(start: datetime, length: timedelta, timezone: str) -> str:
    """Label a period on an axis by its day, and by its time too unless it is whole days."""
    local = start.astimezone(ZoneInfo(timezone))
    return day(local) + (f" {local:%H:%M}" if length % DAY else "")


def moment(when: datetime, timezone: str) -> str:
    """Format a time in that time zone. At midnight, show only the date.

    >>> moment(datetime.fromisoformat("2025-03-30T22:00Z"), "Europe/Berlin")
    '31 Mar 2025'
    """
    local = when.astimezone(ZoneInfo(timezone))
    return f"{day(local)} {local.year}" + f" {local:%H:%M}" * (local.time() != time.min)


def place(timezone: str) -> str:
    """The city in a time zone's name.

    >>> place("America/New_York")
    'New York'
    """
    return timezone.rpartition("/")[2].replace("_", " ")


def span(window: WindowSummary | Backtest, timezone: str) -> str:
    """Format a window by its first and last day if it is whole days, or else by its times."""
    if not (window.start and window.end):
        return ""
    start, end = (moment.astimezone(ZoneInfo(timezone)) for moment in (window.start, window.end))
    if start.time() == end.time() == time.min and start < end:
        last = end - DAY
        if last.date() == start.date():
            return f"{start:%a} {day(start)} {start.year}"
        year = f" {start.year}" if start.year != last.year else ""
        return f"{day(start)}{year} to {day(last)} {last.year}"
    until = f"{end:%H:%M}" if end.date() == start.date() else f"{day(end)} {end:%Y %H:%M}"
    return f"{day(start)} {start:%Y %H:%M} to {until}"


def figure(value: float | None) -> str:
    """A metric, or a dash while it is unknown."""
    return "\N{EN DASH}" if value is None else format_metric(value)


def harm(finding: Finding) -> str:
    """What a finding does to the watched model, if that was measured."""
    impact = finding.impact
    if not impact or finding.kind in TABLE_KINDS:
        return ""
    if finding.role != "feature":
        return "This is a change in the model's own output."
    size = f"about {impact.output:.2f}" if impact.output >= 0.01 else "under 0.01"
    moved = f"It moves the model's output by {size} standard deviations"
    cost = f", and costs about {percent(impact.loss)} of its skill" * bool(impact.loss)
    return f"{moved}{cost}."
