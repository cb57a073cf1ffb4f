"""The compiled networks and scan, against torch and against plain matrix products."""

import copy

import numpy as np
import pytest
import torch
from scipy import special

from tidegauge.detectors import FineTuning
from tidegauge.detectors.classifier.network import Trainer
from tidegauge.detectors.classifier.wide import WidePath, feature_sums
from tidegauge.detectors.design import make_design
from tidegauge.detectors.pretraining.autoencoder import Autoencoder
from tidegauge.detectors.pretraining.masked import MaskedAutoencoder
from tidegauge.detectors.scan.columns import count_codes, scan_columns
from tidegauge.detectors.scan.deviance import SubsetDesign, neg_log_p, varying_terms
from tidegauge.detectors.threads import repeatable
from tidegauge.detectors.training import Adam, initialise
from tidegauge.detectors.variables import coarsen, normal_scores

CLOSE = {"rtol": 1e-3, "atol": 1e-3}


@pytest.fixture
def rng():
    with repeatable():
        yield np.random.default_rng(0)


def normal(rng, *shape):
    return torch.from_numpy(rng.normal(size=shape)).float()


@pytest.mark.parametrize(("classes", "batch", "width"), [(2, 128, 48), (7, 21, 9)])
def test_fine_tuning_takes_the_steps_that_autograd_takes(classes, batch, width, rng):
    pooled, labels = normal(rng, 300, 11), rng.integers(classes, size=300)
    settings, start = (
        FineTuning(steps=70, batch_size=batch),
        Autoencoder(pooled, width=width, rng=rng),
    )
    fast = Trainer(settings, start, pooled, classes=classes, stages=2, rng=rng)
    slow = copy.deepcopy(fast)
    slow.adam.minimise_compiled = lambda _, batches: slow.adam.minimise(slow._loss, batches)
    for trainer in fast, slow, fast, slow:
        trainer.train(np.arange(300), labels)
    assert torch.cat(fast.curves).std() > 0.01
    torch.testing.assert_close(fast.curves, slow.curves, **CLOSE)
    torch.testing.assert_close(fast.network.state_dict(), slow.network.state_dict(), **CLOSE)


@pytest.mark.parametrize(("columns", "batch", "width"), [(4, 70, 48), (41, 13, 9)])
def test_pretraining_takes_the_steps_that_autograd_takes(columns, batch, width, rng):
    owners = np.repeat(np.arange(columns), 1 + np.arange(columns) % 3)
    rows, numeric = normal(rng, 150, len(owners)), np.arange(0, len(owners), 2)
    rows[:, 1::2] = (rows[:, 1::2] > 0.5).float()
    numbers = rows[:, numeric].double().where(normal(rng, 150, len(numeric)) < 1, torch.nan)
    fast = MaskedAutoencoder(rows, owners, numeric, width=width, rng=rng)
    initialise(fast.spread, rng)
    fast.spread.bias[:3:2] = torch.tensor([-9.0, 9.0])  # Both are clipped.
    slow, batches = copy.deepcopy(fast), torch.from_numpy(rng.integers(150, size=(6, batch)))
    fast.fit_network(rows, numbers, batches, 0.01)
    adam = Adam(slow.parameters(), rate=0.01)
    losses = adam.minimise(slow.objective(rows, numbers), batches, anneal=True)
    assert fast.losses == pytest.approx(losses.tolist(), rel=1e-4)
    torch.testing.assert_close(fast.state_dict(), slow.state_dict(), **CLOSE)
    with torch.enable_grad():
        expected = fast.residuals(rows, numbers)
    torch.testing.assert_close(fast.residuals(rows, numbers), expected, **CLOSE)


@pytest.mark.parametrize(("columns", "block"), [(1, 64), (7, 4), (37, 64)])
def test_the_wide_path_measures_what_torch_does(columns, block, rng):
    rows, sizes = normal(rng, 600, columns) ** 3, [3, 0, 500, 97]
    wide = WidePath(rows, block)
    wide.weights = normal(rng, *wide.weights.shape)
    factors = wide.expand(rows)
    expected = wide.score(factors), feature_sums(factors, sizes)
    torch.testing.assert_close(wide.measure(rows, sizes), expected, **CLOSE)


@pytest.mark.parametrize("periods", [0, 30])
@pytest.mark.parametrize("scale", ["continuous", "discrete", "nominal"])
def test_a_variable_is_scanned_as_by_a_table_of_its_features(scale, periods, rng):
    units = np.arange(2000) * periods // 2000 if periods else None
    design = make_design(1000, 1000, units=units, bins=64, permutations=99, rng=rng)
    codes = (rng.geometric(0.06, len(design.rows)) - 1).astype(np.uint8)
    codes[-300:] //= 2
    subset, (counts,) = SubsetDesign(design, design.counts), count_codes(codes[None])
    histogram = np.zeros((design.bins, 256), np.float32)
    np.add.at(histogram, (design.row_bins, codes), 1)
    every = np.arange(256)

    def test(table, present=every > 0):
        return subset.deviances(histogram, table.astype(np.float32), present)

    seen, groups = every[1:][counts[1:] > 0], coarsen(counts, scale, 32)
    keys = groups if scale == "continuous" else every
    levels = test(keys[:, None] == np.unique(keys[seen]))
    mix = subset.neg_log_p_of_sum(levels.sum(0), varying_terms(levels))
    tests = [(neg_log_p(levels.max(0)), 0.5 / len(levels)), (mix, 0.6)]
    if scale != "nominal":
        shift, spread = test(normal_scores(counts)[:, None] ** [1, 2])
        thresholds = test(groups[:, None] > np.arange(1, groups[seen].max()))
        tests = [(neg_log_p(shift), 0.4), (neg_log_p(spread), 0.2), (mix, 0.1)]
        tests += [(neg_log_p(thresholds.max(0)), 0.2 / len(thresholds) ** 0.5)]
        tests += [(neg_log_p(levels.max(0)), 0.15 / len(levels))]

    found = scan_columns(codes[None], counts[None], np.array([scale]), subset)
    expected = np.max([scores + np.log(share) for scores, share in tests], axis=0)
    np.testing.assert_allclose(found.values[0], expected, rtol=0.003, atol=0.003)
    nulls = neg_log_p(test(every[:, None] == 0, every >= 0))
    np.testing.assert_allclose(found.nulls, nulls, rtol=0.003, atol=0.003)


def test_the_compiled_logarithm_is_as_close_as_float32_allows():
    values = np.append(0, 10 ** np.linspace(-12, 12, 998))
    expected = (values + special.log1p(np.pi / 2 * values)) / 2
    np.testing.assert_allclose(neg_log_p(values.astype(np.float32)), expected, rtol=1e-6)
