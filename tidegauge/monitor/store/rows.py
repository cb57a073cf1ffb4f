"""Records to rows and back, inside a transaction that the caller holds."""

from collections.abc import Iterable
from datetime import datetime
from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from sqlalchemy import Connection, select

from tidegauge.monitor.store.past import refresh_status, select_listing, update_window
from tidegauge.monitor.store.records import CheckRecord, MonitorState, PendingAlert
from tidegauge.monitor.store.tables import checks, outbox, states, uploads

_RECENT_CHECKS = 10_000
_STATE_FIELDS = tuple(each.name for each in states.c if each.name not in ("id", "monitor"))


def select_state(connection: Connection, monitor_name: str) -> MonitorState:
    own = select(*states.c[_STATE_FIELDS]).where(states.c.monitor == monitor_name)
    state = MonitorState(**(connection.execute(own).mappings().first() or {}))
    state.listing = select_listing(connection, monitor_name)
    state.outbox = select_outbox(connection, monitor_name)
    recent = (
        select(checks.c.window_end, checks.c.status, checks.c.schema_changes)
        .where(checks.c.monitor == monitor_name, ~checks.c.backfill)
        .distinct()
        .order_by(checks.c.window_end.desc())
        .limit(_RECENT_CHECKS)
    )
    for window_end, status, schema_changes in connection.execute(recent):
        state.outcomes.setdefault(window_end, set()).add(status)
        state.schema_changes.setdefault(window_end, set()).update(schema_changes or ())
    return state


def replace_state(connection: Connection, monitor_name: str, state: MonitorState) -> None:
    connection.execute(states.delete().where(states.c.monitor == monitor_name))
    fields = {name: getattr(state, name) for name in _STATE_FIELDS}
    connection.execute(states.insert().values(monitor=monitor_name, **fields))
    replace_outbox(connection, monitor_name, state.outbox)
    insert_checks(connection, monitor_name, state.new_checks)
    for window_end, notes in state.window_notes.items():
        update_window(connection, monitor_name, window_end, **notes)
    refresh_status(connection, monitor_name, state.listing)


def select_outbox(connection: Connection, monitor_name: str) -> list[PendingAlert]:
    unsent = outbox.select().where(outbox.c.monitor == monitor_name).order_by(outbox.c.id)
    return [PendingAlert(**row) for row in connection.execute(unsent).mappings()]


def replace_outbox(connection: Connection, monitor_name: str, alerts: list[PendingAlert]) -> None:
    connection.execute(outbox.delete().where(outbox.c.monitor == monitor_name))
    if alerts:
        connection.execute(outbox.insert().values(monitor=monitor_name), list(map(dict, alerts)))


def insert_checks(
    connection: Connection, monitor_name: str, records: Iterable[CheckRecord]
) -> None:
    """Insert checks. Each replaces an identical run, so that reruns do not add rows."""
    for record in records:
        row = vars(record) | {"monitor": monitor_name}
        same = {name: value for name, value in row.items() if name != "checked_at"}
        connection.execute(checks.delete().filter_by(**same))
        row["schema_changes"] = record.result and record.result.schema_changes
        connection.execute(checks.insert(), row)


def insert_upload(
    connection: Connection,
    monitor_name: str,
    folder: Path,
    *,
    window_end: datetime,
    queued_at: datetime,
) -> None:
    bundle = BytesIO()
    with ZipFile(bundle, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    row = {"window_end": window_end, "queued_at": queued_at, "bundle": bundle.getvalue()}
    connection.execute(uploads.insert().values(monitor=monitor_name, **row))
