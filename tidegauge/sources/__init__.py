"""Read two windows of rows from wherever they are kept, as typed frames within the row budget."""

from tidegauge.sources.reading import History, pull, read_tables

__all__ = ["History", "pull", "read_tables"]
