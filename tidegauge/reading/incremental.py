"""Read only the periods of a source that are new or have changed. The others come from the cache.

A period's sample is the rows with the lowest hashes, so it is the same whether it was drawn today
or weeks ago. A lost cache changes how long a check takes, and nothing else.
"""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

import numpy as np
import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.cache import delete_expired
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.history import Profile
from tidegauge.history.profiling import in_batches, lowest
from tidegauge.reading.hash_sampling import row_hashes
from tidegauge.reading.kept import Kept, Slot
from tidegauge.reading.opening import Reader
from tidegauge.reading.profiles import Signature, profile_table
from tidegauge.reading.samples import for_drift, with_records
from tidegauge.reading.sampling import period_cap, row_budget, take_rows
from tidegauge.schema import Schema
from tidegauge.schema.types import infer_types
from tidegauge.sources.names import blank_unread, unread
from tidegauge.sources.parts import Part, digest, microseconds
from tidegauge.sources.pruning import THREADS
from tidegauge.sources.stacking import stack
from tidegauge.sources.table import Sampled, Table
from tidegauge.windows import DAY, Periods

_FORMAT = 1  # Raise it when the samples or their files change.
_HELD_CELLS, _SCANNED_ROWS = 16_000_000, 8_000_000
_SPARE = 1.25  # The cap on a period's rows moves a little from check to check.


class IncrementalPeriods:
    """The periods of those ``numbers``, in a source that has these ``parts``."""

    def __init__(
        self,
        reader: Reader,
        parts: list[Part],
        monitor: Monitor,
        periods: Periods,
        numbers: Collection[int],
        known: Schema,
    ) -> None:
        self._reader, self._monitor, self._periods, self._known = reader, monitor, periods, known
        self._parts, self._sizes = _by_period(parts, periods, sorted(numbers))
        self._width = max((part.columns for part in parts), default=1)
        self._last: tuple[list[int], Table] | None = None
        with ThreadPoolExecutor(THREADS) as pool:
            self._slots = dict(zip(self._parts, pool.map(self._slot, self._parts), strict=True))
            loaded = pool.map(lambda slot: slot and slot.load(monitor.source), self._slots.values())
            self._kept = {k: kept for k, kept in zip(self._parts, loaded, strict=True) if kept}
        self._sizes |= {k: kept.signature.rows for k, kept in self._kept.items()}

    def update(self, windows: list[list[int]], upcoming: Collection[int]) -> list[Table]:
        """Read the periods that the cache lacks, and give the sample of each of the ``windows``.

        A sample is also kept of the ``upcoming`` periods, which later checks will test.
        """
        tested = {k for window in windows for k in window}
        missing, cap = [k for k in self._parts if k not in self._kept], 0
        while True:
            for batch, table in self._read(missing):
                self._draw(batch, table, windows, {*tested, *upcoming}, cap)
            if windows:  # The reference says how wide a row is. The current window may be broken.
                fullest = max(windows[0], key=lambda k: (len(self._kept[k].positions), k))
                cap = self._cap(*self._typed(self._kept[fullest].table), windows)
            short = (k for k in tested if len(self._kept[k].positions) < min(self._sizes[k], cap))
            if not (missing := sorted(short)):
                break
        delete_expired()
        return [self._window(numbers, cap) for numbers in windows]

    def signatures(self, samples: Samples) -> dict[int, Signature]:
        return {k: kept.signature for k, kept in self._kept.items() if kept.signature.rows}

    def profiles(self, samples: Samples, counts: dict[int, int]) -> dict[int, Profile]:
        found: dict[int, Profile] = {}
        for batch, table in self._read(sorted(counts)):
            found |= profile_table(table, samples, {k: counts[k] for k in batch})
        return found

    def _slot(self, k: int) -> Slot | None:
        """None if the source cannot say that the period will stay as it is now."""
        parts, monitor, periods = self._parts[k], self._monitor, self._periods
        if not all(versions := [part.version for part in parts]):
            return None
        place = monitor.source.folder, monitor.source.storage.endpoint_url, periods.timezone
        span = periods.start(k), periods.start(k + 1)
        name = digest((_FORMAT, pl.__version__, self._known.config, place, span, versions))
        secret = max(parts, key=lambda part: part.rows).secret() if parts else b""
        return Slot(name, secret, 3 * DAY + 2 * monitor.windows.current)

    def _read(self, numbers: list[int]) -> Iterator[tuple[list[int], Table]]:
        """Those periods, as many at a time as fit in memory. The last batch is read only once."""
        if self._last and (held := [k for k in numbers if k in self._last[0]]):
            numbers = [k for k in numbers if k not in held]
            yield held, self._last[1]
        shared = len({tuple(part.version for part in self._parts[k]) for k in numbers}) == 1
        # One file that holds many periods may have to be scanned whole for each batch.
        most = _SCANNED_ROWS if shared else _HELD_CELLS // self._width
        for batch in in_batches({k: self._sizes[k] for k in numbers}, most):
            self._last = None
            table = self._reader.rows(self._periods.window(batch), once=True)
            table = blank_unread(for_drift([table], self._monitor.settings)[0][0], self._monitor)
            if sum(self._sizes[k] for k in batch) * self._width <= _HELD_CELLS:
                table = table.held()
            self._last = batch, table
            yield self._last

    def _draw(
        self, batch: list[int], table: Table, windows: list[list[int]], wanted: set[int], cap: int
    ) -> None:
        """Count and sample the periods of ``batch``, and store what was found.

        Each ``wanted`` period keeps at least ``cap`` rows, if it has so many.
        """
        typed = self._typed(table)
        try:
            hashes = row_hashes(*typed)
        except InputError:  # Other periods may yet show how a date such as 01/02/2025 is read.
            hashes = row_hashes(table, self._known_types(table))
        times = table.collect(table.rows.select(time=table.column(self._monitor.time_column)))
        numbers = self._periods.index(times.to_series()).to_numpy()
        order = np.argsort(numbers, kind="stable")
        edges = np.searchsorted(numbers, np.add(batch, [[0], [1]]), sorter=order)
        places = {k: order[first:end] for k, first, end in zip(batch, *edges, strict=True)}
        self._sizes |= {k: len(rows) for k, rows in places.items()}
        quota = math.ceil(_SPARE * max(cap, self._cap(*typed, windows))) if windows else 0
        drawn = {k: lowest(hashes[rows], quota * (k in wanted)) for k, rows in places.items()}
        ranks = {k: np.argsort(rows) for k, rows in drawn.items()}
        drawn = {k: rows[ranks[k]] for k, rows in drawn.items()}
        taken = np.sort(np.concatenate([places[k][drawn[k]] for k in batch]))
        frame = take_rows(table, taken)
        for k, rows in places.items():
            sample = table.having(frame[np.searchsorted(taken, rows[drawn[k]])].lazy())
            signature = Signature(len(rows), int(hashes[rows].sum() >> np.uint64(2)))
            content = Kept(signature, sample, drawn[k], ranks[k]).to_bytes()
            self._kept[k] = Kept.from_bytes(content, self._monitor.source)
            # Rows that came after the parts were listed have no version, and no secret for a key.
            if (slot := self._slots[k]) and (self._parts[k] or not len(rows)):
                slot.save(content)

    def _typed(self, table: Table) -> tuple[Table, Schema]:
        """Rows are hashed as they are tested, so that their sample is the same in any format."""
        opened, settings = for_drift([table], self._monitor.settings)
        with suppress(InputError):  # It is raised again if the reference is like these rows.
            (wide,), schema, settings = with_records(opened, self._known, settings)
            wide = wide.without(unread(settings))
            return wide, infer_types(schema, [wide], settings)
        return table, self._known_types(table)

    def _known_types(self, table: Table) -> Schema:
        """The types that need no guess: those of earlier checks, and that of the time column."""
        times = table.without(set(table.schema) - {self._monitor.time_column})
        return infer_types(self._known, [times], self._monitor.settings)

    def _cap(self, like: Table, schema: Schema, windows: list[list[int]]) -> int:
        """The most rows that one period may give to its window."""
        budget = row_budget(like, schema, self._monitor.settings)
        sizes = [[self._sizes[k] for k in window] for window in windows]
        return budget if max(map(sum, sizes)) <= budget else max(period_cap(sizes, budget), 1)

    def _window(self, numbers: list[int], cap: int) -> Table:
        with ThreadPoolExecutor(2) as pool:
            samples = list(pool.map(lambda k: self._kept[k].lowest(cap), numbers))
        *firsts, seen = accumulate((each.signature.rows for each in samples), initial=0)
        drawn = np.concatenate([a + b.positions for a, b in zip(firsts, samples, strict=True)])
        table = stack([each.table for each in samples]).held()
        return replace(table, sampled=Sampled(seen, drawn)) if len(drawn) < seen else table


def _by_period(
    parts: list[Part], periods: Periods, numbers: list[int]
) -> tuple[dict[int, list[Part]], dict[int, int]]:
    """The parts that may have rows in each period, and about how many rows that makes."""
    span = range(numbers[0], numbers[-1] + 2)
    starts = [microseconds(periods.start(k)) for k in span]
    found, sizes = {k: list[Part]() for k in numbers}, dict.fromkeys(numbers, 0)
    for part in parts:
        first, last = (span.start + bisect_right(starts, t) - 1 for t in (part.first, part.last))
        for k in found.keys() & range(first, last + 1):
            found[k].append(part)
            sizes[k] += math.ceil(part.rows / (last + 1 - first))
    return found, sizes
