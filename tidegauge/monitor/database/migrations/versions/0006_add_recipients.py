"""Add which channels were alerted about the open incident, and which skipped each alert."""

from alembic import op
from sqlalchemy import Boolean, Column, Integer, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("tidegauge_outbox", Column("skipped", Text, nullable=False, server_default="[]"))
    op.create_table(
        "tidegauge_recipients",
        Column("id", Integer, primary_key=True),
        Column("monitor", Text, nullable=False),
        Column("channel", Text, nullable=False),
        Column("told", Boolean, nullable=False),
    )
    op.create_index(
        "tidegauge_recipients_key", "tidegauge_recipients", ["monitor", "channel"], unique=True
    )
