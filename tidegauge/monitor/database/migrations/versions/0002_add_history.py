"""Add the tables of profiles and marks."""

from alembic import op
from sqlalchemy import Column, DateTime, Integer, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    time = DateTime(timezone=True)
    own: dict[str, list[Column]] = {
        "tidegauge_profiles": [
            Column("config", Text, nullable=False),
            Column("start", time, nullable=False),
            Column("profile", LargeBinary),
        ],
        "tidegauge_marks": [
            Column("start", time, nullable=False),
            Column("end", time, nullable=False),
            Column("label", Text, nullable=False),
        ],
    }
    for name, columns in own.items():
        shared = Column("id", Integer, primary_key=True), Column("monitor", Text, nullable=False)
        op.create_table(name, *shared, *columns)
    period = ["monitor", "config", "start"]
    op.create_index("tidegauge_profiles_period", "tidegauge_profiles", period, unique=True)
