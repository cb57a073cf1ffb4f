"""The masked autoencoder, and what the classifier tests gain from it and from the moments."""

import pickle

import numpy as np
import pytest
import torch

from benchmarks.datasets import hdgm, rotated
from tidegauge.detectors import C2STM, SSLC2STM, FineTuning, Pretraining
from tidegauge.detectors.classifier.moments import MomentTest
from tidegauge.detectors.design import make_design
from tidegauge.detectors.pretraining.cells import Cells, sample_design

SHORT = {"stages": 3, "fine_tuning": FineTuning(steps=20)}
RULES = {
    "sum": lambda a, b, c, rng: a + 0.1 * b - c,
    "product": lambda a, b, c, rng: a * b / c,
    "no formula": lambda a, b, c, rng: np.maximum(a, b) - c + 0.05 * rng.normal(size=len(a)),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(rule, rng, *, rows=2000, columns=8, broken=30):
    """The last column follows from the first three, except in the last few rows."""
    pooled = rng.lognormal(sigma=0.4, size=(rows, columns))
    pooled[:, -1] = RULES[rule](*pooled.T[:3], rng)
    pooled[rows - broken :, -1] = np.roll(pooled[rows - broken :, -1], 1)
    return pooled


@pytest.mark.parametrize("rule", RULES)
def test_pretraining_finds_a_few_rows_that_the_same_test_misses_without_it(rule, rng, device):
    windows = [np.split(table(rule, rng, broken=40), 2) for _ in range(4)]
    found, plain = (
        [kind(**SHORT).test(*pair, device=device) for pair in windows] for kind in (SSLC2STM, C2STM)
    )
    assert max(evidence.pvalue for evidence in found) <= 0.01
    assert sum(evidence.pvalue <= 0.01 for evidence in plain) <= 1
    for evidence in found:
        assert next(iter(evidence.hypotheses)).variables[0] in (0, 1, 2, 7)


@pytest.mark.parametrize("units", [None, np.arange(2000) // 100], ids=["rows", "periods"])
def test_the_classifier_ranks_the_rows_that_disagree_first(units, rng, device):
    pooled = 1000 * table("product", rng)
    evidence = SSLC2STM(**SHORT).test(pooled[:1900], pooled[1900:], units=units, device=device)
    assert evidence.pvalue <= 0.05
    assert evidence.details["strongest"] == "residuals"
    final = pickle.loads(pickle.dumps(evidence.classifier))(torch.from_numpy(pooled))
    for scores in evidence.scores, final.detach().numpy():
        assert np.mean(np.argsort(scores)[-20:] >= 1970) >= 0.9


def test_a_formula_is_found_across_hundreds_of_columns(rng, device):
    evidence = SSLC2STM(**SHORT).test(*np.split(table("sum", rng, columns=400), 2), device=device)
    assert evidence.pvalue <= 0.01
    assert next(iter(evidence.hypotheses)).variables[0] in (0, 1, 2, 399)


@pytest.mark.parametrize("columns", [5, 70])
def test_no_feature_is_filled_in_from_its_own_column(columns, rng):
    rows = torch.from_numpy(rng.normal(size=(100, columns))).float()
    owners = np.maximum(np.arange(columns), 2)  # The first three features are one column.
    cells = Cells(
        rows=np.arange(100), numbers=np.empty((100, 0)), number_features=owners[:0], owners=owners
    )
    autoencoder = Pretraining(steps=5).fit(rows, rng=rng, cells=cells)
    slopes = torch.autograd.functional.jacobian(autoencoder, rows[:1])[0, :, 0].abs().numpy()
    masks = (owners - 2) % 32
    np.testing.assert_array_equal(slopes < 1e-7, masks == masks[:, None])


def test_a_saved_formula_holds_no_cells_value(rng):
    pooled = table("sum", rng, rows=201, broken=0)
    pooled[0, 4], pooled[1:, 4] = 91234.5, np.nan
    cells = Cells.of_array(torch.from_numpy(pooled), np.arange(201))
    pooled[1:, 4] = 9
    autoencoder = Pretraining(steps=1).fit(torch.from_numpy(pooled).float(), rng=rng, cells=cells)
    assert autoencoder.is_exact(7)
    assert not autoencoder.is_exact(5)
    for kept in autoencoder.formulas.centre, autoencoder.formulas.scale:
        assert np.abs(kept.numpy()[:8] - pooled).min() > 1e-6


def test_large_windows_are_sampled_evenly_from_every_bin(rng):
    units = np.repeat(np.arange(5), [10, 50_000, 50_000, 3000, 50_000])
    design = make_design(103_010, 50_000, units=units, bins=256, permutations=19, rng=rng)
    assert sorted(sample_design(design, 64).counts) == [10, 3000, 4458, 4458, 4458]


def test_the_third_moments_do_not_depend_on_the_axes(rng):
    pair, design = hdgm(2000, rng), make_design(1000, 1000, bins=256, permutations=99, rng=rng)
    first, second = (
        MomentTest(torch.from_numpy(np.concatenate(each)[design.rows]).float(), design, rng).third
        for each in (pair, rotated(pair, rng))
    )
    assert first.argmax() == 0
    np.testing.assert_allclose(first, second, atol=0.02)


def test_a_rotated_mixture_is_found_and_new_rows_are_scored_for_it(rng, device):
    x, y = rotated(hdgm(8000, rng), rng)
    evidence = SSLC2STM(**SHORT).test(x[:2000], y[:2000], device=device)
    assert evidence.pvalue <= 0.01
    assert evidence.details["strongest"] == "third moments"
    before, after = (evidence.classifier(torch.from_numpy(w[2000:])).detach() for w in (x, y))
    assert after.mean() - before.mean() > 0.1 * before.std()
    assert evidence.scores[2000:].mean() > evidence.scores[:2000].mean()
