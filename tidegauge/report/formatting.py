"""Formatting numbers, times and advice for the pages."""

import math
import re
from datetime import datetime, time
from zoneinfo import ZoneInfo

from markupsafe import Markup, escape

from tidegauge.results import TABLE_KINDS, Backtest, Result, WindowSummary
from tidegauge.windows import DAY


def number(value: float, *, step: float | None = None) -> str:
    """Three figures or so; with ``step``, as many as tell values that far apart.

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


def sentence(text: str) -> Markup:
    """Escaped text, with what stands between backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def day(moment: datetime) -> str:
    return f"{moment.day} {moment:%b}"


def place(timezone: str) -> str:
    """The city in a time zone's name.

    >>> place("America/New_York")
    'New York'
    """
    return timezone.rpartition("/")[2].replace("_", " ")


def span(window: WindowSummary | Backtest, timezone: str) -> str:
    """When a window was: its first and last day if it holds whole days, or else its bounds."""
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


def verdict(result: Result) -> str:
    """The outcome in two or three words."""
    if result.status == "drift" and result.model and result.model.state == "worse":
        return f"{(result.severity or '').capitalize()} loss of performance"
    if result.status == "drift":
        return f"{result.severity or ''} drift".strip().capitalize()
    names = {"no_drift": "No drift", "invalid_data": "Invalid data"}
    return names.get(result.status, "Too little data")


def headline(result: Result) -> str:
    """The main cause, without the figures that the page shows beside it."""
    if result.status == "no_drift" and result.history:
        return "This window is within the range that the table's history leads one to expect."
    if result.status == "no_drift":
        return "The windows differ by no more than chance."
    cause = next(iter(result.causes), result.summary)
    return cause[:1].upper() + cause[1:]


def advice(result: Result) -> str:
    """What the person on call should do next."""
    if result.status == "invalid_data":
        drift = "The other columns were tested, and " + (
            "some of them drifted." if result.findings else "none of them drifted."
        )
        return (
            "Repair the data or the job that writes it, then run this window again. Do not retrain "
            f"on it. {drift if result.columns else 'Whether it has drifted is not known.'}"
        )
    if result.is_excused:
        return "Nothing: this window is expected to be closed, quiet or unusual."
    if result.status == "insufficient_data":
        return (
            "See whether data is late or missing; if not, widen the windows. Whether it has "
            "drifted is not known."
        )
    if result.status == "no_drift":
        return "Nothing."
    if not result.alerting:
        return "Nothing now: the change is tiny, or smaller than this monitor's `min_effect`."
    if result.severity == "negligible":
        return "Watch the next checks: the change looks tiny, but these rows leave room for more."
    first = result.findings[0] if result.findings else None
    names = " and ".join(f"`{name}`" for name in first.columns[:2]) if first else ""
    look = {
        "nulls": f"Look for a failed join, feed or sensor behind {names}.",
        "rounding": f"See what changed the precision of {names}, such as a cast or an export.",
        "new_level": f"See whether the new value of {names} is a renamed one or really new.",
        "relationship": f"Look for a bad join or a changed definition between {names}.",
        "dependency": "See how those columns were computed or joined in the example rows.",
        "shift": f"Look upstream of {names} for a change of unit, source or definition.",
        "scale": f"Look upstream of {names} for a change of unit, source or definition.",
    }.get(first.kind if first else "", f"Find what changed upstream of {names or 'these rows'}.")
    if first and first.broken_pipeline:
        look = "Look at the job that loads the table." if first.kind in TABLE_KINDS else look
        return f"{look} This looks like a broken pipeline, so mend it and do not retrain on it."
    return f"{look} If it is a fault, fix it there. If it is real and lasts, retrain."
