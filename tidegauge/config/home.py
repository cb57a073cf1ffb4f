"""The folder that holds tidegauge's files."""

import os
from pathlib import Path

from tidegauge.errors import InputError


def home() -> Path:
    """``$TIDEGAUGE_HOME``, by default ``~/.tidegauge``. If missing, it is created, and private."""
    path = Path(os.environ.get("TIDEGAUGE_HOME") or "~/.tidegauge").expanduser().resolve()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; set TIDEGAUGE_HOME to a folder") from None
    return path
