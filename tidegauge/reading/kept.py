"""What is kept of a period between checks: its row count, a checksum and a sample of its rows.

The sample holds raw cells, so it is stored encrypted. The key comes from bytes of the source and
is stored nowhere: whoever can open a sample could also read the same rows from the source.
"""

import hashlib
import io
import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tidegauge.config.cache import read_cached, write_cached
from tidegauge.config.source import Source
from tidegauge.reading.profiles import Signature
from tidegauge.reading.sampling import Positions
from tidegauge.sources.table import Table

_NONCE_BYTES, _MOST_BYTES = 12, 2**30


@dataclass(frozen=True)
class Kept:
    """``table`` has the rows with the lowest hashes, in the order of the source.

    ``positions`` says where each stood in its period, and ``ranks`` how low its hash is, from 0.
    """

    signature: Signature
    table: Table
    positions: Positions
    ranks: Positions

    def lowest(self, count: int) -> Self:
        """A smaller sample."""
        keep = self.ranks < count
        table = self.table.having(self.table.collect().filter(keep).lazy())
        return replace(self, table=table, positions=self.positions[keep], ranks=self.ranks[keep])

    def to_bytes(self) -> bytes:
        """A line of JSON, the positions and ranks as NumPy saves them, and the rows as Parquet."""
        table, file = self.table, io.BytesIO()
        sets = sorted(table.loose), sorted(table.optional), list(map(str, table.folders))
        file.write(json.dumps([self.signature, table.likely, table.sparse, *sets]).encode() + b"\n")
        np.save(file, [self.positions, self.ranks])
        table.collect().write_parquet(rows := io.BytesIO(), compression="lz4", statistics=False)
        return file.getvalue() + rows.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, source: Source) -> Self:
        """The rows stay compressed until they are used."""
        file = io.BytesIO(content)
        signature, likely, sparse, loose, optional, folders = json.loads(file.readline())
        positions, ranks = np.load(file)
        table = Table(
            rows=pl.scan_parquet(file.read()),
            name=source.describe(),
            parsing=source,
            loose=frozenset(loose),
            likely=tuple(likely),
            optional=frozenset(optional),
            sparse=sparse,
            folders=tuple(map(Path, folders)),
        )
        return cls(Signature(*signature), table, positions, ranks)


@dataclass(frozen=True)
class Slot:
    """The place in the cache for one version of one period."""

    name: str
    secret: bytes
    life: timedelta

    def load(self, source: Source) -> Kept | None:
        sealed = memoryview(read_cached(self._path, self.life) or b"")
        with suppress(InvalidTag, ValueError):  # It is missing or damaged.
            content = self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
            return Kept.from_bytes(content, source)
        return None

    def save(self, content: bytes) -> None:
        if len(content) <= _MOST_BYTES:
            nonce = os.urandom(_NONCE_BYTES)
            write_cached(self._path, nonce + self._cipher.encrypt(nonce, content, None), self.life)

    @property
    def _path(self) -> str:
        return f"periods/{self.name}"

    @property
    def _cipher(self) -> AESGCM:
        return AESGCM(hashlib.sha256(self.name.encode() + self.secret).digest())
