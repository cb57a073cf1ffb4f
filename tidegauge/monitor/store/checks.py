"""A monitor's history: every run of every window."""

from collections.abc import Callable
from dataclasses import fields
from datetime import datetime, timedelta

from pydantic import BaseModel
from sqlalchemy import select, type_coerce

from tidegauge.monitor.store.past import refresh_status, select_listing
from tidegauge.monitor.store.records import CheckRecord
from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import Document, checks
from tidegauge.results import Result


def read_checks(
    monitor_name: str, *, first: datetime | None = None, last: datetime | None = None
) -> list[CheckRecord]:
    """The checks of the windows that end from ``first`` to ``last``, both included.

    They are in the order of their windows, and the runs of one window are oldest first.
    """
    query = select(*(checks.c[field.name] for field in fields(CheckRecord)))
    query = query.where(checks.c.monitor == monitor_name).order_by(checks.c.window_end, checks.c.id)
    if first:
        query = query.where(checks.c.window_end >= first)
    if last:
        query = query.where(checks.c.window_end <= last)
    with transaction(monitor_name) as connection:
        return [CheckRecord(**row) for row in connection.execute(query).mappings()]


class _Model(BaseModel):
    label_lag: float | None = None


class _LagOfResult(BaseModel):
    """The one field of a stored result that ``read_label_lags`` parses."""

    model: _Model | None = None


def read_label_lags(monitor_name: str, *, first: datetime, last: datetime) -> list[timedelta]:
    """How late the labels were at each window's latest verdict, oldest window first."""
    query = select(checks.c.window_end, type_coerce(checks.c.result, Document(_LagOfResult)))
    query = query.where(checks.c.monitor == monitor_name, checks.c.window_end.between(first, last))
    with transaction(monitor_name) as connection:
        rows = connection.execute(query.order_by(checks.c.window_end, checks.c.id))
        models = {end: result.model for end, result in rows if result}.values()
    return [timedelta(seconds=m.label_lag) for m in models if m and m.label_lag is not None]


def revise_checks(monitor_name: str, first: datetime, revise: Callable[[Result], Result]) -> None:
    """Change the results of the windows that end from ``first`` on, and mark those that differ."""
    query = select(checks.c.id, checks.c.result).filter_by(monitor=monitor_name)
    with transaction(monitor_name) as connection:
        rows = connection.execute(query.where(checks.c.window_end >= first)).all()
    changed = {row: new for row, old in rows if old and (new := revise(old)) != old}
    with transaction(monitor_name, exclusive=True) as connection:
        for row, result in changed.items():
            connection.execute(
                checks.update().filter_by(id=row).values(result=result, revised=True)
            )
        if changed:
            refresh_status(connection, monitor_name, select_listing(connection, monitor_name))


def revised_checks(monitor_name: str) -> dict[int, Result]:
    """Return the results that changed after they were logged to MLflow, by row id."""
    query = select(checks.c.id, checks.c.result).filter_by(monitor=monitor_name, revised=True)
    with transaction(monitor_name) as connection:
        return dict(connection.execute(query.order_by(checks.c.id)).all())


def mark_logged(monitor_name: str, row: int, result: Result) -> None:
    """Record that MLflow has a revised result, unless it has been revised again."""
    with transaction(monitor_name, exclusive=True) as connection:
        if connection.scalar(select(checks.c.result).filter_by(id=row)) == result:
            connection.execute(checks.update().filter_by(id=row).values(revised=None))
