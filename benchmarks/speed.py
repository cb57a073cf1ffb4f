"""The headline timings: beside Evidently, on a small table, and as whole commands.

python -m benchmarks.speed --data DIR --evidently PYTHON
"""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import tidegauge
from benchmarks import peers
from benchmarks.matrix import doors
from benchmarks.matrix.features import Feature
from benchmarks.matrix.stores import store
from benchmarks.matrix.tables import Tables
from benchmarks.timing import options, seconds
from benchmarks.trials import print_table


def timings(given, folder: Path) -> Iterator[tuple[str, float]]:
    large, small = (
        Tables(given.data, *size, "mixed", given.seed) for size in ((100_000, 30), (1000, 10))
    )

    def untimed(tables: Tables) -> list:
        return [tables.window(side).drop("at") for side in (0, 1)]

    def in_memory(tables: Tables) -> float:
        compare = partial(tidegauge.compare, *untimed(tables), device=given.device)
        compare()
        return seconds(compare, given.trials)[0]

    def best(run: Callable[..., doors.Cost], *arguments: object) -> float:
        return min(run(*arguments).seconds for _ in range(given.trials))

    yield "`tidegauge.compare`, 100,000 x 30", (ours := in_memory(large))
    if given.evidently:
        with peers.evidently(given.evidently) as evidently:
            theirs = min(evidently.report(*untimed(large))["seconds"] for _ in range(given.trials))
        yield f"Evidently, 100,000 x 30: {theirs / ours:.1f} times as long", theirs
    yield "`tidegauge.compare`, 1,000 x 10", in_memory(small)
    if given.in_memory:
        return
    yield "`tidegauge --help`", best(doors.tidegauge_command, "--help")
    files = store(small, "csv", folder / "small")
    yield "`tidegauge compare`, 1,000 x 10 in CSV", best(doors.command, Feature(), files)
    files = store(large, "parquet", folder / "large")
    yield "`tidegauge compare`, 100,000 x 30 in Parquet", best(doors.command, Feature(), files)
    with doors.servers_running(folder):
        yield "`tidegauge run`, 100,000 x 30 in Parquet", best(doors.flow, Feature(), files)


if __name__ == "__main__":
    parser = options(__doc__, trials=3)
    parser.add_argument("--evidently", type=Path, help="the Python of an environment that has it")
    parser.add_argument("--in-memory", action="store_true", help="leave out the whole commands")
    with tempfile.TemporaryDirectory() as temporary:
        measured = timings(parser.parse_args(), Path(temporary))
        print_table(["Job", "Seconds"], ([job, f"{time:.2f}"] for job, time in measured))
