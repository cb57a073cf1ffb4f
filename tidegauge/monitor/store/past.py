"""Past checks and the status that they add up to, inside a transaction that the caller holds."""

from datetime import datetime
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, Row, select, type_coerce

from tidegauge.monitor.standing import RECENT_CHECKS, status_of
from tidegauge.monitor.store.tables import Document, checks, monitors, states, windows
from tidegauge.results import Example, Expectation, PastCheck, Result
from tidegauge.status import Listing

_NOTES = ("start", "alert", "retrain", "incident_since", "mlflow_url", "run_url")
_RUN = ("window_end", "checked_at", "status", "backfill", "error")
_VERDICTS = {"insufficient_data": "Too little data"}
_ONLY_IN_MLFLOW = "Version 1 kept only the status of this check. Its result is in MLflow."


class ResultOutline(Result):
    """A result without its longest lists, which no timeline shows. No JSON has their aliases."""

    validation: list[Expectation] = Field([], validation_alias="unread_validation")
    examples: list[Example] = Field([], validation_alias="unread_examples")


_OUTLINE = type_coerce(checks.c.result, Document(ResultOutline)).label("result")


def select_past(
    connection: Connection,
    monitor_name: str,
    count: int,
    *,
    before: datetime | None = None,
    **only: object,
) -> list[PastCheck]:
    """The latest run of each window, among those whose columns have the values in ``only``.

    A backfill never hides a live run, and otherwise a failure never hides a verdict.
    """
    own = [checks.c[name] == value for name, value in (only | {"monitor": monitor_name}).items()]
    own += [checks.c.window_end < before] if before else []
    latest = select(checks.c.window_end).where(*own).distinct().order_by(checks.c.window_end.desc())
    if not (ends := connection.scalars(latest.limit(count)).all()):
        return []
    runs = select(*checks.c[_RUN], _OUTLINE).where(*own, checks.c.window_end >= ends[-1])
    order = checks.c.window_end, ~checks.c.backfill, checks.c.status != "check_failed", checks.c.id
    shown = {run.window_end: run for run in connection.execute(runs.order_by(*order))}
    notes = select(windows.c.window_end, *windows.c[_NOTES]).filter_by(monitor=monitor_name)
    found = connection.execute(notes.where(windows.c.window_end.between(ends[-1], ends[0])))
    noted = {end: dict(zip(_NOTES, values, strict=True)) for end, *values in found}
    return [_past_check(run, noted.get(end, {})) for end, run in shown.items()]


def update_window(
    connection: Connection, monitor_name: str, window_end: datetime, **notes: Any
) -> None:
    """Set the notes that are not None. So a rerun, which sends nothing, keeps the first's alert."""
    key = {"monitor": monitor_name, "window_end": window_end}
    values = key | {name: value for name, value in notes.items() if value is not None}
    if not connection.execute(windows.update().filter_by(**key).values(values)).rowcount:
        connection.execute(windows.insert().values(values))


def select_listing(connection: Connection, monitor_name: str) -> Listing:
    status = connection.scalar(select(monitors.c.status).filter_by(monitor=monitor_name))
    return Listing.model_validate(dict(status or {}))


def refresh_status(connection: Connection, monitor_name: str, listing: Listing) -> None:
    """Every change to a monitor's checks or incident ends with this."""
    incident = connection.scalar(select(states.c.incident).filter_by(monitor=monitor_name))
    recent = select_past(connection, monitor_name, RECENT_CHECKS)
    live = recent
    if any(check.backfill for check in recent):
        live = select_past(connection, monitor_name, RECENT_CHECKS, backfill=False) or recent
    troubled = []
    if incident and incident.is_open:
        only = {"backfill": False, "status": incident.status}
        troubled = select_past(connection, monitor_name, RECENT_CHECKS, before=None, **only)
    status = status_of(monitor_name, listing, incident, recent=recent, live=live, troubled=troubled)
    connection.execute(monitors.delete().filter_by(monitor=monitor_name))
    connection.execute(monitors.insert().values(monitor=monitor_name, status=status))


def _past_check(run: Row, notes: dict[str, Any]) -> PastCheck:
    fields = {name: value for name, value in notes.items() if value is not None}
    fields |= {"as_of": run.window_end, "checked_at": run.checked_at, "backfill": run.backfill}
    if run.result:
        return PastCheck.of(run.result, **fields)
    return PastCheck(
        status=run.status,
        verdict=_VERDICTS.get(run.status) or run.status.replace("_", " ").capitalize(),
        summary=run.error or _ONLY_IN_MLFLOW,
        cause=run.error,
        alerting=run.status != "no_drift",
        **fields,
    )
