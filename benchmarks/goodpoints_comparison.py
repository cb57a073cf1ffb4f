"""CTT against its authors' package: speed, coreset quality and power.

python -m benchmarks.goodpoints_comparison speed|variants|coresets|power
"""

import contextlib
import io
import itertools
import math
import statistics
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from goodpoints import compress as their_compress
from goodpoints import ctt as theirs

from benchmarks.kernel_problems import blobs, gaussians
from benchmarks.timing import milliseconds, one_thread, options, seconds
from benchmarks.trials import ALPHA, print_table, rate
from tidegauge.detectors import CTT, AggregatedCTT, Detector, LowRankCTT
from tidegauge.detectors.design import make_design
from tidegauge.detectors.kernel.compress import compress
from tidegauge.detectors.kernel.gaussian import Gaussian

TIMES = ["goodpoints, ms", "Ours, ms", "Ratio", "One thread, ms", "Ratio"]
Rows = Iterator[list[object]]


def race(
    their_test: Callable, detector: Detector, x: np.ndarray, y: np.ndarray, args: Namespace
) -> tuple[list[object], float, float]:
    """The cells under ``TIMES``, and both ratios.

    goodpoints has one thread and is charged only its CPU time, the best of as many runs as fit
    in two seconds. We are charged wall time, input checks and 999 permutations included.
    """
    with contextlib.redirect_stdout(io.StringIO()):
        slow = seconds(partial(their_test, x, y), 1, cpu=True)
        slow += seconds(partial(their_test, x, y), min(int(2 / slow[0]), args.trials), cpu=True)
    ours = partial(detector.test, x, y, device=args.device)
    repeats = args.trials * (5 if slow[0] < 2 else 1)
    fast = seconds(ours, repeats)
    with one_thread():
        single = seconds(ours, max(repeats // 2, 1))
    ratios = min(slow) / fast[0], min(slow) / single[0]
    cells = [milliseconds(slow), milliseconds(fast), f"{ratios[0]:.1f}", milliseconds(single)]
    return [*cells, f"{ratios[1]:.1f}"], *ratios


def speed(args: Namespace) -> None:
    def rows() -> Rows:
        rng, ratios = np.random.default_rng(args.seed), {g: [] for g in args.oversampling}
        for power, columns in itertools.product(args.powers, args.columns):
            x, y = gaussians(4**power, rng, columns=columns)
            bandwidth = math.sqrt(2 * columns)
            for g in args.oversampling:
                detector = CTT(oversampling=g, bandwidth=bandwidth)
                cells, *pair = race(partial(theirs.ctt, g=g, lam=bandwidth), detector, x, y, args)
                ratios[g].append(pair)
                yield [f"4^{power}", columns, g, *cells]
        for g, pairs in ratios.items():
            both, single = (f"{statistics.geometric_mean(r):.1f}" for r in zip(*pairs, strict=True))
            yield ["Geometric mean", "", g, "", "", both, "", single]

    print_table(["Rows", "Columns", "g", *TIMES], rows())


def variants(args: Namespace) -> None:
    def rows() -> Rows:
        for power, columns in itertools.product(args.powers, args.columns):
            x, y = gaussians(4**power, np.random.default_rng(args.seed), columns=columns)
            for name, (their_test, detector) in _variants(math.sqrt(2 * columns)).items():
                yield [name, f"4^{power}", columns, *race(their_test, detector, x, y, args)[0]]

    print_table(["Test", "Rows", "Columns", *TIMES], rows())


def _variants(bandwidth: float) -> dict[str, tuple[Callable, Detector]]:
    """With its defaults their low-rank test keeps half of the rows, so ours does too."""
    widths = bandwidth / 2.0 ** np.arange(5)
    return {
        "Low-rank, g = 0, 512 features": (
            partial(theirs.lrctt, g=0, r=512, lam=bandwidth),
            LowRankCTT(oversampling=0, halvings=1, bandwidth=bandwidth),
        ),
        "Low-rank, g = 2, 512 features": (
            partial(theirs.lrctt, g=2, r=512, lam=bandwidth),
            LowRankCTT(oversampling=2, halvings=1, bandwidth=bandwidth),
        ),
        "Aggregated, g = 2": (
            partial(theirs.actt, g=2, lam=widths, weights=np.full(5, 0.2)),
            AggregatedCTT(bandwidth=bandwidth),
        ),
    }


def coresets(args: Namespace) -> None:
    """The MMD between a bin of 1,024 rows, as at 4^7 a sample, and its coreset."""

    def rows() -> Rows:
        rng, size = np.random.default_rng(args.seed), 1024
        for columns, g in itertools.product(args.columns, args.oversampling):
            bandwidth, errors = math.sqrt(2 * columns), []
            for _ in range(args.trials):
                x = torch.as_tensor(rng.standard_normal((size, columns)))
                k = torch.cdist(x, x).div(bandwidth).square().neg().exp().numpy()
                their_rows = their_compress.compress_kt(
                    x.numpy(), b"gaussian", np.array([bandwidth**2]), g, seed=rng.integers(2**31)
                )
                chosen = their_rows, _our_coreset(x.float().to(args.device), bandwidth, g, rng)
                gaps = [np.bincount(kept, minlength=size) / len(kept) - 1 / size for kept in chosen]
                errors.append([math.sqrt(gap @ k @ gap) for gap in gaps])
            slow, fast = np.transpose(errors)
            ratio = fast.mean() / slow.mean()
            margin = 1.96 * np.std(fast - ratio * slow) / slow.mean() / math.sqrt(len(errors))
            yield [
                columns,
                g,
                f"{slow.mean():.4f}",
                f"{fast.mean():.4f}",
                f"{ratio:.3f} ± {margin:.3f}",
            ]

    print_table(["Columns", "g", "goodpoints", "Ours", "Ours over theirs"], rows())


def _our_coreset(x: torch.Tensor, bandwidth: float, g: int, rng: np.random.Generator) -> np.ndarray:
    """Compress all of ``x`` as one bin, beside a second bin that repeats its first row."""
    units = np.arange(len(x) + 1) // len(x)
    design = make_design(len(x), 1, units=units, bins=2, permutations=1, rng=rng)
    pooled = torch.cat([x, x[:1]])
    kernel = Gaussian.fit(pooled, design, bandwidth=bandwidth, rng=rng)
    sizes = 2**g * np.sqrt(design.counts).astype(int)
    rows = compress(pooled, design, kernel, sizes, g, rng).rows.cpu().numpy()
    return rows[rows < len(x)]


def power(args: Namespace) -> None:
    """On the same samples of 4^7 rows, each package with its default permutations."""
    width = math.sqrt(20)
    cases = {
        f"CTT, g = {g}": (
            gaussians,
            partial(theirs.ctt, g=g, lam=width),
            CTT(oversampling=g, bandwidth=width),
        )
        for g in args.oversampling
    }
    low_rank = "Low-rank, g = 2, 512 features"
    cases[low_rank] = gaussians, *_variants(width)[low_rank]
    cases["Aggregated, g = 2, on Blobs"] = blobs, *_variants(15.0)["Aggregated, g = 2"]

    def rows() -> Rows:
        for name, (problem, their_test, detector) in cases.items():
            outcomes = []
            for seed in range(args.seed, args.seed + args.trials):
                rng = np.random.default_rng(seed)
                x, y = problem(4**7, rng)
                with contextlib.redirect_stdout(io.StringIO()):
                    rejects = their_test(x, y, null_seed=seed, statistic_seed=2 * seed).rejects
                ours = detector.test(x, y, rng=rng, device=args.device).pvalue
                outcomes.append((rng.random() < rejects, ours <= ALPHA))
            yield [name, *map(rate, zip(*outcomes, strict=True))]

    print_table(["Test", "goodpoints", "Ours"], rows())


if __name__ == "__main__":
    tables = {table.__name__: table for table in (speed, variants, coresets, power)}
    parser = options(__doc__, list(tables), trials=5)
    parser.add_argument("--powers", type=int, nargs="+", default=[7, 8, 9], help="rows are 4^this")
    parser.add_argument("--columns", type=int, nargs="+", default=[5, 49, 384])
    parser.add_argument("--oversampling", type=int, nargs="+", default=[0, 2, 3])
    arguments = parser.parse_args()
    CTT().test(*gaussians(4**6, np.random.default_rng(0)), device=arguments.device)
    tables[arguments.table](arguments)
