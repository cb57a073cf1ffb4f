"""How the kernel tests' time and memory grow, and CTT against the complete test.

python -m benchmarks.kernel_scaling complete|rows|pipeline
"""

import tracemalloc
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.kernel_problems import gaussians
from benchmarks.timing import milliseconds, options, seconds
from benchmarks.trials import print_table
from tidegauge.config.detectors import DEFAULT_DETECTORS
from tidegauge.detectors import CTT, MMD, AggregatedCTT, LowRankCTT
from tidegauge.detectors.design import FOLDS, make_design

Rows = Iterator[list[object]]


def complete(args: Namespace) -> None:
    """Time at 4^9 rows a sample and 10 columns."""

    def rows() -> Rows:
        x, y = gaussians(4**9, np.random.default_rng(args.seed), gap=0.012)
        slow = seconds(partial(MMD().test, x, y, device=args.device), 1)
        yield ["Complete MMD", milliseconds(slow), 1]
        for g in range(5):
            fast = seconds(partial(CTT(oversampling=g).test, x, y, device=args.device), args.trials)
            yield [f"CTT, g = {g}", milliseconds(fast), f"1/{slow[0] / fast[0]:.0f}"]

    print_table(["Test", "ms", "Share of the complete test's time"], rows())


def rows(args: Namespace) -> None:
    """Ten times the rows, with 10 columns and default settings."""

    def table() -> Rows:
        for kind in (CTT, AggregatedCTT, LowRankCTT):
            before = None
            for size in (10**4, 10**5, 10**6):
                x, y = gaussians(size, np.random.default_rng(args.seed))
                run = partial(kind().test, x, y, device=args.device)
                times = seconds(run, args.trials)
                growth = f"{times[0] / before:.1f}" if before else ""
                peak = f"{_peak_bytes(run, args.device) / 1e6:.0f}"
                yield [kind.__name__, f"{size:,}", milliseconds(times), growth, peak]
                before = times[0]

    print_table(["Test", "Rows a sample", "ms", "Growth", "Peak MB"], table())


def _peak_bytes(run: Callable[[], object], device: str) -> int:
    """Allocated on the GPU, or else by NumPy, which holds every large array on the CPU."""
    if device != "cpu":
        torch.cuda.reset_peak_memory_stats(device)
        run()
        return torch.cuda.max_memory_allocated(device)
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def pipeline(args: Namespace) -> None:
    """``evaluate`` alone, on float32 features and the design that a check shares."""

    def table() -> Rows:
        rng = np.random.default_rng(args.seed)
        for n, m, columns in [
            (1000, 1000, 15),
            (10**4, 10**4, 60),
            (10**5, 10**5, 60),
            (10**5, 1000, 60),
            (10**6, 10**6, 60),
            (10**4, 10**4, 2000),
        ]:
            features = rng.standard_normal((n + m, columns), dtype=np.float32)
            pooled = torch.as_tensor(features, device=args.device)
            design = make_design(n, m, bins=256, folds=FOLDS, permutations=999, rng=rng)
            run = partial(DEFAULT_DETECTORS["ctt"].evaluate, pooled, design, rng=rng)
            kept = run().details["coreset_rows"]
            yield [f"{n:,} + {m:,}", columns, f"{kept:,}", milliseconds(seconds(run, args.trials))]

    print_table(["Rows", "Columns", "Rows kept", "ms"], table())


if __name__ == "__main__":
    tables = {table.__name__: table for table in (complete, rows, pipeline)}
    arguments = options(__doc__, list(tables), trials=5).parse_args()
    CTT().test(*gaussians(4**6, np.random.default_rng(0)), device=arguments.device)
    tables[arguments.table](arguments)
