"""Working out when a monitor's next check is due, so that its status needs no config."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.config.schedule import next_run
from tidegauge.errors import InputError
from tidegauge.monitor import store
from tidegauge.monitor.renaming import follow_rename
from tidegauge.status import Listing
from tidegauge.windows import shift

_LEAST_GRACE = timedelta(minutes=15)


def list_scheduled(monitor: Monitor, config: Path, *, place: Path | None = None) -> None:
    """Record that a monitor has been scheduled. Its workers find ``config`` at ``place``.

    Windows from before it was first scheduled do not count as missed. A restart or a new schedule
    does not reset that time.
    """
    follow_rename(monitor, config, place=place)
    with store.editing_state(monitor.name) as state:
        if is_first := state.listing.retired or not state.listing.deployed:
            state.scheduled_at = datetime.now(UTC)
        if is_first or not _has_same_schedule(state.listing, monitor):
            listing = _due(monitor, place or config, after=datetime.now(UTC))
            state.listing = listing.model_copy(update={"deployed": True})
    if is_first:
        store.save_pending(monitor.name, {})


def after_check(listing: Listing, check: Check, checked: Sequence[datetime]) -> Listing:
    """Return the listing after a check. ``checked`` has the ends of the earlier checks' windows.

    The next check is due for the window after the latest, so a rerun of an old one changes nothing.
    """
    monitor, windows, now = check.monitor, check.monitor.windows, datetime.now(UTC)
    if not monitor.schedule:
        step = check.as_of - max((end for end in checked if end < check.as_of), default=check.as_of)
        is_new = all(end < check.as_of for end in checked if end <= now)
        overdue_at = None if is_new or listing.schedule else listing.overdue_at
        overdue_at = overdue_at or now + 2 * max(step, windows.current)
        return described(monitor, check.config).model_copy(update={"overdue_at": overdue_at})
    latest = min(max([check.as_of, *checked]), windows.latest(now))
    arrival = windows.arrival(shift(latest, windows.period, windows.timezone))
    # A first check may be a trial on old data, and the windows since then were never due.
    is_first = not (listing.schedule or listing.deployed)
    due = _due(monitor, check.config, after=max(arrival, now) if is_first else arrival)
    kept = {"deployed"}
    if _has_same_schedule(listing, monitor) and (listing.next_check or now) > (
        due.next_check or now
    ):
        kept |= {"next_check", "overdue_at"}
    return due.model_copy(update={name: getattr(listing, name) for name in kept})


def described(monitor: Monitor, config: Path | None) -> Listing:
    """Return a listing with the monitor's settings, and with no check due."""
    path = config and str(config.expanduser().absolute())
    return Listing(config=path, timezone=monitor.windows.timezone, period=monitor.windows.period)


def _has_same_schedule(listing: Listing, monitor: Monitor) -> bool:
    same = (listing.schedule, listing.timezone) == (monitor.schedule, monitor.windows.timezone)
    return same and not listing.retired


def _due(monitor: Monitor, config: Path | None, *, after: datetime) -> Listing:
    """Return a listing with the next scheduled run.

    That run is overdue after the monitor's timeout or when the following run is due, whichever
    comes first.
    """
    listing = described(monitor, config)
    try:
        due = next_run(monitor, after)
        interval = next_run(monitor, due + timedelta(seconds=1)) - due
    except InputError:  # Bad cron is an error only when the monitor is scheduled.
        return listing
    overdue_at = due + min(monitor.timeout, max(interval, _LEAST_GRACE))
    update = {"schedule": monitor.schedule, "next_check": due, "overdue_at": overdue_at}
    return listing.model_copy(update=update)
