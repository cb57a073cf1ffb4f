"""A monitor: what to read, when, and whom to tell."""

import hashlib
from datetime import datetime
from typing import Annotated

from pydantic import Field

from tidegauge.config.settings import Settings
from tidegauge.config.source import Source
from tidegauge.config.timing import Windows
from tidegauge.windows import Bounds


class Monitor(Settings):
    """One config file. ``reference`` is a source of its own, such as the training file."""

    name: str
    source: Source
    reference: Source | None = None
    time_column: str
    windows: Windows = Windows()
    seed: Annotated[int, Field(ge=0)] | None = None

    def bounds(self, as_of: datetime) -> Bounds:
        """The windows of the check that ends at ``as_of``."""
        return self.windows.bounds(as_of, own_reference=self.reference is not None)

    def seed_for(self, bounds: Bounds) -> int:
        """The configured seed, or one derived from the name and the window."""
        if self.seed is not None:
            return self.seed
        digest = hashlib.sha256(f"{self.name} {bounds.current.end.isoformat()}".encode())
        return int.from_bytes(digest.digest()[:4])
