"""Windows past the row budget."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2_contingency, kstest

from tests.sources.tables import START, assert_same_rows, events
from tidegauge import compare
from tidegauge.config.settings import Settings
from tidegauge.reading import read_tables, sampling


def _samples(reference, current, seed=0, **settings):
    samples = read_tables(reference, current, Settings(max_rows=1000, **settings), seed=seed)
    return samples.reference, samples.current


def _days(sizes, first=0):
    days = np.repeat(np.arange(len(sizes)) + first, sizes).tolist()
    return pl.DataFrame(
        {"at": [START + timedelta(days=day) for day in days], "x": range(len(days))}
    )


def test_the_sample_spans_the_window_and_follows_the_seed():
    table = pl.DataFrame({"x": np.arange(20_000)})
    large, small = _samples(table, table.head(700))
    assert (large.seen, len(large.frame), len(small.frame), small.positions) == (
        20_000,
        1000,
        700,
        None,
    )
    assert large.frame["x"].to_list() == large.positions.tolist()
    assert kstest(large.positions / 20_000, "uniform").pvalue > 0.01
    assert not large.frame.equals(_samples(table, table, seed=1)[0].frame)


def test_the_sample_is_the_same_in_any_order_and_width():
    table = events(a_day=100).drop("at").cast({"amount": pl.Float32})
    other = table.reverse().select(reversed(table.columns))
    other = other.with_columns(
        pl.col("amount").cast(pl.String).cast(pl.Float64),
        pl.col("units").cast(pl.Float64),
        pl.col("city").cast(pl.Categorical),
    )
    ours, theirs = (_samples(rows, rows)[0].frame for rows in (table, other))
    assert_same_rows(ours, theirs.cast(dict(table.schema)))


def test_equal_rows_are_drawn_one_by_one():
    rng, pvalues = np.random.default_rng(0), []
    for seed in range(100):
        samples = _samples(*rng.integers(4, size=(2, 20_000)), seed=seed)
        pvalues.append(chi2_contingency([np.bincount(s.frame["column_0"]) for s in samples]).pvalue)
    assert kstest(pvalues, "uniform").pvalue > 0.01


@pytest.mark.parametrize("named", [{"time_column": "at"}, {}])
def test_periods_share_one_cap_whichever_window_they_are_in(named):
    for sizes in ([5, 400] + [100] * 19 + [60], [60, 400] + [100] * 19 + [5]):
        samples = _samples(_days(sizes[:-1]), _days(sizes[-1:], first=30), **named)
        kept = pl.concat(sample.frame for sample in samples)["at"].unique_counts()
        assert kept.to_list() == [min(size, 1000 // 21) for size in sizes]


def test_days_that_both_tables_hold_keep_their_weights():
    reference, current = _samples(_days([9000, 1000]), _days([450, 50]))
    assert reference.frame["at"].unique_counts()[0] == pytest.approx(900, abs=30)
    assert len(current.frame) == 500


def test_entities_share_one_rate():
    table = pl.DataFrame({"user": np.arange(10_000) // 10, "x": np.arange(10_000)})
    assert [len(s.frame) for s in _samples(table, table.head(800), unit="user")] == [1000, 80]


def test_wide_rows_get_a_smaller_budget_unless_one_is_set(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_CELLS", 120_000)
    table = pl.DataFrame({"vector": np.zeros((15_000, 9)), "x": np.arange(15_000)})
    for settings, rows in ((Settings(), 12_000), (Settings(max_rows=10**6), 15_000)):
        assert len(read_tables(table, table, settings, seed=0).reference.frame) == rows


def test_the_result_tells_rows_seen_and_used():
    reference, current = np.random.default_rng(0).normal(size=(2, 5000, 2))
    result = compare(reference, current, max_rows=1000, detectors=["scan"])
    assert result.current.rows_seen == 5000
    assert 950 < result.current.rows_used <= 1000
