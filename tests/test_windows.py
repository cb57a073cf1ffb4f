from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tidegauge.config.monitor import Monitor
from tidegauge.config.timing import Windows
from tidegauge.errors import InputError


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_a_rolling_reference_ends_two_periods_before_the_current_window():
    bounds = Windows().bounds(datetime(2024, 3, 1))
    assert bounds.current.spans == ((utc(2024, 2, 29), utc(2024, 3, 1)),)
    assert bounds.reference.spans == ((utc(2024, 1, 16), utc(2024, 2, 27)),)


def test_fixed_dates_stay_put():
    windows = Windows.parse({"reference": {"from": "2024-01-01", "to": "2024-02-01"}})
    assert windows.bounds(datetime(2025, 1, 1)).reference.spans == (
        (utc(2024, 1, 1), utc(2024, 2, 1)),
    )


@pytest.mark.parametrize(("month", "day", "hours"), [(3, 10, 23), (11, 3, 25)])
def test_a_clock_change_makes_one_short_or_long_period(month, day, hours):
    bounds = Windows.parse({"timezone": "America/New_York"}).bounds(datetime(2024, month, day + 1))
    times = pl.datetime_range(
        bounds.reference.start, bounds.current.end, "1h", closed="left", eager=True
    )
    *others, last = bounds.periods.index(times).unique_counts()
    assert (set(others), last) == ({24}, hours)
    assert pl.select(bounds.current.holds(pl.lit(times)).sum()).item() == hours


def test_a_season_compares_like_with_like():
    bounds = Windows.parse({"reference": "20w", "season": "1w"}).bounds(datetime(2024, 6, 4))
    assert len(bounds.reference.spans) == 20
    assert {(start.weekday(), end - start) for start, end in bounds.reference.spans} == {
        (0, timedelta(1))
    }


@pytest.mark.parametrize(
    ("windows", "periods"),
    [
        ({"season": "1w"}, 6),
        ({"reference": "18d"}, 18),
        ({"reference": {"from": "2024-01-01", "to": "2024-01-11"}}, 10),
        ({"current": "1h", "reference": "18d", "season": "1d"}, 18),
    ],
)
def test_a_reference_that_could_never_show_drift_is_refused(windows, periods):
    given = {"name": "m", "source": {"path": "x"}, "time_column": "at", "windows": windows}
    with pytest.raises(InputError, match=f"{periods} reference and 1 current periods"):
        Monitor.parse(given)
    for remedy in ({"unit": "row"}, {"alpha": 1 / (periods + 1)}):
        Monitor.parse(given | remedy)


def test_the_latest_window_waits_for_late_rows():
    windows = Windows.parse({"delay": "8h"})
    assert windows.latest(utc(2024, 5, 2, 6)) == utc(2024, 5, 1)
    assert windows.latest(utc(2024, 5, 2, 9)) == utc(2024, 5, 2)


def test_a_window_shorter_than_a_day_is_its_own_period():
    assert Windows.parse({"current": "1h", "reference": "2d"}).period == timedelta(hours=1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"reference": 28}, "not a duration"),
        ({"reference": "3M"}, "not a duration"),
        ({"current": "0d"}, "longer than zero.*$"),
        ({"current": "36h"}, "whole number of periods"),
        ({"timezone": "europe/paris"}, "did you mean 'Europe/Paris'"),
        ({"reference": {"from": "2024-02-01", "to": "2024-01-01"}}, "swap"),
    ],
)
def test_mistakes_name_the_remedy(given, message):
    with pytest.raises(InputError, match=message):
        Windows.parse(given)
