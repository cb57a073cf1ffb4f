"""A monitor's memory: one JSON file, changed under a lock and replaced whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel, ValidationError

from tidegauge.config.home import home
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.monitor.alerts.message import Alert
from tidegauge.monitor.incidents import Incident, Outcome


class PendingAlert(BaseModel):
    """An alert that is due, the keys of the channels done with it, and whether one rejected it."""

    alert: Alert
    reached: set[str] = set()
    lost: bool = False


class Retraining(BaseModel):
    """A retraining that is due. Its deployment gets whichever of these its flow takes."""

    monitor: str
    check_id: str
    drift_start: datetime | None
    reference_start: datetime | None
    reference_end: datetime | None
    current_start: datetime
    current_end: datetime
    mlflow_run_id: str | None
    mlflow_run_url: str | None


class Acceptance(BaseModel):
    """Rows ``since`` then are the new normal, for windows that end ``after`` then.

    It lapses when the config's reference is no longer the one that it ``replaces``.
    """

    since: datetime
    after: datetime
    replaces: str


class MonitorState(BaseModel):
    """What a monitor has seen, and what it still owes.

    Attributes
    ----------
    outcomes
        What came of each window, by its end, every time that it was run.
    last_notice_at
        The end of the last window with a failure that was not part of an incident.
    """

    format_version: Literal[1] = 1
    incident: Incident | None = None
    outcomes: dict[datetime, set[Outcome]] = {}
    last_notice_at: datetime | None = None
    outbox: list[PendingAlert] = []
    retraining: Retraining | None = None
    acceptance: Acceptance | None = None


def folder_of(monitor: Monitor) -> Path:
    """Where a monitor's state lives."""
    return home() / "monitors" / monitor.name


def read_state(monitor: Monitor) -> MonitorState:
    """The state as it is now. Changes to it are not saved."""
    path = folder_of(monitor) / "state.json"
    try:
        return MonitorState.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return MonitorState()
    except ValidationError:
        raise InputError(
            f"{path} is damaged or from another version; restore it, or delete it to forget "
            "this monitor's open incident"
        ) from None


@contextmanager
def editing_state(monitor: Monitor) -> Iterator[MonitorState]:
    """The state, saved when the block ends. A kill leaves it as it was before or after."""
    folder = folder_of(monitor)
    with FileLock(folder / "state.lock"):
        state = read_state(monitor)
        yield state
        with (folder / "state.new").open("wb") as draft:
            draft.write(state.model_dump_json(indent=1).encode())
            draft.flush()
            os.fsync(draft.fileno())
        (folder / "state.new").replace(folder / "state.json")
