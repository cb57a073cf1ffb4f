"""Embeddings of texts, kept in the home's cache so that no text is embedded twice.

A text can be guessed from its embedding. So each one is stored masked with bytes that are derived
from the text itself, and only someone who already has the text can unmask it.
"""

import hashlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from tidegauge.config.home import home
from tidegauge.errors import InputError

MOST_TEXTS = 200_000
"""Past this many, the texts that have gone unused for longest are dropped."""
_KEY_BYTES = 16
_PROBE = "An embedding of this sentence tells one model, or version of it, from another: 0123."

Rows = NDArray[np.float32]


def embed_once(texts: Sequence[str], embed: Callable[[Sequence[str]], Rows]) -> Rows:
    """What ``embed`` gives for the texts. It is asked only for those that it has not seen."""
    (probe,) = embed([_PROBE])
    model = (probe[:16].round(4) + 0).tobytes()
    streams = (
        hashlib.shake_256(model + t.encode()).digest(_KEY_BYTES + probe.nbytes) for t in texts
    )
    derived = np.frombuffer(b"".join(streams), np.uint8).reshape(len(texts), -1)
    keys, masks = [row.tobytes() for row in derived[:, :_KEY_BYTES]], derived[:, _KEY_BYTES:]
    masked = _load(keys)
    if new := [k for k, key in enumerate(keys) if key not in masked]:
        rows = embed([texts[k] for k in new]).view(np.uint8) ^ masks[new]
        masked |= {keys[k]: row.tobytes() for k, row in zip(new, rows, strict=True)}
    _save(masked)
    stored = np.frombuffer(b"".join(masked[key] for key in keys), np.uint8)
    return (stored.reshape(masks.shape) ^ masks).view(np.float32)


def _load(keys: list[bytes]) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    with suppress(OSError, InputError, sqlite3.Error), _opened() as database:
        for key in keys:
            found.update(database.execute("select key, vector from texts where key = ?", [key]))
    return found


def _save(masked: dict[bytes, bytes]) -> None:
    """A text's last use is noted by the week, so that most checks write only their new rows."""
    week = int(time.time()) // (7 * 86_400)
    with suppress(OSError, InputError, sqlite3.Error), _opened() as database:
        database.executemany(
            "insert into texts values (?, ?, ?) "
            "on conflict (key) do update set week = excluded.week where week < excluded.week",
            ((key, week, vector) for key, vector in masked.items()),
        )
        oldest = "select rowid from texts order by week desc, rowid desc limit -1 offset ?"
        database.execute(f"delete from texts where rowid in ({oldest})", [MOST_TEXTS])


@contextmanager
def _opened() -> Iterator[sqlite3.Connection]:
    (folder := home() / "cache").mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "embeddings.db")) as database, database:
        database.execute("create table if not exists texts (key blob primary key, week, vector)")
        database.execute("create index if not exists by_week on texts (week)")
        yield database
