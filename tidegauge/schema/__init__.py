"""All inference about columns: their types, how their text is read, their roles, and the time.

A schema is inferred once and then applied.
"""

from tidegauge.schema.apply import apply_schema, pool
from tidegauge.schema.model import TYPE_NAMES, Column, Schema

__all__ = ["TYPE_NAMES", "Column", "Schema", "apply_schema", "pool"]
