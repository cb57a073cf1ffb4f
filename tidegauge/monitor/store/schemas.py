"""Every version of a monitor's schema, as JSON text that the store does not interpret."""

from datetime import UTC, datetime

from sqlalchemy import Connection, select

from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import schemas


def load_schema(monitor_name: str) -> str | None:
    """The latest version, or None if the monitor has none yet."""
    with transaction(monitor_name) as connection:
        return _latest(connection, monitor_name)


def save_schema(monitor_name: str, schema_json: str) -> None:
    """Add a version, unless it equals the latest."""
    with transaction(monitor_name, exclusive=True) as connection:
        if _latest(connection, monitor_name) != schema_json:
            row = {"saved_at": datetime.now(UTC), "definition": schema_json}
            connection.execute(schemas.insert().values(monitor=monitor_name, **row))


def _latest(connection: Connection, monitor_name: str) -> str | None:
    versions = select(schemas.c.definition).where(schemas.c.monitor == monitor_name)
    return connection.scalar(versions.order_by(schemas.c.id.desc()).limit(1))
