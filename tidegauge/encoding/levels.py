"""The distinct values of a column, found in one pass over the hashes of its cells."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.detectors.design import Integers
from tidegauge.detectors.jit import jit

_FIRST_BITS = 12
_MIX = np.uint64(0x9E3779B97F4A7C15)


def distinct(values: pl.Series) -> pl.Series:
    """The values other than null, in the order in which they first occur."""
    return number_levels(values)[0].drop_nulls()


def number_levels(values: pl.Series) -> tuple[pl.Series, Integers]:
    """The distinct values as they first occur, null included, and each row's index among them."""
    firsts, numbers = _number_hashes(values.hash().to_numpy())
    return values.gather(firsts), numbers


def factorise(values: pl.Series) -> tuple[pl.Series, Integers]:
    """The distinct values in order, and each row's place among them: from 1, or 0 for null.

    >>> levels, places = factorise(pl.Series(["b", None, "a", "b"]))
    >>> levels.to_list(), places.tolist()
    (['a', 'b'], [2, 0, 1, 2])
    """
    found, numbers = number_levels(values)
    order, places = found.arg_sort().to_numpy(), np.empty(len(found), np.int64)
    places[order] = np.arange(len(found)) + 1 - found.null_count()  # A null is sorted first.
    return found.gather(order[found.null_count() :]), places.take(numbers, out=numbers, mode="clip")


@jit
def _number_hashes(hashes: NDArray[np.uint64]) -> tuple[Integers, Integers]:
    """The first row of each distinct hash, and each row's number among those, by linear probing."""
    firsts, numbers = np.empty(len(hashes), np.int64), np.empty(len(hashes), np.int64)
    bits, count, row = _FIRST_BITS, 0, 0
    while row < len(hashes):  # It starts again with a larger table when one is half full.
        keys, slots = np.empty(1 << bits, np.uint64), np.full(1 << bits, -1, np.int64)
        shift, last, count, row = np.uint64(64 - bits), np.uint64(len(slots) - 1), 0, 0
        while row < len(hashes) and 2 * count < len(slots):
            key = hashes[row]
            slot = key * _MIX >> shift
            while slots[slot] >= 0 and keys[slot] != key:
                slot = slot + np.uint64(1) & last
            if slots[slot] < 0:
                keys[slot], slots[slot], firsts[count] = key, count, row
                count += 1
            numbers[row] = slots[slot]
            row += 1
        bits += 3
    return firsts[:count].copy(), numbers
