"""Columns that are encoded in their own way: vectors, lists, coarse numbers and nulls alone."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.tables import customers, days, quick, split
from tidegauge.config.settings import Settings
from tidegauge.encoding import Encoding, fit_encoding
from tidegauge.report import check


def fit(frame, **how):
    usual = {"watched": frame.columns, "nulls_only": [], "origin": None}
    return fit_encoding(frame, Settings(), **usual | how)


def with_vectors(width, fault, scales=1):
    """45 days of 400 rows, with ``fault`` applied to the last day's vectors."""
    vectors = np.random.default_rng(0).normal(size=(45 * 400, width)) * scales
    fault(vectors[-400:])
    return split(days(45, 400, 0).with_columns(features=vectors), 44)


@pytest.mark.parametrize("width", [pytest.param(14, marks=pytest.mark.slow), 50, 200])
@pytest.mark.parametrize("unlike", [False, True])
def test_a_stuck_element_is_named(width, unlike):
    scales = 10.0 ** (np.arange(width) % 9) if unlike else 1
    result = quick(*with_vectors(width, lambda rows: rows[:, 9].fill(0), scales))
    [finding] = result.findings
    assert finding.sentence == "`features`, element 9 (from 0): value 0 from 0% to 100%"
    assert (finding.columns, result.severity) == (("features",), "major")
    assert "Distribution of element 9" in result.to_html()


def test_a_missing_element_is_told_apart_from_a_missing_vector():
    [element] = quick(*with_vectors(14, lambda rows: rows[:200, 9].fill(np.nan))).findings
    [vector] = quick(*with_vectors(14, lambda rows: rows[:200].fill(np.nan))).findings
    assert element.sentence == "`features`, element 9 (from 0): nulls 0% to 50%"
    assert vector.sentence == "`features`: nulls 0% to 50%"


def test_a_change_in_many_elements_names_the_first_few():
    result = quick(*with_vectors(14, lambda rows: rows[:, 3:].fill(1)))
    assert result.findings[0].sentence == (
        "`features`: its content changed "
        "(element 3 up, element 4 up, element 5 up, element 6 up, and 7 more)"
    )
    [(_, charts)] = check.describe(result._state)["cards"]
    assert charts


def test_a_wide_embedding_costs_no_more_variables_than_its_components():
    vectors = np.random.default_rng(0).normal(size=(6000, 384)).astype(np.float16)
    encoding, _ = fit(pl.DataFrame({"v": vectors.astype(np.float32)}))
    assert all(variable.is_component for variable in encoding.variables)


def test_no_coarse_range_belongs_to_a_single_period():
    rates = np.random.default_rng(0).normal(1.1, 0.01, 45)
    _, [codes] = fit(pl.DataFrame({"rate": rates.repeat(400)}), coarse=["rate"])
    assert sorted(np.bincount(codes)[1:] / 400) == [11, 11, 11, 12]


def test_of_a_key_only_the_nulls_are_encoded():
    frame = customers(100, 0).select("age", key=pl.when(pl.col("member")).then(pl.col("amount")))
    _, (_, codes) = fit(frame, watched=["age"], nulls_only=["key"])
    assert codes.tolist() == frame["key"].is_not_null().to_list()


@pytest.mark.parametrize(
    "lists",
    [
        pl.Series([["a", "b"], ["a", None], [], None, ["c"]] * 9),
        pl.Series([["a", "b"], ["a"], None] * 9, dtype=pl.List(pl.Categorical)),
        pl.Series([[1, 2], [None], [], None, [7]] * 9),
        pl.Series([[1.5, np.inf], [np.nan], [], None] * 9),
        pl.Series([[], None] * 9, dtype=pl.List(pl.String)),
        pl.Series([[f"tag{k}"] for k in range(30)]),
    ],
)
def test_lists_are_encoded_alike_when_fitted_and_when_loaded(lists):
    frame = lists.to_frame("^x$")
    encoding, codes = fit(frame, lists=frame.columns)
    loaded = Encoding.model_validate_json(encoding.model_dump_json())
    np.testing.assert_array_equal(loaded.transform(frame), encoding.features(codes))
    for unseen in ([None], [[]], [["9"]]):
        assert np.isfinite(loaded.transform(pl.DataFrame({"^x$": unseen}))).all()


def test_an_encoding_of_format_1_gives_the_features_that_it_gave():
    """Commit 63af83d wrote both files. They have numbers, times, levels, vectors and images."""
    folder = Path(__file__).parent
    stored = gzip.decompress((folder / "format_1.json.gz").read_bytes())
    rows = pl.read_parquet(folder / "format_1.parquet")
    features = Encoding.model_validate_json(stored).transform(rows)
    np.testing.assert_allclose(features, rows["features"].to_numpy(), atol=1e-6)
