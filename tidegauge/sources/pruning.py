"""Leave unopened the files of a folder that cannot hold a row of the window.

A folder's date is no proof: it may be the day of loading, or of a customer's first order. It
counts only if its key is the time column or one of the source's ``time_partitions``. Any other
file is opened once, and the times of its rows are remembered for as long as it stays unchanged.
"""

import logging
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial

from tidegauge.config.base import nearest
from tidegauge.config.source import Source
from tidegauge.errors import InputError
from tidegauge.sources.failures import explained
from tidegauge.sources.file_index import FileIndex, Seen
from tidegauge.sources.parts import MICROSECONDS_A_DAY, Near, Part, microseconds
from tidegauge.sources.storage import File
from tidegauge.sources.table import Table, fold
from tidegauge.windows import DAY

logger = logging.getLogger(__name__)

THREADS = 8
_FOLDER_DATE = re.compile(r"(\d{4})(?:-?(\d\d?)(?:-?(\d\d?)(?:[-T ]\d.*|\d\d)?)?)?")
_ALWAYS, _EPOCH = (date.min, date.max), date(1970, 1, 1)

Days = tuple[date, date]
"""A first and a last day, on whichever clock the writer used."""
Read = Callable[[int], Table]
"""Opens a file, given its place in the list."""


class Pruner:
    """Finds the files that matter to a window."""

    def __init__(self, files: list[File], source: Source, near: Near) -> None:
        self._files, self._source = files, source
        self._names, self._index = [str(file.inside) for file in files], FileIndex(source, near)
        known = map(self._index.get, self._names, (file.version for file in files))
        self._seen = {i: seen for i, seen in enumerate(known) if seen}
        self._named = _days_of_folders(files, source, near.time_column)

    def holding(self, near: Near, read: Read) -> list[int]:
        """The places of the files that may have rows in the window."""
        self._learn([0, *self._candidates(near)], near, read)
        named = (i for i in self._seen if self._named[i] != _ALWAYS)
        if strays := [i for i in named if not _within(self._seen[i], self._named[i])]:
            logger.warning(
                "%s: %s has rows of other days than its folder's, so no folder is skipped by name",
                self._source.describe(),
                self._names[strays[0]],
            )
            self._named = [_ALWAYS] * len(self._files)
            self._learn(self._candidates(near), near, read)
        return self._candidates(near)

    def layouts(self) -> set[int]:
        """The place of the first file with each set of columns."""
        return set({self._seen[i].columns: i for i in sorted(self._seen, reverse=True)}.values())

    def parts(self, near: Near, read: Read) -> list[Part] | None:
        """Each day of each of the window's files, or None if some file's times are in doubt."""
        parts = []
        for i in self.holding(near, read):
            file, seen = self._files[i], self._seen[i]
            if seen.days is None:
                return None
            version = file.version and f"{self._names[i]} {file.version}"
            parts += [
                Part(*day, seen.width, version, partial(self._secret, file)) for day in seen.days
            ]
        return parts

    def _secret(self, file: File) -> bytes:
        with explained(self._source.describe(), self._source):
            return file.tail_digest

    def _learn(self, places: Iterable[int], near: Near, read: Read) -> None:
        def see(i: int) -> Seen:
            return Seen.of(read(i), self._files[i].version, near)

        if new := sorted(set(places) - self._seen.keys()):
            with ThreadPoolExecutor(THREADS) as pool:
                self._seen |= zip(new, pool.map(see, new), strict=True)
            self._index.save({self._names[i]: seen for i, seen in self._seen.items()})

    def _candidates(self, near: Near) -> list[int]:
        start, end = microseconds(near.window.start), microseconds(near.window.end)
        earliest, latest = (moment.date() for moment in near.window.widened())

        def may_hold(i: int) -> bool:
            if i in self._seen and (days := self._seen[i].days) is not None:
                return any(first < end and start <= last for first, last, _ in days)
            return self._named[i][0] <= latest and earliest <= self._named[i][1]

        return list(filter(may_hold, range(len(self._files))))


def _days_of_folders(files: list[File], source: Source, time: str) -> list[Days]:
    keys = list(dict.fromkeys(key for file in files for key in file.partitions))
    for key in set(source.time_partitions).difference(keys):
        raise InputError(
            f"time_partitions: {source.describe()} has no {key}= folders, {nearest(key, keys)}"
        )
    own = [key for key in keys if fold(key) == fold(time) and not source.date_format]
    if not (chosen := source.time_partitions or own):
        return [_ALWAYS] * len(files)
    texts = ("-".join(file.partitions.get(key) or "?" for key in chosen) for file in files)
    return [_days_named(text, whole=not source.time_partitions) for text in texts]


def _days_named(text: str, *, whole: bool) -> Days:
    """The days of a year, a month, a date or an hour. With ``whole``, only a plain date counts.

    >>> [str(day) for day in _days_named("2024-2", whole=False)]
    ['2024-02-01', '2024-02-29']
    """
    match = _FOLDER_DATE.fullmatch(text)
    if not match or (whole and not re.fullmatch(r"\d{8}|\d{4}-\d\d-\d\d([T ].*)?", text)):
        return _ALWAYS
    year, month, day = match.groups()
    with suppress(ValueError, OverflowError):
        first = date(int(year), int(month or 1), int(day or 1))
        after = first + DAY if day else (first + (31 if month else 366) * DAY).replace(day=1)
        return first, after - DAY
    return _ALWAYS


def _within(seen: Seen, folder: Days) -> bool:
    """A folder's clock may be up to a day from that of its rows."""
    first, last = ((day - _EPOCH).days for day in folder)
    return all(first - 1 <= day[0] // MICROSECONDS_A_DAY <= last + 1 for day in seen.days or ())
