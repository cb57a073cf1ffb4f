"""The compiled and batched KT-Compress against a slow, obvious one."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.detectors.conftest import NO_GPU
from tidegauge.detectors.design import make_design
from tidegauge.detectors.kernel import halving, halving_batched
from tidegauge.detectors.kernel.compress import compress
from tidegauge.detectors.kernel.gaussian import Gaussian

DEVICES = ["cpu", pytest.param("cuda", marks=NO_GPU)]
PATHS = [
    pytest.param(halving, "cpu", id="compiled"),
    pytest.param(halving_batched, "cpu", id="batched"),
    pytest.param(halving_batched, "cuda", id="cuda", marks=NO_GPU),
]


def kernel_matrix(x, bandwidth, scales=1):
    distances = np.square(x[:, None].astype(float) - x).sum(-1)
    return sum(np.exp(-distances / (bandwidth / 2**scale) ** 2) for scale in range(scales))


def error(k, kept):
    """The squared distance between the sums of the kept and the dropped points."""
    signs = np.where(np.isin(np.arange(len(k)), kept), 1, -1)
    return signs @ k @ signs


def slow_halve(k, coins):
    everyone, kept, dropped, variance = set(range(len(k))), [], [], 0.0
    for a in range(0, len(k), 2):
        b = a + 1
        w = k[kept].sum(0) - k[dropped].sum(0)
        gap = k[a, a] + k[b, b] - 2 * k[a, b]
        threshold = max(math.sqrt(variance * gap * 2 * math.log(2 * len(k) / 0.5)), gap)
        variance += gap * max(0, 1 + (gap / threshold - 2) * variance / threshold)
        second = coins[a // 2] < (1 + (w[a] - w[b]) / threshold) / 2
        kept.append(b if second else a)
        dropped.append(a if second else b)
    kept = min(kept, list(range(0, len(k), 2)), key=lambda half: error(k, half))
    for place in range(len(kept)):
        others = sorted(everyone - set(kept))
        swaps = [[*kept[:place], other, *kept[place + 1 :]] for other in others]
        kept = min(kept, *swaps, key=lambda half: error(k, half))
    return sorted(everyone - set(kept) if coins[len(k) // 2] < 0.5 else kept)


def gaussian(x, bandwidth, scales=1):
    return Gaussian(bandwidth=bandwidth, centre=x.new_zeros(x.shape[1]), scales=scales)


@pytest.mark.parametrize(("path", "device"), PATHS)
@pytest.mark.parametrize(("columns", "scales"), [(3, 1), (37, 1), (2, 3)])
def test_halving_agrees_with_the_slow_version(path, device, columns, scales):
    rng, bandwidth = np.random.default_rng(columns), math.sqrt(columns)
    x = rng.normal(size=(400, columns)).astype(np.float32)
    rows = rng.permutation(len(x))
    pairs = np.array([1, 2, 2, 2, 3, 4, 5, 16, 17, 35, 8])
    starts = np.cumsum(2 * pairs + 3) - 2 * pairs
    coins = [rng.random(count + 1, dtype=np.float32) for count in pairs]
    pooled = torch.as_tensor(x, device=device)
    kernel, positions = gaussian(pooled, bandwidth, scales), torch.as_tensor(rows, device=device)
    kept, errors = path.halve_groups(pooled, kernel, positions, starts, pairs, np.hstack(coins))

    halves = np.split(kept.cpu().numpy(), np.cumsum(pairs)[:-1])
    for start, tosses, half, reported in zip(starts, coins, halves, errors.tolist(), strict=True):
        members = rows[start : start + 2 * len(half)]
        k = kernel_matrix(x[members], bandwidth, scales)
        expected = slow_halve(k, tosses)
        assert reported == pytest.approx(error(k, expected), abs=1e-3)
        if len(members) == 4:  # the same split, though either side may count as the kept one
            assert set(half) in (set(members[expected]), set(members) - set(members[expected]))
        else:
            assert list(half) == list(members[expected])


@pytest.mark.parametrize(("path", "device"), PATHS[1:])
def test_batches_of_large_groups_halve_as_well_as_the_compiled_code(path, device, monkeypatch):
    monkeypatch.setattr(halving_batched, "_BATCH_VALUES", 2**21)
    rng = np.random.default_rng(0)
    pairs = rng.integers(300, 400, size=12)
    x = torch.as_tensor(rng.normal(size=(2 * pairs.sum(), 6)), dtype=torch.float32)
    plan = 2 * (np.cumsum(pairs) - pairs), pairs, rng.random(pairs.sum() + 12, dtype=np.float32)
    _, expected = halving.halve_groups(x, gaussian(x, 3), torch.arange(len(x)), *plan)
    x, rows = x.to(device), torch.arange(len(x), device=device)
    kept, errors = path.halve_groups(x, gaussian(x, 3), rows, *plan)
    assert len(kept.unique()) == pairs.sum()
    assert errors.sum().item() == pytest.approx(expected.sum().item(), rel=0.05)


def compressed(x, counts, sizes, oversampling, rng, device="cpu"):
    units = np.repeat(np.arange(len(counts)), counts)
    design = make_design(counts[0], sum(counts[1:]), units=units, bins=64, permutations=19, rng=rng)
    pooled = torch.as_tensor(x, dtype=torch.float32, device=device)
    kernel, sizes = gaussian(pooled, 2.0), sizes(design.counts)
    return design, compress(pooled, design, kernel, sizes, oversampling, rng)


def bins_of(coreset):
    return np.repeat(np.argsort(coreset.slots), np.diff(coreset.offsets))


@pytest.mark.parametrize("device", DEVICES)
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    counts=st.lists(st.integers(1, 700), min_size=2, max_size=5),
    oversampling=st.integers(0, 2),
    ties=st.booleans(),
)
def test_bins_of_any_size_keep_their_whole_weight(device, counts, oversampling, ties):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(sum(counts), 2)).round(0 if ties else 9)

    def sizes(counts):
        return np.ceil(2**oversampling * np.sqrt(counts)).astype(int)

    design, coreset = compressed(x, counts, sizes, oversampling, rng, device)
    rows = coreset.rows.cpu().numpy()
    assert len(set(rows)) == len(rows)
    assert np.array_equal(design.row_bins[np.argsort(design.rows)][rows], bins_of(coreset))
    assert np.array_equal(np.bincount(bins_of(coreset), coreset.weights), design.counts)
    wanted = np.minimum(sizes(design.counts), design.counts)
    assert np.all(np.bincount(bins_of(coreset)) >= wanted)
    assert np.all(np.bincount(bins_of(coreset)) <= wanted + np.log2(design.counts))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("oversampling", [0, 1])
def test_a_coreset_is_unbiased_beats_sampling_and_knows_its_noise(device, oversampling):
    rng, size, trials = np.random.default_rng(0), 301, 150
    x = rng.normal(size=(size + 1, 2))
    k, kept = kernel_matrix(x[:size], 2.0), 18 * 2**oversampling
    gaps, noises = np.full((trials, size), -1.0), []
    for gap in gaps:
        _, coreset = compressed(x, [size, 1], lambda _: kept, oversampling, rng, device)
        first = bins_of(coreset) == 0
        gap[coreset.rows.cpu().numpy()[first]] += coreset.weights[first]
        noises.append(coreset.noise[0])
    actual, mean = np.mean((gaps @ k * gaps).sum(1)), gaps.mean(0)
    assert np.mean(noises) == pytest.approx(actual, rel=0.15)
    assert mean @ k @ mean < 4 * actual / trials
    assert actual < 0.5 / 2**oversampling * size**2 * (1 - k.mean()) * (1 / kept - 1 / size)
