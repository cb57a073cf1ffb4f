"""Which windows a monitor should have checked by now, and has not."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice, takewhile

from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.config.schedule import ends_due, last_run
from tidegauge.errors import InputError
from tidegauge.monitor import store
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.alerts.message import notice_about
from tidegauge.monitor.store import Attempts, Progress
from tidegauge.windows import as_typed


@dataclass(frozen=True)
class Missed:
    """The ends of the missed windows to check, and any earlier span that is too old to check."""

    pending: dict[datetime, Attempts]
    abandoned: tuple[datetime, datetime] | None = None


def find_missed(monitor: Monitor, moment: datetime) -> Missed:
    """The windows that were due by ``moment``, or were noted earlier, and have no verdict."""
    progress, most = store.read_progress(monitor.name), monitor.catch_up
    found: list[datetime] = []
    reached = None
    with suppress(InputError):  # Scheduling refuses bad cron. A check by hand has no use for it.
        if reached := _reached(monitor, progress):
            found = list(islice(_due_since(monitor, reached, moment), most + 2))
    abandoned = None
    if reached and len(found) > most + 1:  # One more than the limit is the run's own window.
        abandoned = (reached, found.pop()) if most and _was_live(monitor, progress) else None
        found = found if abandoned else []
    pending = dict.fromkeys(found, Attempts()) | progress.pending
    decided = store.verdict_times(monitor.name, min(pending)) if pending else {}
    owed = sorted(pending.keys() - decided.keys()) if most else []
    kept = owed[-most - 1 :] + [end for end in owed if pending[end].begun]
    return Missed({end: pending[end] for end in kept}, abandoned)


def abandoned_alert(check: Check, after: datetime, last: datetime) -> Alert:
    """The notice of windows that are too many to make up."""
    monitor, timezone = check.monitor, check.monitor.windows.timezone
    start, end = as_typed(after, timezone), as_typed(last, timezone)
    first = as_typed(min(monitor.windows.after(after), last), timezone)
    text = (
        f"Nothing was checked from {start} to {end}. The {monitor.catch_up} missed windows after "
        "that are being checked now, which is the most that catch_up allows."
    )
    command = shlex.join(["tidegauge", "backfill", "CONFIG", "--from", first, "--to", end])
    return notice_about(monitor, "windows were missed", text, commands={"To check them": command})


def _reached(monitor: Monitor, progress: Progress) -> datetime | None:
    """The end of the last window that is accounted for. None before the first check."""
    now = datetime.now(UTC)
    ends = [progress.latest, *(end for end in progress.pending if end <= now)]
    if monitor.schedule and progress.scheduled_at:
        ends.append(monitor.windows.latest(last_run(monitor, progress.scheduled_at)))
    return max(filter(None, ends), default=None)


def _due_since(monitor: Monitor, reached: datetime, moment: datetime) -> Iterator[datetime]:
    """Latest first. Without a schedule, the windows are taken to adjoin."""
    if monitor.schedule:
        return takewhile(lambda end: end > reached, ends_due(monitor, moment))
    return monitor.windows.between(reached, monitor.windows.after(monitor.windows.latest(moment)))


def _was_live(monitor: Monitor, progress: Progress) -> bool:
    """True if the monitor was checking recent windows, and not being tried on old data."""
    if progress.scheduled_at:
        return True
    if not (progress.latest and progress.checked_at):
        return False
    windows = monitor.windows
    return progress.checked_at - windows.arrival(progress.latest) <= 2 * windows.current
