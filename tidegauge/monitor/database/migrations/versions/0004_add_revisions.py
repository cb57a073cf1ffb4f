"""Add the notices that have been told, and the mark of a check that MLflow has in an old form."""

from alembic import op
from sqlalchemy import Boolean, Column, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("tidegauge_states", Column("notices", Text))
    op.add_column("tidegauge_checks", Column("revised", Boolean))
