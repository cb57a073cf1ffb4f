"""The estimate on generated windows, whose true metrics are known."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

from tidegauge.performance.estimation import estimate
from tidegauge.performance.metrics import realized
from tidegauge.performance.outcomes import Outcomes

MAIN = {0: "mae", 2: "accuracy", 4: "accuracy"}


def world(classes, ages, *, shift=0.0, broken=(), seed=0):
    """A model that is overconfident, and worse where ``x`` is high, which its scores do not show.

    ``shift`` moves the current ``x``. At the ``broken`` ages the labels change and nothing else.
    """
    rng, count = np.random.default_rng(seed), len(ages)
    x, other = rng.normal(size=(2, count))
    x += shift * (ages == 0)
    skill = 2 * expit(-2 * x) * np.where(np.isin(ages, broken), 0.1, 1)
    features = pl.DataFrame({"x": x, "other": other, "kind": rng.choice(list("abc"), count)})
    if not classes:
        actual = other + rng.normal(size=count) / (0.3 + skill)
        return Outcomes(classes=0, predicted=other, actual=actual), features
    logits = 2 * rng.normal(size=(count, classes))
    actual = (skill[:, None] * logits + rng.gumbel(size=logits.shape)).argmax(axis=1) * 1.0
    predicted, scores = logits.argmax(axis=1) * 1.0, softmax(2 * logits, axis=1)
    return Outcomes(classes=classes, predicted=predicted, actual=actual, scores=scores), features


def run(outcomes, features, ages):
    hidden = replace(outcomes, actual=np.where(ages == 0, np.nan, outcomes.actual))
    return estimate(hidden, features, ages, current_rows=int(np.sum(ages == 0)), seed=0)


def history(rows, lag=1, windows=16):
    return np.repeat([*np.arange(windows, 0, -1) + lag - 1.0, 0], rows)


@pytest.mark.parametrize("classes", MAIN)
def test_a_harmful_shift_is_seen_without_new_labels(classes):
    ages, name = np.repeat([np.nan, 0], 6000), MAIN[classes]
    outcomes, features = world(classes, ages, shift=1)
    found = run(outcomes, features, ages)
    before, now = (realized(outcomes[rows])[name] for rows in (ages != 0, ages == 0))
    assert found.metrics[name] == pytest.approx(now, abs=abs(now - before) / 4)
    assert found.of_rows(ages != 0)[name] == pytest.approx(before, rel=0.02)
    assert found.of_rows(ages == 0) == pytest.approx(found.metrics)


@pytest.mark.parametrize(("classes", "lag"), [(0, 1), (2, 1), (2, 8), (4, 1)])
def test_a_sudden_concept_drift_is_taken_up_at_once_and_so_is_its_end(classes, lag):
    ages, name = history(800, lag), MAIN[classes]
    for broken in ([lag], [lag, lag + 1, lag + 2], [lag + 1, lag + 2]):
        outcomes, features = world(classes, ages, broken=broken)
        whole, harmed = (
            realized(outcomes[rows])[name] for rows in (ages > lag + 2, np.isin(ages, broken))
        )
        share = (run(outcomes, features, ages).metrics[name] - whole) / (harmed - whole)
        assert share == pytest.approx(float(lag in broken), abs=0.2)


def test_steady_data_get_the_interval_that_sampling_needs():
    ages = history(500)
    outcomes, features = world(2, ages)
    found, truth = run(outcomes, features, ages), realized(outcomes)["accuracy"]
    deviation = np.sqrt(truth * (1 - truth) / 500)
    assert found.metrics["accuracy"] == pytest.approx(truth, abs=deviation)
    assert np.ptp(found.intervals["accuracy"]) == pytest.approx(3.29 * deviation, rel=0.25)
    assert set(range(1, 8)) <= set(found.past)


def test_the_interval_widens_where_no_labelled_row_lies():
    ages = np.repeat([np.nan, 0], 3000)
    outcomes, features = world(2, ages)
    moved = features.with_columns(pl.col("other") + 20 * (ages == 0))
    near, far = (run(outcomes, each, ages) for each in (features, moved))
    assert near.uncovered < 0.05 < 0.9 < far.uncovered
    assert np.ptp(far.intervals["accuracy"]) > 2 * np.ptp(near.intervals["accuracy"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classes", MAIN)
@pytest.mark.parametrize("case", ["no scores", "one label", "perfect", "no features", "wide"])
def test_awkward_input_gets_a_finite_estimate(classes, case):
    ages = np.repeat([np.nan, 310, 301, 300, 0], [10, 1, 8, 5, 20])
    outcomes, features = world(classes, ages)
    odd = np.resize([np.inf, np.nan, 1e308, -1e308, 0], len(ages))
    features = features.with_columns(odd=odd, empty=None, flag=pl.col("x") > 0)
    outcomes = {
        "no scores": replace(outcomes, scores=None),
        "one label": replace(outcomes, actual=np.zeros(len(ages))),
        "perfect": replace(outcomes, actual=outcomes.predicted),
    }.get(case, outcomes)
    wide = features.with_columns((pl.col("x") + k).sin().alias(f"x{k}") for k in range(40))
    found = run(outcomes, {"no features": pl.DataFrame(), "wide": wide}.get(case, features), ages)
    assert MAIN[classes] in found.metrics
    for name, (low, high) in found.intervals.items():
        assert 0 <= low <= found.metrics[name] <= high < np.inf
