"""Read two windows of rows from wherever they are kept, typed and within the row budget."""

from tidegauge.reading.batches import Batch
from tidegauge.reading.timelines import Past
from tidegauge.reading.windows import HeldSource, pull, read_tables

__all__ = ["Batch", "HeldSource", "Past", "pull", "read_tables"]
