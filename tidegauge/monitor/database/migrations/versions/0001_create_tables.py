"""Create the tables."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    time = DateTime(timezone=True)
    _create(
        "tidegauge_states",
        Column("incident", Text),
        Column("last_notice_at", time),
        Column("retraining", Text),
        Column("acceptance", Text),
    )
    _create(
        "tidegauge_schemas",
        Column("saved_at", time, nullable=False),
        Column("definition", Text, nullable=False),
    )
    _create(
        "tidegauge_checks",
        Column("window_end", time, nullable=False),
        Column("checked_at", time),
        Column("status", Text, nullable=False),
        Column("backfill", Boolean, nullable=False),
        Column("schema_changes", Text),
        Column("error", Text),
        Column("result", Text),
    )
    _create(
        "tidegauge_outbox",
        Column("alert", Text, nullable=False),
        Column("reached", Text, nullable=False),
        Column("lost", Boolean, nullable=False),
    )
    _create(
        "tidegauge_uploads",
        Column("window_end", time, nullable=False),
        Column("queued_at", time, nullable=False),
        Column("bundle", LargeBinary, nullable=False),
    )
    _create("tidegauge_imports", Column("digest", Text, nullable=False))
    op.create_index("tidegauge_states_monitor", "tidegauge_states", ["monitor"], unique=True)
    op.create_index("tidegauge_schemas_monitor", "tidegauge_schemas", ["monitor"])
    op.create_index("tidegauge_checks_window", "tidegauge_checks", ["monitor", "window_end"])


def _create(name: str, *columns: Column) -> None:
    op.create_table(
        name,
        Column("id", Integer, primary_key=True),
        Column("monitor", Text, nullable=False),
        *columns,
    )
