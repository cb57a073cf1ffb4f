"""The folder that holds tidegauge's state."""

import os
from pathlib import Path


def home() -> Path:
    """``$TIDEGAUGE_HOME``, by default ``~/.tidegauge``, as an absolute path."""
    return Path(os.environ.get("TIDEGAUGE_HOME") or "~/.tidegauge").expanduser().resolve()
