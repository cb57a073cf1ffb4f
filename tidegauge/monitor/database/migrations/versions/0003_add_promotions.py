"""Add the table of promotions."""

from alembic import op
from sqlalchemy import Column, DateTime, Integer, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "tidegauge_promotions",
        Column("id", Integer, primary_key=True),
        Column("monitor", Text, nullable=False),
        Column("version", Text, nullable=False),
        Column("data", Text, nullable=False),
        Column("since", DateTime(timezone=True), nullable=False),
    )
