"""Add what the status pages read: each monitor's status, each window's report, and ranges."""

from alembic import op
from sqlalchemy import Boolean, Column, DateTime, Integer, LargeBinary, Text

revision = "0005"
down_revision = "0004"


def _create(name: str, key: list[str], *columns: Column) -> None:
    own = Column("id", Integer, primary_key=True), Column("monitor", Text, nullable=False)
    op.create_table(f"tidegauge_{name}", *own, *columns)
    op.create_index(f"tidegauge_{name}_key", f"tidegauge_{name}", ["monitor", *key], unique=True)


def upgrade() -> None:
    _create("monitors", [], Column("status", Text, nullable=False))
    _create(
        "windows",
        ["window_end"],
        Column("window_end", DateTime(timezone=True), nullable=False),
        Column("start", DateTime(timezone=True)),
        Column("alert", Text),
        Column("retrain", Boolean),
        Column("incident_since", DateTime(timezone=True)),
        Column("mlflow_url", Text),
        Column("run_url", Text),
        Column("report", LargeBinary),
    )
    _create(
        "ranges",
        ["start"],
        Column("start", DateTime(timezone=True), nullable=False),
        Column("ranges", LargeBinary, nullable=False),
    )
