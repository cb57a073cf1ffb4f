"""Checks that are in the store and not yet in MLflow."""

from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from tidegauge import report, tracking
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError, TidegaugeError, TransientError
from tidegauge.monitor import store
from tidegauge.windows import DAY


def enqueue(check: Check, state: CheckState, tags: dict[str, str]) -> None:
    """Store all that MLflow is to get, and what the status pages show."""
    name, ranges = check.monitor.name, state.assessment and state.assessment.ranges
    store.save_report(name, check.as_of, "")  # Should drawing fail, an earlier run's must not show.
    page = report.render(state, reproduce=check.command, timezone=check.monitor.windows.timezone)
    store.save_report(name, check.as_of, page)
    if ranges is not None:
        store.save_ranges(name, ranges, check.window.start)
    with TemporaryDirectory(prefix="tidegauge-") as folder:
        tracking.save(state, check.monitor, Path(folder), check_id=check.id, report=page, tags=tags)
        store.add_upload(check.monitor.name, check.as_of, Path(folder))


def drain(monitor: Monitor) -> list[str]:
    """Log what waits, newest first so that one bad check cannot hold up those after it.

    Gives the reason for a delay that may pass. Raises if MLflow refuses or has been down for a day.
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
        delays += [] if delays else _log_revisions(monitor)
        ages = [datetime.now(UTC) - each.queued_at for each in store.pending_uploads(monitor.name)]
    if errors or (delays and any(age > DAY for age in ages)):
        raise TidegaugeError("; ".join(dict.fromkeys(errors + delays)))
    return delays


def _log_revisions(monitor: Monitor) -> list[str]:
    """Update the runs of the checks whose labels have changed. Gives the reason for any delay."""
    for row, result in store.revised_checks(monitor.name).items():
        assert result.current.end
        try:
            tracking.revise(result, monitor, check_id=Check(monitor, result.current.end, Path()).id)
        except TransientError as error:
            return [f"{error}; new labels are kept in the store until a later run logs them"]
        store.mark_logged(monitor.name, row, result)
    return []
