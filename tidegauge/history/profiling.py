"""Make the profiles of periods from all of their rows, holding only a few columns at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats, Integers
from tidegauge.dtypes import type_of
from tidegauge.encoding.levels import number_levels
from tidegauge.history.profiles import PAIRED_COLUMNS, Profile, level_hashes, name_hash
from tidegauge.history.summaries import FEWEST_CELLS, MIX, crc32s, mix_rows, summarise, ties
from tidegauge.schema import Schema

CELLS_AT_ONCE = 4_000_000
_CELLS_A_CALL = 100_000
_PAIRED_ROWS, _SKETCH, _MOST_SEGMENTS = 1000, 64, 20

Cells = Callable[[slice, Integers | None], Floats]
"""Gives columns x rows of one period as numbers: a slice of the columns, in some or all rows."""


class Profiler:
    """For rows that have the columns ``present``. ``by`` names those whose values are segments."""

    def __init__(self, present: Collection[str], schema: Schema, by: Sequence[str]) -> None:
        others = (n for n in schema.columns if n in present and n != schema.time_column)
        tested = {name: not schema.columns[name].reason for name in others}
        self.names = sorted(tested, key=lambda name: (not tested[name], name))
        types = (schema.columns[name].type for name in self.names)
        self._numeric = np.array([each in ("number", "boolean") for each in types], bool)
        self._features = sum(tested.values())
        self._segmented = [self.names.index(name) for name in by if name in tested]

    def periods(
        self, rows: pl.DataFrame, numbers: pl.Series, shares: pl.Series
    ) -> dict[int, Profile]:
        """Given typed rows, each one's period number and how far into the period it falls."""
        order = np.argsort(numbers.to_numpy(), kind="stable")
        periods, firsts = np.unique(numbers.to_numpy()[order], return_index=True)
        places, profiles = (
            dict(zip(periods.tolist(), np.split(order, firsts[1:]), strict=False)),
            {},
        )
        sizes = {k: len(each) * len(self.names) for k, each in places.items()}
        for batch in in_batches(sizes, CELLS_AT_ONCE):
            taken = np.concatenate([places[k] for k in batch])
            is_run = (np.diff(taken) == 1).all()
            part = rows[int(taken[0]) : int(taken[-1]) + 1] if is_run else rows[taken]
            if sizes[batch[0]] > CELLS_AT_ONCE:
                readers = [_from_frame(part, self.names)]
            else:
                ends = np.cumsum([len(places[k]) for k in batch])[:-1]
                readers = list(
                    map(_from_array, np.split(_as_cells(part, self.names), ends, axis=1))
                )
            for k, cells in zip(batch, readers, strict=True):
                profiles[k] = self.period(cells, shares.to_numpy()[places[k]])
        return profiles

    def period(self, cells: Cells, times: Floats) -> Profile:
        """``times`` says how far into the period each row falls, from 0 to 1."""
        keys, members = self._segments(cells)
        content, whole = np.zeros((2, len(times)), np.uint64)
        mix_rows(whole, times[None].view(np.uint64))
        parts = self._summaries(cells, members, content, whole)
        summary, commonest, counts, *summaries = map(np.concatenate, zip(*parts, strict=True))
        whole ^= content
        some = cells(slice(PAIRED_COLUMNS), lowest(whole * MIX, _PAIRED_ROWS))
        correlations, agreements = ties(some, np.argsort(some, axis=1, kind="stable"))
        copies = np.diff(_run_starts(whole), append=len(times))
        return Profile(
            rows=len(times),
            repeated=float(copies[copies > 1].sum() / len(times)),
            copies=float(copies @ copies / len(times)),
            gap=float(max(np.diff(np.sort(times)).max(initial=0), times.min() + 1 - times.max())),
            sketch=content[_run_starts(content)[:_SKETCH]],
            names=np.array(self.names, str),
            summary=summary,
            levels=level_hashes(commonest),
            counts=counts,
            correlations=correlations.astype(np.float16),
            agreements=agreements.astype(np.float16),
            segments=np.array(keys, np.int64).reshape(-1, 3),
            segment_summaries=np.array(summaries).reshape(len(keys), *summary.shape),
        )

    def _segments(self, cells: Cells) -> tuple[list[list[int]], list[Integers]]:
        """The largest segments: what ``Profile.segments`` has of each, and its rows."""
        keys, members = [], []
        for c in self._segmented:
            values = cells(slice(c, c + 1), None)
            _, (commonest,), (counts,) = summarise(np.sort(values), self._numeric[c : c + 1])
            for k in np.flatnonzero(counts[:_MOST_SEGMENTS] >= FEWEST_CELLS):
                keys.append([name_hash(self.names[c]), level_hashes(commonest)[k], counts[k]])
                members.append(np.flatnonzero(values[0] == commonest[k]))
        return keys, members

    def _summaries(
        self,
        cells: Cells,
        members: list[Integers],
        content: NDArray[np.uint64],
        others: NDArray[np.uint64],
    ) -> list[tuple[Any, ...]]:
        """Summarise each block of columns, and mix it into the hashes of the rows.

        ``content`` takes the tested columns, and ``others`` the rest. One block is summarised
        while the next is read.
        """

        def read(columns: slice) -> Floats:
            block = cells(columns, None)
            split = max(self._features - columns.start, 0)
            mix_rows(content, block[:split].view(np.uint64))
            mix_rows(others, block[split:].view(np.uint64))
            return block

        def summarised(block: Floats, columns: slice) -> tuple[Any, ...]:
            numeric = self._numeric[columns]
            inside = [summarise(np.sort(block.take(rows, axis=1)), numeric)[0] for rows in members]
            block.sort()
            return *summarise(block, numeric), *inside

        width = max(CELLS_AT_ONCE // len(content), 1)
        blocks = [slice(c, c + width) for c in range(0, max(len(self.names), 1), width)]
        if len(blocks) == 1:
            return [summarised(read(blocks[0]), blocks[0])]
        started: list[Future[tuple[Any, ...]]] = []
        with ThreadPoolExecutor(2) as pool:
            for columns in blocks:
                started.append(pool.submit(summarised, read(columns), columns))
                started[max(len(started) - 2, 0)].result()
        return [each.result() for each in started]


def distinct_rows(profile: Profile) -> float:
    """Estimate how many rows differ in their tested columns, from the k minimum hash values."""
    if len(profile.sketch) < _SKETCH:
        return len(profile.sketch)
    return (_SKETCH - 1) * 2.0**64 / float(profile.sketch[-1])


def in_batches(sizes: dict[int, int], most: int) -> Iterator[list[int]]:
    """The keys in order, with sizes that add up to at most ``most``, unless one alone is larger.

    >>> list(in_batches({1: 3, 2: 3, 3: 9, 4: 1}, 6))
    [[1, 2], [3], [4]]
    """
    batch, total = list[int](), 0
    for key, size in sizes.items():
        if batch and total + size > most:
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += size
    if batch:
        yield batch


def _as_cells(rows: pl.DataFrame, names: Sequence[str]) -> Floats:
    """Columns x rows. Short columns of one type are converted together, which saves many calls."""
    cells, columns = np.empty((len(names), len(rows))), [rows.get_column(name) for name in names]
    alike: dict[pl.DataType, list[int]] = {}
    for place, column in enumerate(columns):
        alike.setdefault(column.dtype, []).append(place)
    together = max(_CELLS_A_CALL // max(len(rows), 1), 1)
    for places in alike.values():
        for first in range(0, len(places), together):
            some = places[first : first + together]
            values = pl.concat([columns[place] for place in some]).alias("values")
            cells[some] = as_numbers(values).reshape(len(some), len(rows))
    return cells


def as_numbers(values: pl.Series) -> Floats:
    """Numbers as they are, and other values as hashes. A null is NaN."""
    if type_of(values.dtype) == "text":
        levels, places = number_levels(values.cast(pl.String))
        data = np.frombuffer(levels.str.join().cast(pl.Binary).item(), np.uint8)
        hashes = crc32s(data, levels.str.len_bytes().fill_null(0).to_numpy())
        return np.where(levels.is_null().to_numpy(), np.nan, hashes).take(places)
    if values.dtype.is_nested() or values.dtype == pl.Binary:
        return np.where(values.is_null().to_numpy(), np.nan, values.hash().to_numpy() >> 32)
    return values.to_physical().cast(pl.Float64).to_numpy()


def _from_frame(frame: pl.DataFrame, names: list[str]) -> Cells:
    return lambda columns, rows: _as_cells(frame if rows is None else frame[rows], names[columns])


def _from_array(cells: Floats) -> Cells:
    return lambda columns, rows: (
        cells[columns].copy() if rows is None else cells[columns].take(rows, axis=1)
    )


def lowest(hashes: NDArray[np.uint64], count: int) -> Integers:
    """The places of the lowest hashes, from the lowest up."""
    places = np.argpartition(hashes, min(count, len(hashes)) - 1)[:count]
    return places[np.argsort(hashes[places])]


def _run_starts(hashes: NDArray[np.uint64]) -> Integers:
    """Sort the hashes in place, and give the first place of each distinct one."""
    hashes.sort()
    return np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
