"""Add the windows that still need a verdict, and the fingerprint that detects a rename."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, Integer, Text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("tidegauge_states", Column("fingerprint", Text))
    op.add_column("tidegauge_states", Column("scheduled_at", DateTime(timezone=True)))
    op.create_table(
        "tidegauge_pending",
        Column("id", Integer, primary_key=True),
        Column("monitor", Text, nullable=False),
        Column("window_end", DateTime(timezone=True), nullable=False),
        Column("attempts", Integer, nullable=False),
        Column("running", Boolean, nullable=False),
    )
    op.create_index("tidegauge_pending_monitor", "tidegauge_pending", ["monitor"])
