"""A period's rows, summarised once. A profile holds counts, means and hashes, but no cell."""

import io
import zlib
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats
from tidegauge.history.summaries import MIX

PAIRED_COLUMNS = 64


@dataclass(frozen=True, kw_only=True, eq=False)
class Profile:
    """One period.

    Attributes
    ----------
    repeated, copies
        The share of rows that have a copy, and how many rows equal the average row.
    gap
        The longest share of the period without a row, with its end joined to its start.
    sketch
        The lowest hashes of its rows' features, by which a copy of another period is known.
    summary
        For each column, the cells that are filled and the chance that two are equal. For numbers
        also how many decimals most values have, the mean of each fifth of the sorted values,
        and how far the extremes lie from the middle fifth, to one digit.
    levels, counts
        For each column, 24-bit hashes of its commonest values, and how many rows hold each.
    correlations, agreements
        For each pair of the first ``PAIRED_COLUMNS``, their rank correlation, and how much more
        often than chance two rows that agree in the first agree in the second.
    segments, segment_summaries
        For the largest segments, the hashes of their column's name and of their value, and their
        rows. For each of them, the ``summary`` of those rows.
    checksum
        Of the rows as they were read, by which corrected rows are noticed.
    """

    rows: int
    repeated: float
    copies: float
    gap: float
    sketch: NDArray[np.uint64]
    names: NDArray[np.str_]
    summary: Floats
    levels: NDArray[np.uint32]
    counts: NDArray[np.uint32]
    correlations: NDArray[np.float16]
    agreements: NDArray[np.float16]
    segments: NDArray[np.int64]
    segment_summaries: Floats
    checksum: int = 0

    def segment(self, column: int, level: int) -> Self | None:
        """The rows of one segment, of which only the summary is known."""
        for (*key, rows), summary in zip(
            self.segments.tolist(), self.segment_summaries, strict=True
        ):
            if key == [column, level]:
                return replace(self, rows=rows, summary=summary)
        return None

    def to_bytes(self) -> bytes:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        np.savez(file := io.BytesIO(), **arrays)
        return zlib.compress(file.getvalue())  # As a whole, since headers are half of it.

    @classmethod
    def from_bytes(cls, stored: bytes) -> Self:
        arrays = np.load(
            io.BytesIO(stored if stored[:2] == b"PK" else zlib.decompress(stored))
        ).items()
        return cls(**{name: a if a.ndim else a.item() for name, a in arrays})


def name_hash(text: str) -> int:
    return zlib.crc32(text.encode())


def level_hashes(numbers: Floats) -> NDArray[np.uint32]:
    """The hash under which ``Profile.levels`` has each of these.

    It is made from 32-bit floats, so that a value has one hash in any width.
    """
    with np.errstate(over="ignore"):
        bits = (numbers.astype(np.float32) + np.float32(0)).view(np.uint32)
    hashes = (bits.astype(np.uint64) + np.uint64(1)) * MIX
    return (hashes >> np.uint64(40)).astype(np.uint32)
