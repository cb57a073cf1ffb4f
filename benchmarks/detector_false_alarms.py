"""Every detector's false alarms at 5%, with default settings, on awkward samples without drift.

python -m benchmarks.detector_false_alarms [--only CTT MMD ...]
"""

from argparse import Namespace

import numpy as np

from benchmarks.datasets import Pair
from benchmarks.timing import options
from benchmarks.trials import ALPHA, print_table, rate
from tidegauge import detectors

COMPRESSING = ["CTT", "LowRankCTT", "AggregatedCTT"]
OTHERS = ["MMD", "MMDFuse", "MMDD", "C2ST", "C2STM", "SSLC2ST", "SSLC2STM", "SequentialC2ST"]
CASES = ["Sizes 10 to 1", "Heavy ties", "Sorted", "Near 1e9"]


def draw(case: str, rows: int, rng: np.random.Generator) -> Pair:
    pooled = rng.standard_normal((rows, 4))
    if case == "Heavy ties":
        pooled = (pooled > 1.3).astype(float)
    elif case == "Near 1e9":
        pooled += 1e9
    x, y = np.split(pooled, [rows * 10 // 11 if case == "Sizes 10 to 1" else rows // 2])
    return (x[x[:, 0].argsort()], y[y[:, 0].argsort()]) if case == "Sorted" else (x, y)


def false_alarms(name: str, args: Namespace) -> list[str]:
    """The compressing tests get 10,000 pooled rows, so that they do compress; the others 400."""
    detector, rows = getattr(detectors, name)(), 10_000 if name in COMPRESSING else 400
    rng = np.random.default_rng([args.seed, *name.encode()])
    alarms = np.array(
        [
            [
                detector.test(*draw(case, rows, rng), rng=rng, device=args.device).pvalue <= ALPHA
                for _ in range(args.trials)
            ]
            for case in CASES
        ]
    )
    return [name, str(args.trials), *map(rate, alarms), rate(alarms.ravel())]


if __name__ == "__main__":
    parser = options(__doc__, trials=200)
    parser.add_argument("--only", nargs="+", choices=COMPRESSING + OTHERS)
    arguments = parser.parse_args()
    print_table(
        ["Detector", "Trials a case", *CASES, "All"],
        (false_alarms(name, arguments) for name in arguments.only or COMPRESSING + OTHERS),
    )
