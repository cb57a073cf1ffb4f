"""The compiled loops that summarise a period's cells."""

import zlib

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats
from tidegauge.detectors.jit import jit

LEVELS, BLOCKS = 32, 5
FEWEST_CELLS = 8
"""Fewer cells than this are only counted, since their means would come close to quoting them."""
FILLED, COLLISION, DECIMALS, LOW, HIGH, MEANS = range(6)
"""The columns of ``Profile.summary``. ``BLOCKS`` of them start at ``MEANS``."""
MIX = np.uint64(0x9E3779B97F4A7C15)
_MOST_DECIMALS = 7
_CRC_TABLE = np.array([zlib.crc32(bytes([k]), 2**32 - 1) ^ (2**32 - 1) for k in range(256)], "u4")


@jit
def mix_rows(hashes: NDArray[np.uint64], bits: NDArray[np.uint64]) -> None:
    """Mix columns x rows of cells into the hash of each row."""
    for column in range(len(bits)):
        for row in range(len(hashes)):
            mixed = (hashes[row] ^ bits[column, row] ^ (bits[column, row] >> np.uint64(32))) * MIX
            hashes[row] = mixed ^ (mixed >> np.uint64(29))


@jit
def crc32s(data: NDArray[np.uint8], lengths: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """What ``zlib.crc32`` gives for each of the strings that lie end to end in ``data``."""
    hashes, start = np.empty(len(lengths), np.uint32), 0
    for row, length in enumerate(lengths):
        crc = np.uint32(0xFFFFFFFF)
        for byte in data[start : start + length]:
            crc = np.uint32(_CRC_TABLE[(crc ^ byte) & 255] ^ (crc >> 8))
        hashes[row], start = crc ^ 0xFFFFFFFF, start + length
    return hashes


@jit
def _decimals(value: float) -> int:
    """How many decimals write a number, up to the error of a 32-bit float."""
    for count in range(_MOST_DECIMALS):
        if not abs(value - np.rint(value)) > 1.2e-7 * abs(value):
            return count
        value *= 10
    return _MOST_DECIMALS


@jit
def _interquartile_mean(counts: Floats) -> float:
    """Of the whole numbers from 0, given how often each occurs."""
    total, above, mean = counts.sum(), 0.0, 0.0
    if total < 3:
        return np.nan
    for count in counts[:0:-1]:
        above += count
        mean += min(max(2 * above / total - 0.5, 0), 1)
    return mean


@jit
def summarise(
    ordered: Floats, numeric: NDArray[np.bool_]
) -> tuple[Floats, Floats, NDArray[np.uint32]]:
    """The summary, commonest values and their counts, of columns that are sorted with NaN last."""
    summary = np.full((len(ordered), MEANS + BLOCKS), np.nan)
    commonest = np.zeros((len(ordered), LEVELS))
    counts = np.zeros((len(ordered), LEVELS), np.uint32)
    for column in range(len(ordered)):
        cells, out, top, held = ordered[column], summary[column], commonest[column], counts[column]
        filled = len(cells)
        while filled and np.isnan(cells[filled - 1]):
            filled -= 1
        out[FILLED] = filled
        if filled < FEWEST_CELLS:
            continue
        first, pairs, decimals = 0, 0.0, np.zeros(_MOST_DECIMALS + 1)
        for end in range(1, filled + 1):
            if end < filled and cells[end] == cells[first]:
                continue
            value, run, first = cells[first], end - first, end
            pairs += run * (run - 1)
            if numeric[column] and value:
                decimals[_decimals(value)] += 1
            place = LEVELS
            while place and held[place - 1] < run:
                place -= 1
                if place + 1 < LEVELS:
                    top[place + 1], held[place + 1] = top[place], held[place]
            if place < LEVELS:
                top[place], held[place] = value, run
        out[COLLISION] = pairs / (filled * (filled - 1))
        if numeric[column]:
            out[DECIMALS] = _interquartile_mean(decimals)
            for row in range(filled):
                cells[row] = min(max(cells[row], -1e150), 1e150)
            lowest, highest, trimmed = cells[0], cells[filled - 1], filled // 100
            cells[:trimmed] = cells[trimmed]  # The odd extreme is left to LOW and HIGH.
            cells[filled - trimmed : filled] = cells[filled - trimmed - 1]
            for block in range(BLOCKS):
                start, stop = filled * block // BLOCKS, (filled * (block + 1) - 1) // BLOCKS + 1
                out[MEANS + block] = cells[start:stop].mean()
            middle = out[MEANS + BLOCKS // 2]
            for side, reach in ((LOW, middle - lowest), (HIGH, highest - middle)):
                step = 10 ** np.floor(np.log10(max(reach, 1e-300)))
                out[side] = np.rint(reach / step) * step
    return summary, commonest, counts


@jit
def ties(cells: Floats, orders: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """The correlations and agreements of columns whose rows are in random order."""
    columns, rows = cells.shape
    ranks = np.zeros((rows, columns))
    correlations, agreements = np.full((2, columns, columns), np.nan)
    across, chance = cells.T.copy(), np.zeros(columns)
    for row in range(1, rows):
        for b in range(columns):
            chance[b] += (across[row, b] == across[row - 1, b]) / (rows - 1)
    for a in range(columns):
        order, first, pairs, agreed = orders[a], 0, 0, np.zeros(columns)
        filled = rows - np.isnan(cells[a]).sum()
        for end in range(1, filled + 1):
            if end < filled and cells[a, order[end]] == cells[a, order[first]]:
                pairs += 1
                this, last = across[order[end]], across[order[end - 1]]
                for b in range(columns):
                    agreed[b] += this[b] == last[b]
                continue
            for place in range(first, end):
                ranks[order[place], a] = first + end - filled
            first = end
        for b in range(columns):
            if pairs >= FEWEST_CELLS and chance[b] < 0.9:
                agreements[a, b] = (agreed[b] / pairs - chance[b]) / (1 - chance[b])
    products = np.zeros((columns, columns))
    for row in range(rows):
        for a in range(columns):
            for b in range(columns):
                products[a, b] += ranks[row, a] * ranks[row, b]
    for a in range(columns):
        for b in range(columns):
            if rows >= FEWEST_CELLS and products[a, a] and products[b, b]:
                correlations[a, b] = products[a, b] / np.sqrt(products[a, a] * products[b, b])
    return correlations, agreements
