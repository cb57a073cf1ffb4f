"""Savings of time or memory that must leave every number as it was."""

import numpy as np
import polars as pl
import pytest

import tidegauge
from tidegauge import detection
from tidegauge.encoding.levels import distinct, factorise
from tidegauge.history.medians import median, quantiles


def test_features_that_are_looked_up_in_chunks_give_the_same_result(monkeypatch):
    rng = np.random.default_rng(0)
    levels, numbers = rng.choice([*"abcdefghijk"], 8000), rng.normal(size=8000)
    frame = pl.DataFrame({"level": levels, "a": numbers, "b": numbers + rng.normal(size=8000)})
    held = tidegauge.compare(frame[:4000], frame[4000:])
    monkeypatch.setattr(detection, "MOST_HELD_FEATURES", 0)
    looked_up = tidegauge.compare(frame[:4000], frame[4000:])
    assert "_features" not in vars(looked_up._state.prepared)
    assert held.detectors["ctt"].details["coreset_rows"] < 8000
    assert looked_up == held


@pytest.mark.parametrize("count", [0, 1, 50, 30_000])
@pytest.mark.parametrize("dtype", [pl.String, pl.Int64, pl.Float32])
def test_levels_are_those_that_polars_finds(count, dtype):
    drawn = pl.Series(np.random.default_rng(0).integers(count + 1, size=2 * count)).cast(pl.Int64)
    values = drawn.replace(1, None).cast(dtype)
    levels, places = factorise(values)
    assert levels.equals(values.drop_nulls().unique().sort())
    assert places.tolist() == values.rank("dense").fill_null(0).to_list()
    assert distinct(values).equals(values.drop_nulls().unique(maintain_order=True))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("rows", [0, 1, 6, 7])
def test_medians_are_numpys(rows):
    rng = np.random.default_rng(rows)
    values = np.where(rng.random((rows, 5, 8)) < 0.5, np.nan, rng.normal(size=(rows, 5, 8)))
    np.testing.assert_array_equal(median(values), np.nanmedian(values, axis=0))
    for vector in values[:, 0].T:
        np.testing.assert_array_equal(median(vector), np.nanmedian(vector))
        np.testing.assert_allclose(
            quantiles(vector, [0.8, 0.2]), np.nanquantile(vector, [0.8, 0.2])
        )
