"""The tables as they are now. A change here needs a migration in ``database/migrations``.

Their names share a prefix, so that they can live beside MLflow's or Prefect's.
"""

from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter, ValidationError
from sqlalchemy import (
    Boolean,
    Column,
    DateTime,
    Dialect,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

from tidegauge.errors import InputError
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.incident import Incident
from tidegauge.monitor.store.records import Acceptance, Retraining
from tidegauge.results import Result
from tidegauge.status import MonitorStatus
from tidegauge.tracking.training_data import Location


class UtcTime(TypeDecorator[datetime]):
    """A time in UTC, which SQLite would return without a zone and PostgreSQL in its own."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class Document(TypeDecorator[Any]):
    """A value as JSON text. PostgreSQL's ``jsonb`` would refuse a NUL in a column's name."""

    impl = Text
    cache_ok = True

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self._adapter = model, TypeAdapter(model)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else self._adapter.dump_json(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        try:
            return None if value is None else self._adapter.validate_json(value)
        except ValidationError:
            raise InputError(
                f"the store holds a damaged {self.model.__name__}; restore it from a backup"
            ) from None


metadata = MetaData()


def _table(name: str, *parts: Column | Index) -> Table:
    """Define a table whose rows each have an increasing id and belong to one monitor."""
    return Table(
        f"tidegauge_{name}",
        metadata,
        Column("id", Integer, primary_key=True),
        Column("monitor", Text, nullable=False),
        *parts,
    )


states = _table(
    "states",
    Column("incident", Document(Incident)),
    Column("last_notice_at", UtcTime),
    Column("retraining", Document(Retraining)),
    Column("acceptance", Document(Acceptance)),
    Column("notices", Document(list[str])),
    Column("fingerprint", Text),
    Column("scheduled_at", UtcTime),
    Index("tidegauge_states_monitor", "monitor", unique=True),
)
schemas = _table(
    "schemas",
    Column("saved_at", UtcTime, nullable=False),
    Column("definition", Text, nullable=False),
    Index("tidegauge_schemas_monitor", "monitor"),
)
checks = _table(
    "checks",
    Column("window_end", UtcTime, nullable=False),
    Column("checked_at", UtcTime),
    Column("status", Text, nullable=False),
    Column("backfill", Boolean, nullable=False),
    Column("schema_changes", Document(list[str])),  # Copied from the result, which is large.
    Column("error", Document(str)),
    Column("result", Document(Result)),
    Column("revised", Boolean),  # True while MLflow has the result from before its latest labels.
    Column("pruned", Boolean),  # True once the result has been cut down to its verdict.
    Index("tidegauge_checks_window", "monitor", "window_end"),
    Index("tidegauge_checks_pruned", "monitor", "pruned", "window_end", "checked_at"),
    Index("tidegauge_checks_revised", "monitor", "revised"),
)
pending = _table(
    "pending",
    Column("window_end", UtcTime, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("running", Boolean, nullable=False),
    Index("tidegauge_pending_monitor", "monitor"),
)
monitors = _table(
    "monitors",
    Column("status", Document(MonitorStatus), nullable=False),
    Index("tidegauge_monitors_key", "monitor", unique=True),
)
windows = _table(
    "windows",
    Column("window_end", UtcTime, nullable=False),
    Column("start", UtcTime),
    Column("alert", Text),
    Column("retrain", Boolean),
    Column("incident_since", UtcTime),
    Column("mlflow_url", Text),
    Column("run_url", Text),
    Column("report", LargeBinary),  # Last, since SQLite reads a row up to the columns it needs.
    Index("tidegauge_windows_key", "monitor", "window_end", unique=True),
)
ranges = _table(
    "ranges",
    Column("start", UtcTime, nullable=False),
    Column("ranges", LargeBinary, nullable=False),
    Index("tidegauge_ranges_key", "monitor", "start", unique=True),
)
outbox = _table(
    "outbox",
    Column("alert", Document(Alert), nullable=False),
    Column("reached", Document(set[str]), nullable=False),
    Column("lost", Boolean, nullable=False),
    Column("skipped", Document(set[str]), nullable=False, server_default="[]"),
)
recipients = _table(
    "recipients",
    Column("channel", Text, nullable=False),
    Column("told", Boolean, nullable=False),
    Index("tidegauge_recipients_key", "monitor", "channel", unique=True),
)
uploads = _table(
    "uploads",
    Column("window_end", UtcTime, nullable=False),
    Column("queued_at", UtcTime, nullable=False),
    Column("bundle", LargeBinary, nullable=False),
)
profiles = _table(
    "profiles",
    Column("config", Text, nullable=False),
    Column("start", UtcTime, nullable=False),
    Column("profile", LargeBinary),
    Index("tidegauge_profiles_period", "monitor", "config", "start", unique=True),
)
marks = _table(
    "marks",
    Column("start", UtcTime, nullable=False),
    Column("end", UtcTime, nullable=False),
    Column("label", Text, nullable=False),
)
promotions = _table(
    "promotions",
    Column("version", Text, nullable=False),
    Column("data", Document(Location), nullable=False),
    Column("since", UtcTime, nullable=False),
)
imports = _table("imports", Column("digest", Text, nullable=False))
