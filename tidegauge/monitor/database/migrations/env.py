"""Run by Alembic, inside the transaction that ``upgrade`` has opened and locked."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
