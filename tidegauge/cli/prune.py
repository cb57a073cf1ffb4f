"""``tidegauge prune``"""

import sqlite3
from contextlib import closing
from pathlib import Path

from tidegauge.cli import COULD_NOT_CHECK
from tidegauge.cli.options import ConfigFile, Flag
from tidegauge.cli.session import prefect_session
from tidegauge.cli.terminal import say
from tidegauge.config.load import load_monitor
from tidegauge.errors import InputError
from tidegauge.monitor import retention
from tidegauge.monitor.database.connection import Database
from tidegauge.tracking.backend import Backend
from tidegauge.windows import parse_duration


def prune(config: ConfigFile, /, *, older_than: str | None = None, dry_run: Flag = False) -> int:
    """Delete a monitor's old reports, MLflow runs and flow runs. Each window keeps its verdict.

    Parameters
    ----------
    older_than
        Delete what is older than this, such as 90d. The default is the config's retention.
    dry_run
        Only count what would be deleted.
    """
    monitor = load_monitor(config)
    if not (age := parse_duration(older_than) if older_than else monitor.retention):
        raise InputError("give an age above 0 with --older-than, such as 90d, or set retention")
    with prefect_session():
        from tidegauge.flows.pruning import prune_flow_runs

        done = retention.prune(monitor, age, prune_flow_runs, dry_run=dry_run)
    backend = Backend.of(monitor.tracking)
    counts = {
        "Window details": done.windows,
        "Profiles": done.profiles,
        "MLflow runs": len(done.mlflow_runs),
        "Flow runs": len(done.flow_runs),
    }
    verb = "would delete" if dry_run else "deleted"
    say(f"{monitor.name}: {verb} records from before {done.before:%Y-%m-%d %H:%M} UTC")
    say(*(f"  {what}: {count:,}" for what, count in counts.items()))
    if done.held_by:
        say(f"Later windows are kept, because they are needed by {done.held_by}.")
    if not dry_run:
        own = [Database.configured().file, backend.file if backend.is_own else None]
        for file in filter(None, own):
            done.failures += _shrink(file)
        if done.mlflow_runs and backend.uri.startswith("http"):
            say("The MLflow server keeps the deleted runs' rows until its owner runs `mlflow gc`.")
    say(*(f"tidegauge: {failure}" for failure in done.failures), stderr=True)
    return COULD_NOT_CHECK if done.failures else 0


def _shrink(file: Path) -> list[str]:
    """Return a SQLite file's free pages to the disk. The result lists any failure."""
    try:
        with closing(
            sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True, timeout=120)
        ) as database:
            database.execute("VACUUM")
    except sqlite3.Error as error:
        return [f"{file} was not shrunk: {error}; later checks reuse its space"] * file.exists()
    return []
