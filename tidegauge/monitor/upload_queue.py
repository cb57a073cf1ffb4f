"""Checks that are in the store and not yet in MLflow."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from tidegauge import report, tracking
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError, TransientError
from tidegauge.monitor import store
from tidegauge.windows import DAY


@dataclass(frozen=True)
class Backlog:
    """Why checks are still waiting: a ``delay`` may pass, a ``fault`` needs someone."""

    delays: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def enqueue(check: Check, state: CheckState, tags: dict[str, str]) -> None:
    """Store all that MLflow is to get."""
    page = report.render(state, reproduce=check.command, timezone=check.monitor.windows.timezone)
    with TemporaryDirectory(prefix="tidegauge-") as folder:
        tracking.save(state, check.monitor, Path(folder), check_id=check.id, report=page, tags=tags)
        store.add_upload(check.monitor.name, check.as_of, Path(folder))


def drain(monitor: Monitor) -> Backlog:
    """Log what waits, newest first so that one bad check cannot hold up those after it."""
    name, backlog = monitor.name, Backlog()
    with store.lock(f"uploads {name}"):
        for upload in store.pending_uploads(name):
            try:
                with store.unpacked(name, upload) as folder:
                    link = tracking.upload(folder, monitor, lock=store.lock)
            except InputError as error:
                backlog.faults.append(str(error))
                continue
            except TransientError as error:
                oldest = min(each.queued_at for each in store.pending_uploads(name))
                reason = f"{error}; results are kept in the store until a later run logs them"
                stuck = datetime.now(UTC) - oldest > DAY
                (backlog.faults if stuck else backlog.delays).append(reason)
                break
            with store.editing_state(name) as state:
                if (due := state.retraining) and due.current_end == upload.window_end:
                    due.mlflow_run_id, due.mlflow_run_url = link.run_id, link.url
            store.remove_upload(name, upload)
    return backlog
