"""Checks that are saved on disk and not yet in MLflow."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from tidegauge import report, tracking
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError, TransientError
from tidegauge.monitor.state import folder_of
from tidegauge.windows import DAY

_STAMP = "%Y%m%dT%H%M%S.%fZ"


@dataclass(frozen=True)
class Backlog:
    """Why checks are still waiting: a ``delay`` may pass, a ``fault`` needs someone."""

    delays: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


def keep(check: Check, state: CheckState, tags: dict[str, str]) -> None:
    """Save all that MLflow is to get. Each rerun has its own folder, so none is overwritten."""
    folder = _spool(check.monitor) / f"{check.as_of:{_STAMP}}-{time.time_ns()}"
    page = report.render(state, reproduce=check.command, timezone=check.monitor.windows.timezone)
    tracking.save(state, check.monitor, folder, check_id=check.id, report=page, tags=tags)


def is_waiting(monitor: Monitor, as_of: datetime) -> bool:
    """Whether the check of that window is yet to be logged."""
    return any(_spool(monitor).glob(f"{as_of:{_STAMP}}-*"))


def drain(monitor: Monitor, logged: Callable[[datetime, tracking.RunLink], None]) -> Backlog:
    """Log what waits, newest first so that one bad check cannot hold up those after it."""
    spool, backlog = _spool(monitor), Backlog()
    with FileLock(folder_of(monitor) / "spool.lock"):
        for folder in sorted(spool.glob("[0-9]*"), reverse=True):
            try:
                link = tracking.upload(folder, monitor)
            except InputError as error:
                backlog.faults.append(str(error))
                continue
            except TransientError as error:
                stuck = any(map(_is_old, spool.glob("[0-9]*")))
                told = f"{error}; results are kept in {spool} until a later run logs them"
                (backlog.faults if stuck else backlog.delays).append(told)
                break
            as_of = datetime.strptime(folder.name.partition("-")[0], _STAMP)
            logged(as_of.replace(tzinfo=UTC), link)
            shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}")))
        for leftover in filter(_is_old, spool.glob(".*")):  # Of runs that were killed.
            shutil.rmtree(leftover, ignore_errors=True)
    return backlog


def _spool(monitor: Monitor) -> Path:
    return folder_of(monitor) / "unlogged"


def _is_old(folder: Path) -> bool:
    try:
        return time.time() - folder.stat().st_mtime > DAY.total_seconds()
    except FileNotFoundError:
        return False
