"""Models that commit 63af83d logged. ``models_script.py`` wrote them."""

from pathlib import Path

import mlflow.pyfunc
import numpy as np
import polars as pl
import pytest

FOLDER = Path(__file__).with_name("models")
SCORES = pl.read_csv(FOLDER / "scores.csv")


@pytest.mark.parametrize("name", SCORES.columns)
def test_a_released_model_gives_the_scores_that_it_gave_then(name):
    model = mlflow.pyfunc.load_model(FOLDER / name)
    rows = pl.read_parquet(FOLDER / "rows.parquet")
    assert SCORES[name].std() > 0.01
    np.testing.assert_allclose(model.predict(rows), SCORES[name], rtol=1e-4, atol=1e-5)
    if "photo" not in model.get_raw_model().encoding.inputs:
        np.testing.assert_array_equal(model.predict(rows.to_pandas()), model.predict(rows))
