"""Read two windows of rows from wherever they are kept, typed and within the row budget."""

from tidegauge.reading.windows import History, pull, read_tables

__all__ = ["History", "pull", "read_tables"]
