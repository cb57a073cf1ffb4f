"""Deleting the heavy parts of old checks. Each keeps its row, with its verdict."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select

from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import checks, profiles, ranges, windows
from tidegauge.results import Result

_BATCH = 200
_PRUNED = {"pruned": "This check has been pruned. Only its verdict and main cause are kept."}
_HEAVY = "detectors", "columns", "segments", "examples", "skipped", "validation"


def prune_checks(
    monitor_name: str, *, ended: datetime, checked: datetime, most: int | None, dry_run: bool
) -> int:
    """Prune windows that ended before ``ended`` and were last checked before ``checked``."""
    query = (
        select(checks.c.window_end)
        .where(*_unpruned(monitor_name), checks.c.window_end < ended)
        .group_by(checks.c.window_end)
        .having(func.max(checks.c.checked_at) < checked)
    )
    with transaction(monitor_name) as connection:
        ends = connection.scalars(query.limit(most)).all()
    for first in range(0, 0 if dry_run else len(ends), _BATCH):  # Checks can go on in between.
        with transaction(monitor_name, exclusive=True) as connection:
            batch = query.where(checks.c.window_end.in_(ends[first : first + _BATCH]))
            _prune(connection, monitor_name, connection.scalars(batch).all())
    return len(ends)


def prune_history(
    monitor_name: str, *, ended: datetime, checked: datetime, reach: timedelta, dry_run: bool
) -> int:
    """Delete the profiles and ranges that are older than any kept window's ``reach``.

    Return the number of profiles deleted.
    """
    oldest = select(func.min(checks.c.window_end)).where(*_unpruned(monitor_name))
    with transaction(monitor_name, exclusive=True) as connection:
        kept = connection.scalar(oldest.where(checks.c.checked_at >= checked))
        before = min(kept or ended, ended) - reach
        old = {t: (t.c.monitor == monitor_name, t.c.start < before) for t in (profiles, ranges)}
        count = connection.scalar(select(func.count()).where(*old[profiles]))
        if not dry_run:
            for table, conditions in old.items():
                connection.execute(table.delete().where(*conditions))
    return count or 0


def remove_links(monitor_name: str, run_ids: Collection[str]) -> None:
    """Take the links to deleted MLflow runs and flow runs off the status pages."""
    gone = set(run_ids)
    with transaction(monitor_name, exclusive=True) as connection:
        for column in (windows.c.mlflow_url, windows.c.run_url):
            links = select(windows.c.id, column).filter_by(monitor=monitor_name)
            for row, url in connection.execute(links.where(column.is_not(None))).all():
                if gone.intersection(url.partition("?")[0].split("/")):
                    connection.execute(windows.update().filter_by(id=row).values({column: None}))


def _unpruned(monitor_name: str) -> tuple:
    return checks.c.monitor == monitor_name, checks.c.pruned.is_(None)


def _prune(connection: Connection, monitor_name: str, ends: Collection[datetime]) -> None:
    runs = select(checks.c.id, checks.c.result).where(*_unpruned(monitor_name))
    for row, result in connection.execute(runs.where(checks.c.window_end.in_(ends))).all():
        left = {"result": result and _verdict_of(result), "pruned": True}
        connection.execute(checks.update().filter_by(id=row).values(left))
    own = windows.update().filter_by(monitor=monitor_name)
    connection.execute(own.where(windows.c.window_end.in_(ends)).values(report=None))


def _verdict_of(result: Result) -> Result:
    """Reduce a result to what a timeline needs: its verdict, severity and main cause."""
    left = {name: Result.model_fields[name].get_default() for name in _HEAVY}
    left |= {"findings": result.findings[:1], "problems": result.problems[:1], "notices": _PRUNED}
    if result.model:
        left["model"] = result.model.model_copy(update={"segments": [], "past": [], "notes": []})
    return result.model_copy(update=left)
