"""The cache in the home. Its files only save time, so no failure to use them is an error."""

import os
import tempfile
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from tidegauge.config.home import home, home_path
from tidegauge.errors import InputError

_USUAL_LIFE = timedelta(days=45)


def cache_path(name: str) -> Path:
    return home_path() / "cache" / name


def read_cached(name: str, life: timedelta = _USUAL_LIFE) -> bytes | None:
    """A file's content, if it is there. It is then kept for another ``life``."""
    content = None
    with suppress(OSError):
        path = cache_path(name)
        content = path.read_bytes()
        _expire_after(path, life)
    return content


def write_cached(name: str, content: bytes, life: timedelta = _USUAL_LIFE) -> None:
    """Add or replace a file in one step. It is deleted if nobody reads it for ``life``."""
    with suppress(OSError, InputError):
        path = home() / "cache" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(content)
            _expire_after(draft, life)
            draft.replace(path)


def delete_expired() -> None:
    for path in cache_path("").glob("*/*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time():
                path.unlink()


def _expire_after(path: Path, life: timedelta) -> None:
    """A file's modification time is set to when it expires, so that any process can tell."""
    os.utime(path, (time.time(), time.time() + life.total_seconds()))
