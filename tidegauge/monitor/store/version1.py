"""Importing a home of version 1, which kept each monitor in files.

::

    monitors/NAME/state.json                    its state, with the status of each window
    monitors/NAME/unlogged/END-NANOSECONDS/     a check that waits for MLflow

Each monitor is imported in one transaction, and its folder then moves to ``imported/``. The
transaction records a digest of the folder, so a kill before the move does not import it twice.
"""

import hashlib
import json
import logging
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError, field_validator
from sqlalchemy import Connection

from tidegauge.config.home import home, home_path
from tidegauge.monitor.database.connection import Database
from tidegauge.monitor.database.upgrade import upgraded_transaction
from tidegauge.monitor.incident import Incident
from tidegauge.monitor.store.locks import lock
from tidegauge.monitor.store.records import Acceptance, CheckRecord, PendingAlert, Retraining
from tidegauge.monitor.store.rows import insert_upload, replace_state, select_state
from tidegauge.monitor.store.tables import imports
from tidegauge.results import Outcome

_RENAMED = {
    "told": "last_alert_at",
    "heard": "alert_open",
    "lasting": "drifted_windows",
    "rested": "had_quiet_window",
}


class _StateFile(BaseModel):
    format_version: Literal[1] = 1
    incident: Incident | None = None
    outcomes: dict[datetime, set[Outcome]] = {}
    warned: datetime | None = None
    outbox: list[PendingAlert] = []
    retraining: Retraining | None = None
    acceptance: Acceptance | None = None

    @field_validator("incident", mode="before")
    @classmethod
    def _with_new_names(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        renamed = {_RENAMED.get(name, name): value for name, value in given.items()}
        unknown = {"broken_columns": None} if given.get("status") == "invalid_data" else {}
        return renamed | unknown


def import_home(database: Database) -> dict[str, str]:
    """Import every monitor in the home. Return the reason for each failure, by monitor name."""
    monitors = home_path() / "monitors"
    problems: dict[str, str] = {}
    if not any(monitors.glob("*/")):
        return problems
    with lock("import"):
        for folder in sorted(monitors.glob("*/")):
            try:
                _import_monitor(database, folder)
            except (OSError, ValidationError) as error:
                reason = getattr(error, "strerror", "state.json is damaged")
                problems[folder.name] = (
                    f"{folder} cannot be imported into the store: {reason}; restore it, or "
                    "delete it to forget this monitor's open incident"
                )
    return problems


def _import_monitor(database: Database, folder: Path) -> None:
    name, file = folder.name, folder / "state.json"
    content = file.read_bytes() if file.exists() else b"{}"
    old = _StateFile.model_validate_json(content)
    unlogged = sorted(folder.glob("unlogged/[0-9]*"))
    digest = hashlib.sha256(content + " ".join(each.name for each in unlogged).encode()).hexdigest()
    with upgraded_transaction(database, lock=f"state {name}") as connection:
        if not connection.scalar(imports.select().filter_by(monitor=name, digest=digest)):
            _merge_state(connection, name, old)
            for bundle in unlogged:
                _queue(connection, name, bundle)
            connection.execute(imports.insert().values(monitor=name, digest=digest))
    with suppress(OSError):  # The home may be mounted read-only.
        (home() / "imported").mkdir(mode=0o700, exist_ok=True)
        folder.rename(home() / "imported" / f"{name}-{digest[:8]}")


def _merge_state(connection: Connection, name: str, old: _StateFile) -> None:
    """Merge an old state into the stored one, keeping the incident of the later window.

    A worker with another home may have written to the store first.
    """
    state = select_state(connection, name)
    if old.outcomes and all(end <= max(old.outcomes) for end in state.outcomes):
        state.incident = _dated(old)
    state.last_notice_at = state.last_notice_at or old.warned
    state.retraining = state.retraining or old.retraining
    state.acceptance = state.acceptance or old.acceptance
    queued = {pending.alert.id for pending in state.outbox}
    state.outbox[:0] = [pending for pending in old.outbox if pending.alert.id not in queued]
    state.new_checks = [
        CheckRecord(window_end=end, status=status, checked_at=None)
        for end, statuses in old.outcomes.items()
        for status in sorted(statuses)
    ]
    replace_state(connection, name, state)


def _dated(old: _StateFile) -> Incident | None:
    """Infer the incident's start, which version 1 did not store, from its windows' ends."""
    if not (old.incident and old.incident.is_open):
        return old.incident
    quiet = max((end for end, found in old.outcomes.items() if found == {"no_drift"}), default=None)
    first = min((end for end in old.outcomes if not quiet or end > quiet), default=None)
    began_with_drift = first and "drift" in old.outcomes[first]
    since = old.incident.drifting_since if began_with_drift else None
    return replace(old.incident, since=since or quiet or first)


def _queue(connection: Connection, name: str, bundle: Path) -> None:
    try:
        entry = json.loads((bundle / "entry.json").read_bytes())
        end, queued_at = (datetime.fromisoformat(entry[key]) for key in ("as_of", "checked_at"))
    except (FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        logging.getLogger("tidegauge").warning(
            "%s is damaged and will not reach MLflow; backfill that window", bundle
        )
        return
    insert_upload(connection, name, bundle, window_end=end, queued_at=queued_at)
