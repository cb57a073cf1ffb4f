"""Milliseconds for pretraining and SSL-C2ST-M together: the best run, and the median.

python -m benchmarks.classifier_speed [--device cuda] [--large]
"""

from argparse import Namespace
from functools import partial

import numpy as np

from benchmarks.timing import milliseconds, options, seconds
from benchmarks.trials import print_table
from tidegauge.detectors import SSLC2STM

SHAPES = [(1000, 10), (10_000, 60), (100_000, 60), (1000, 200), (1000, 2000), (1000, 28, 28)]
LARGE = [(1_000_000, 60), (100_000, 384), (10_000, 3, 64, 64)]


def row(shape: tuple[int, ...], args: Namespace) -> list[str]:
    """Rows as units, then the same rows as 28 periods against 7."""
    pooled = np.random.default_rng(args.seed).random((2 * shape[0], *shape[1:]), dtype=np.float32)
    periods = np.arange(len(pooled)) * 35 // len(pooled)
    test = partial(SSLC2STM().test, device=args.device)
    runs = [
        partial(test, *np.split(pooled, 2)),
        partial(test, *np.split(pooled, [np.sum(periods < 28)]), units=periods),
    ]
    label = " x ".join(f"{size:,}" for size in pooled.shape)
    return [label, *(milliseconds(seconds(run, args.trials)) for run in runs)]


def main() -> None:
    parser = options(__doc__, trials=3)
    parser.add_argument("--large", action="store_true", help="add shapes of up to 1 GB")
    args = parser.parse_args()
    shapes = SHAPES + LARGE if args.large else SHAPES
    print_table(["Pooled shape", "Rows as units", "35 periods"], (row(s, args) for s in shapes))


if __name__ == "__main__":
    main()
