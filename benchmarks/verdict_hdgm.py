"""The power of the default comparison on the SSL-C2ST paper's hardest mixture."""

import numpy as np

import tidegauge
from benchmarks.datasets import hdgm
from benchmarks.timing import options
from benchmarks.trials import print_table, rate

if __name__ == "__main__":
    arguments = options(__doc__, trials=100).parse_args()
    seeds = (np.random.default_rng([arguments.seed, trial]) for trial in range(arguments.trials))
    results = [
        tidegauge.compare(*hdgm(2000, rng), rng=rng, device=arguments.device) for rng in seeds
    ]
    pair = {"column_0", "column_1"}
    named = rate(set(r.findings[0].columns) == pair for r in results if r.findings)
    power = rate(result.status == "drift" for result in results)
    print_table(["Power at N = 2000", "First finding is the changed pair"], [[power, named]])
