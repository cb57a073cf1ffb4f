"""The kernel tests' statistics against slow, obvious versions, and what each is for."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from tidegauge.detectors import CTT, MMD, MMDD, AggregatedCTT, LowRankCTT, MMDFuse
from tidegauge.detectors.design import make_design
from tidegauge.detectors.kernel.gaussian import Gaussian
from tidegauge.detectors.kernel.gram import Coreset, blocked_gram, gaussian_gram
from tidegauge.errors import InputError


def squared_distances(x):
    return torch.cdist(*[torch.as_tensor(x, dtype=torch.float64)] * 2).square().numpy()


def scaled_mmd(k, current):
    """nm / (n + m) times the squared MMD between the rows marked current and the rest."""
    x, y = np.flatnonzero(~current), np.flatnonzero(current)
    mmd = k[np.ix_(x, x)].mean() + k[np.ix_(y, y)].mean() - 2 * k[np.ix_(x, y)].mean()
    return mmd * len(x) * len(y) / len(k)


def by_periods(counts, current, rng):
    units = np.repeat(np.arange(len(counts)), counts)
    sizes = sum(counts[:-current]), sum(counts[-current:])
    return make_design(*sizes, units=units, bins=32, permutations=19, rng=rng)


@pytest.mark.parametrize("path", ["chosen", "blocked"])
@pytest.mark.parametrize(("columns", "scales"), [(1, 1), (7, 4), (300, 1)])
def test_kernel_sums_agree_with_the_whole_matrix(device, path, columns, scales):
    rng, bandwidth = np.random.default_rng(0), np.sqrt(2 * columns)
    x = rng.normal(size=(1300, columns)).astype(np.float32)
    bins = np.repeat([0, 1, 2, 4, 5, 6], [1, 7, 700, 33, 2, 557])
    weights = 2.0 ** rng.integers(4, size=len(x))
    pooled = torch.as_tensor(x, device=device)
    rows = torch.arange(len(x), device=device)
    coreset = Coreset(rows, bins, weights, np.zeros(8), rng)
    kernel = Gaussian(bandwidth=bandwidth, centre=pooled[0] / 2, scales=scales)
    if path == "chosen":
        gram = gaussian_gram(pooled, coreset, kernel)
    else:
        gram = blocked_gram(kernel.transform(pooled[coreset.rows]), coreset, kernel.matrices)
    members, distances = (np.arange(8)[:, None] == bins) * weights, squared_distances(x)
    for scale in range(scales):
        expected = members @ np.exp(-distances / (bandwidth / 2**scale) ** 2) @ members.T
        np.testing.assert_allclose(gram[scale].cpu(), expected, rtol=3e-6 * 4**scale, atol=1e-4)


@pytest.mark.parametrize("kind", [MMD, CTT])
def test_small_windows_get_the_textbook_statistic_of_every_permutation(device, kind):
    rng = np.random.default_rng(0)
    design = by_periods([90, 1, 200, 37, 150, 64, 8], 3, rng)
    x = rng.normal(size=(len(design.rows), 4)).astype(np.float32)
    evidence = kind(bandwidth=2.5).evaluate(torch.as_tensor(x, device=device), design, rng=rng)
    k = np.exp(-squared_distances(x[design.rows]) / 2.5**2)
    expected = [scaled_mmd(k, taken[design.row_bins]) for taken in design.permutations]
    np.testing.assert_allclose(evidence.statistics, expected, rtol=1e-4)


def test_fuse_is_the_soft_maximum_of_its_kernels(device):
    """Rows of 0 and 1 are all at one distance, so the bandwidths are known."""
    rng = np.random.default_rng(0)
    design = make_design(100, 100, bins=20, permutations=19, rng=rng)
    x = (rng.random((200, 1)) < np.repeat([0.3, 0.6], 100)[:, None]).astype(np.float32)
    evidence = MMDFuse().evaluate(torch.as_tensor(x, device=device), design, rng=rng)
    apart, widths = squared_distances(x[design.rows]), np.linspace(0.5, 2, 10)
    kernels = [np.exp(-apart / scale) for scale in np.append(2 * widths**2, widths)]
    scores = [
        [scaled_mmd(k, taken[design.row_bins]) - 1 + k.mean() for taken in design.permutations]
        / np.sqrt(np.mean(k[~np.eye(200, dtype=bool)] ** 2))
        for k in kernels
    ]
    np.testing.assert_allclose(evidence.statistics, np.log(np.exp(scores).mean(0)), atol=1e-4)


@pytest.mark.parametrize("kind", [CTT, LowRankCTT])
def test_compression_leaves_the_statistic_unbiased_for_unequal_periods(device, kind):
    """Left on the diagonal, the noise would make every permutation's statistic too large."""
    rng = np.random.default_rng(0)
    design = by_periods([4000, 3, 600, 1500, 1, 50], 1, rng)
    pooled = torch.as_tensor(rng.normal(size=(6154, 10)), dtype=torch.float32, device=device)
    exact = MMD(bandwidth=4.0).evaluate(pooled, design, rng=rng).statistics
    detector = kind(bandwidth=4.0, oversampling=1, bins=6)
    draws = np.array([detector.evaluate(pooled, design, rng=rng).statistics for _ in range(40)])
    assert draws.std(0).max() > 0.01
    assert np.all(np.abs(draws.mean(0) - exact) < 4 * draws.std(0) / np.sqrt(len(draws)))


def test_landmarks_bring_ctt_closer_to_the_complete_test_from_half_the_rows(device):
    rng = np.random.default_rng(0)
    pooled = torch.from_numpy(rng.normal(size=(5000, 12))).float().to(device)
    design = by_periods([900, 300, 500, 1500, 800, 1000], 2, rng)
    exact = MMD(bandwidth=5.0).evaluate(pooled, design, rng=rng).statistics
    plain, corrected = (
        [CTT(bandwidth=5.0, landmarks=count).evaluate(pooled, design, rng=rng) for _ in range(10)]
        for count in (0, 128)
    )
    assert corrected[0].details["coreset_rows"] < 0.51 * plain[0].details["coreset_rows"]
    before, after = (np.array([e.statistics for e in each]) - exact for each in (plain, corrected))
    assert np.mean(after**2) < np.mean(before**2)
    assert np.all(np.abs(after.mean(0)) < 5 * after.std(0) / np.sqrt(10))


def test_ctt_compresses_as_the_paper_says(device):
    x, y = np.random.default_rng(0).normal(size=(2, 4**7, 10))
    details = CTT(oversampling=1).test(x, y, device=device).details
    assert details["coreset_rows"] == 32 * 2 * 32
    assert details["bandwidth"] == pytest.approx(4.32, rel=0.05)
    assert CTT(least_kept=6400).test(x, y, device=device).details["coreset_rows"] == 6400


@pytest.mark.parametrize("kind", [CTT, LowRankCTT])
def test_compression_keeps_the_power_that_sampling_would_lose(device, kind):
    """A random 4,096 of these rows show this shift in about one trial of five."""
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(10, 2, 4**7, 4)) + np.array([0, 0.03])[:, None, None]
    assert sum(kind().test(x, y, device=device).pvalue <= 0.05 for x, y in samples) >= 8


@pytest.mark.parametrize("detector", [AggregatedCTT(), MMDFuse()], ids=["aggregated", "fuse"])
def test_several_bandwidths_find_fine_structure_that_the_median_misses(device, detector):
    x, y = np.random.default_rng(1).normal(size=(2, 1000, 1))
    y = np.round(1.5 * y) / 1.5
    assert CTT().test(x, y, device=device).pvalue > 0.05
    assert detector.test(x, y, device=device).pvalue <= 0.01


def test_aggregated_ctt_can_single_out_one_day_among_29(device):
    """At the narrowest bandwidths some other day ranks first, by chance."""
    x = np.random.default_rng(0).normal(size=(29 * 200, 5))
    days = np.arange(len(x)) // 200
    evidence = AggregatedCTT().test(x[:-200], x[-200:] + 0.3, units=days, device=device)
    assert evidence.pvalue == 1 / 29


def test_the_deep_kernel_learns_which_columns_matter(device):
    x, y = np.random.default_rng(0).normal(size=(2, 1000, 12))
    y[:, 1] = y[:, 0] * np.random.default_rng(1).choice([-1, 1], len(y))
    assert MMDD(steps=1).test(x, y, device=device).pvalue > 0.01
    assert MMDD().test(x, y, device=device).pvalue <= 0.01


@pytest.mark.parametrize("kind", [CTT, MMD, LowRankCTT])
def test_rounding_cannot_decide_a_test_of_nearly_constant_data(kind):
    """With one odd row every permutation ties, up to rounding that depends on position."""
    x, y = np.zeros((2, 320, 3))
    x[5] = [0.3, 0.7, 1.1]
    alarms = sum(kind(bins=32).test(x, y, rng=seed).pvalue <= 0.1 for seed in range(60))
    assert alarms <= 13


@pytest.mark.parametrize(
    ("kind", "setting"),
    [
        (CTT, {"oversampling": -1}),
        (CTT, {"oversampling": 1.5}),
        (CTT, {"bandwidth": 0}),
        (CTT, {"bandwidth": float("nan")}),
        (MMD, {"bandwidth": "median"}),
        (MMDFuse, {"bins": 2}),
        (LowRankCTT, {"features": 0}),
        (AggregatedCTT, {"bandwidths": 40}),
        (MMDD, {"learning_rate": -1}),
    ],
)
def test_a_bad_setting_is_named(kind, setting):
    with pytest.raises(InputError, match=f"{next(iter(setting))} is .*; use"):
        kind(**setting)


def test_a_quadratic_test_refuses_hours_of_work():
    with pytest.raises(InputError, match=r"at most 400,000.*use ctt"):
        MMDFuse().test(np.zeros(300_000), np.zeros(300_000))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.slow
def test_complete_mmd_holds_no_square_matrix():
    """40,000 pooled rows, whose kernel matrix would take 6.4 GB."""
    script = (
        "import numpy as np\n"
        "from tidegauge.detectors import MMD\n"
        "x, y = np.random.default_rng(0).normal(size=(2, 20_000, 2))\n"
        "MMD().test(x[:99], y[:99], device='cpu')\n"
        "peak = lambda: int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])\n"
        "before = peak(); MMD().test(x, y, device='cpu'); print(peak() - before)\n"
    )
    grown = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert int(grown) < 100_000
