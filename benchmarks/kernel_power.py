"""Time against power for the kernel tests and the baselines that they replace.

python -m benchmarks.kernel_power gaussians|mnist|blobs|higgs|pipeline|small [--data DIR]
"""

import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.datasets import hdgm
from benchmarks.kernel_baselines import block_mmd, incomplete_mmd
from benchmarks.kernel_problems import Problem, blobs, gaussians, higgs, pooled_mnist
from benchmarks.timing import options
from benchmarks.trials import ALPHA, print_table, rate
from tidegauge.config.detectors import DEFAULT_DETECTORS
from tidegauge.detectors import CTT, MMD, MMDD, AggregatedCTT, Detector, LowRankCTT, MMDFuse

Test = Detector | Callable[..., float]

ONE_BANDWIDTH: dict[str, Test] = {
    **{f"CTT, g = {g}": CTT(oversampling=g) for g in range(5)},
    "Complete MMD": MMD(),
    **{f"Low-rank CTT, {r} features": LowRankCTT(features=r) for r in (32, 512)},
    **{f"Random features, {r}": LowRankCTT(features=r, halvings=0) for r in (8, 32, 512)},
    **{f"Block MMD, blocks of {b}": partial(block_mmd, size=b) for b in (64, 512)},
    **{f"Incomplete MMD, {k}n pairs": partial(incomplete_mmd, lags=k) for k in (4, 32)},
}
SEVERAL_BANDWIDTHS: dict[str, Test] = {
    **{f"Aggregated CTT, g = {g}": AggregatedCTT(oversampling=g) for g in range(5)},
    "Aggregated, uncompressed": AggregatedCTT(oversampling=10),
    "CTT, g = 3": CTT(oversampling=3),
}
AS_IN_A_CHECK: dict[str, Test] = {
    **{f"CTT, g = {g}, 256 bins": CTT(oversampling=g, bins=256) for g in range(4)},
    "The same, g = 2, keeping 16,384": CTT(bins=256, least_kept=16_384),
    "The same, keeping 6,144, with landmarks": DEFAULT_DETECTORS["ctt"],
    "Complete MMD": MMD(),
}
UNCOMPRESSED: dict[str, Test] = {
    "MMD": MMD(),
    "Aggregated CTT": AggregatedCTT(),
    "MMD-FUSE": MMDFuse(),
    "MMD-D": MMDD(),
}


def pvalue(
    test: Test, x: np.ndarray, y: np.ndarray, rng: np.random.Generator, device: str
) -> float:
    if not callable(test):
        return test.test(x, y, rng=rng, device=device).pvalue
    bandwidth = float(np.median(np.linalg.norm(x[:1024] - y[:1024], axis=1)))
    samples = (torch.as_tensor(rows, dtype=torch.float32, device=device) for rows in (x, y))
    return test(*samples, bandwidth=bandwidth)


def study(problem: Problem, rows: int, tests: dict[str, Test], args: Namespace) -> list[list[str]]:
    """Each test's power and best time, all on the same samples."""
    found, times = ({name: [] for name in tests} for _ in range(2))
    for seed in range(args.seed, args.seed + args.trials):
        rng = np.random.default_rng(seed)
        x, y = problem(rows, rng)
        for name, test in tests.items():
            start = time.perf_counter()
            found[name].append(pvalue(test, x, y, rng, args.device) <= ALPHA)
            times[name].append(time.perf_counter() - start)
    return [[name, rate(found[name]), f"{1000 * min(times[name]):.1f}"] for name in tests]


def main(args: Namespace) -> None:
    header = ["Test", "Power", "Best ms"]
    if args.table == "small":
        problems: dict[str, Problem] = {
            "Gaussians": partial(gaussians, gap=0.2),
            "Blobs": partial(blobs, ratio=3),
            "HDGM": lambda rows, rng: hdgm(2 * rows, rng, columns=2),
        }
        rows = (
            [name, *row]
            for name, problem in problems.items()
            for row in study(problem, args.rows or 1000, UNCOMPRESSED, args)
        )
        print_table(["Problem", *header], rows)
        return
    size = args.rows or 4**7
    problem, tests = {
        "gaussians": lambda: (partial(gaussians, gap=0.048 * (4**7 / size) ** 0.5), ONE_BANDWIDTH),
        "mnist": lambda: (pooled_mnist(args.data), ONE_BANDWIDTH),
        "blobs": lambda: (blobs, SEVERAL_BANDWIDTHS),
        "higgs": lambda: (higgs(args.data), SEVERAL_BANDWIDTHS),
        "pipeline": lambda: (partial(gaussians, columns=60, gap=0.07), AS_IN_A_CHECK),
    }[args.table]()
    print_table(header, study(problem, size, tests, args))


if __name__ == "__main__":
    parser = options(
        __doc__, ["gaussians", "mnist", "blobs", "higgs", "pipeline", "small"], trials=200
    )
    parser.add_argument("--rows", type=int, help="in each sample: 4^7, or 1,000 for small")
    main(parser.parse_args())
