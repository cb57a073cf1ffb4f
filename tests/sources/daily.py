"""A monitor's daily readings, held against those that read every row."""

from dataclasses import fields

import numpy as np

from tests.sources.tables import START, assert_same_rows, monitor
from tidegauge.reading import Past, pull
from tidegauge.reading.opening import Reader
from tidegauge.windows import DAY


class Daily:
    """The checks of one monitor, each of which starts from what the last one learned."""

    def __init__(self, source, monkeypatch, **settings):
        self.config = monitor(source, **{"max_rows": 1000} | settings)
        self.schema, self.past, self.patch = None, Past(), monkeypatch

    def check(self, days, *, whole=False):
        """The samples of the check after that many days. ``days_read`` are those it opened."""
        self.days_read, rows = set(), Reader.rows

        def spy(reader, window, **options):
            for start, end in window.spans if window else ():
                self.days_read.update(range((start - START).days, (end - START).days))
            return rows(reader, window, **options)

        with self.patch.context() as patch:
            patch.setattr(Reader, "rows", spy)
            if whole:
                patch.setattr(Reader, "parts", lambda *_: None)
            bounds = self.config.bounds(START + days * DAY)
            past = Past() if whole else self.past
            samples = pull(self.config, bounds, seed=days, schema=self.schema, past=past)
        if not whole:
            self.schema = samples.schema
            self.past.profiles.update(self.past.news_in(samples.timeline))
        return samples

    def assert_reads(self, days, expected):
        """The check reads those days alone, and agrees with one that reads them all."""
        found, read = self.check(days), self.days_read
        assert_alike(found, self.check(days, whole=True))
        assert read == set(expected)
        return found


def assert_same_profile(left, right):
    for field in fields(left):
        if field.name != "checksum":
            np.testing.assert_array_equal(getattr(left, field.name), getattr(right, field.name))


def assert_alike(found, whole):
    for side in ("reference", "current"):
        assert_same_rows(getattr(found, side).frame, getattr(whole, side).frame)
        assert getattr(found, side).seen == getattr(whole, side).seen
    assert found.schema == whole.schema
    for k, profile in whole.timeline.profiles.items():
        assert (profile is None) == (found.timeline.profiles[k] is None)
        if profile:
            assert_same_profile(found.timeline.profiles[k], profile)
