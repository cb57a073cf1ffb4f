"""Checks that are in the store and not yet in MLflow."""

from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from tidegauge import tracking
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError, TidegaugeError, TransientError
from tidegauge.monitor import store
from tidegauge.monitor.links import monitor_url
from tidegauge.monitor.reports import keep_report
from tidegauge.windows import DAY


def enqueue(check: Check, state: CheckState, tags: dict[str, str]) -> None:
    """Store all that MLflow is to get, and what the status pages show."""
    page = keep_report(check, state, backfill="backfill" in tags)
    with TemporaryDirectory(prefix="tidegauge-") as folder:
        tracking.save(state, check.monitor, Path(folder), check_id=check.id, report=page, tags=tags)
        store.add_upload(check.monitor.name, check.as_of, Path(folder))


def log_failure(check: Check, reason: str, tags: dict[str, str]) -> list[str]:
    """Queue a failed run, unless the window has a verdict, and ``drain``."""
    monitor, end = check.monitor, check.as_of
    with TemporaryDirectory(prefix="tidegauge-") as folder:
        tracking.save_failure(check, reason, Path(folder), tags=tags)
        try:
            records = store.read_checks(monitor.name, first=end, last=end)
            if all(record.status == "check_failed" for record in records):
                store.add_upload(monitor.name, end, Path(folder))
        except TidegaugeError:  # Without the store there is no queue and no lock.
            tracking.upload(Path(folder), monitor, lock=lambda _: nullcontext())
            return []
    return drain(monitor)


def drain(monitor: Monitor) -> list[str]:
    """Log the queued checks, newest first so that one bad check cannot block later ones.

    Return the reason for a temporary delay. Raise if MLflow refuses or has been down for a day.
    """
    errors, delays = [], []
    with store.lock(f"uploads {monitor.name}"):
        for upload in store.pending_uploads(monitor.name):
            try:
                with store.unpacked(monitor.name, upload) as folder:
                    link = tracking.upload(folder, monitor, lock=store.lock)
                store.remove_upload(monitor.name, upload, link)
            except InputError as error:
                errors.append(str(error))
            except TransientError as error:
                delays.append(f"{error}; results are kept in the store until a later run logs them")
                break
        for update, what in ((_log_revisions, "new labels"), (_log_status, "the monitor's state")):
            try:
                if not delays:
                    update(monitor)
            except InputError as error:
                errors.append(str(error))
            except TransientError as error:
                delays.append(f"{error}; a later run logs {what} from the store")
        ages = [datetime.now(UTC) - each.queued_at for each in store.pending_uploads(monitor.name)]
    if errors or (delays and any(age > DAY for age in ages)):
        raise TidegaugeError("; ".join(dict.fromkeys(errors + delays)))
    return delays


def _log_revisions(monitor: Monitor) -> None:
    """Update the runs of the checks whose labels have changed."""
    for row, result in store.revised_checks(monitor.name).items():
        assert result.current.end
        tracking.revise(result, monitor, check_id=Check(monitor, result.current.end).id)
        store.mark_logged(monitor.name, row, result)


def _log_status(monitor: Monitor) -> None:
    """The store's status is that of the latest window, whichever window has just been checked."""
    if (status := store.read_status(monitor.name)) and status.window_end:
        tracking.show_status(status, monitor, url=monitor_url(monitor), lock=store.lock)
