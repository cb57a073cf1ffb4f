"""Hash sampling: each row gets a hash of its content and a seed, and the lowest are kept.

So a sample is the same from any source and in any order. Equal rows get different hashes, or
they would be kept or dropped together.
"""

import zlib

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.detectors.jit import jit
from tidegauge.schema import Schema, apply_schema
from tidegauge.sources.table import Table, fold

Bits = NDArray[np.uint64]
_UNSALTED = np.uint64(0)


def row_hashes(table: Table, schema: Schema, seed: np.random.SeedSequence | None = None) -> Bits:
    """One pass over the rows, of which only a batch is held and typed."""

    def hashed(batch: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame({"hash": _hash_rows(apply_schema(schema, batch, table).frame)})

    hashes = table.mapped(hashed, {"hash": pl.UInt64()}).to_series().to_numpy(writable=True)
    ranked = np.sort(hashes)
    order = np.argsort(hashes) if (ranked[1:] == ranked[:-1]).any() else np.arange(len(hashes))
    return _number_copies(
        hashes, order, seed.generate_state(1, np.uint64)[0] if seed else _UNSALTED
    )


def _hash_rows(batch: pl.DataFrame) -> Bits:
    """The same for the same values, in whichever of its types a source gives a column."""
    hashes = np.zeros(len(batch), np.uint64)
    for name in batch.columns:
        values = batch[name].alias("cell")
        if isinstance(values.dtype, pl.Date | pl.Datetime):
            values = values.dt.epoch("us")
        elif isinstance(values.dtype, pl.List | pl.Array) and values.dtype.inner.is_float():
            values = values.cast(pl.List(pl.Float32))
        if not values.dtype.is_numeric() and values.dtype not in (pl.Boolean, pl.Null):
            values = pl.select(pl.when(values.is_not_null()).then(values.hash())).to_series()
        _absorb(hashes, values.cast(pl.Float64).to_numpy(), zlib.crc32(fold(name).encode()))
    return hashes


@jit
def _scramble(bits: np.uint64) -> np.uint64:
    """The output function of SplitMix64."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit
def _absorb(hashes: Bits, values: NDArray[np.float64], column: int) -> None:
    """Add a column. A fraction counts by 32 bits, since text may have kept no more.

    A null adds nothing, so that a new column leaves the hashes of earlier rows as they were.
    """
    salt = _scramble(np.uint64(column))
    for row, value in enumerate(values):
        rounded = value if value == np.floor(value) else np.float64(np.float32(value))
        mixed = _scramble(np.float64(rounded + 0.0).view(np.uint64) ^ salt)
        hashes[row] += mixed if value == value else np.uint64(0)


@jit
def _number_copies(hashes: Bits, order: NDArray[np.int64], salt: np.uint64) -> Bits:
    """Scramble each hash with the count of equal ones before it, which ``order`` keeps together."""
    salted, copy = np.empty_like(hashes), 0
    for place, row in enumerate(order):
        copy = copy + 1 if place and hashes[row] == hashes[order[place - 1]] else 0
        salted[row] = _scramble(_scramble(hashes[row] ^ salt) + np.uint64(copy))
    return salted
