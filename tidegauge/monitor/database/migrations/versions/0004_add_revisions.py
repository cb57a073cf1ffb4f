"""Add the notices that have been sent, and a flag for checks that are outdated in MLflow."""

from alembic import op
from sqlalchemy import Boolean, Column, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("tidegauge_states", Column("notices", Text))
    op.add_column("tidegauge_checks", Column("revised", Boolean))
