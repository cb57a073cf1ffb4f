"""Time and peak memory of every feature, through Python, the command line and the flow.

python -m benchmarks.matrix --data DIR
python -m benchmarks.matrix --data DIR --feature csv scan --size 1000000x100 --door flow

The default runs at all nine sizes. Every other feature runs through Python at three, which between
them have each number of rows and of columns, and through the other doors at the middle one.
With --full, everything runs at all nine, which takes many hours. docs/benchmarks/speed.md has the
commands for the cells that it records, which take a few minutes.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from benchmarks.matrix.doors import DOORS, Cost, servers_running
from benchmarks.matrix.features import FEATURES
from benchmarks.matrix.stores import store
from benchmarks.matrix.tables import Tables
from benchmarks.trials import print_table
from tests.servers import postgres_running, s3_running

SIZES = list(product((500, 100_000, 1_000_000), (5, 100, 1000)))
DIAGONAL = [(500, 1000), (100_000, 100), (1_000_000, 5)]
_PASSWORD = "benchmark"


Size = tuple[int, int]
Row = tuple[str, Size, list[Cost | None]]


def measure(name: str, given: argparse.Namespace, folder: Path) -> Iterator[Row]:
    """One feature at each of its sizes, through each door that it has."""
    feature, whole = FEATURES[name], given.full or given.size or name == "default"
    planned = given.size or (SIZES if whole else DIAGONAL)
    sizes = [(n if n <= feature.most_rows else 500, columns) for n, columns in planned]
    with _server(feature.store) as server:
        for size in dict.fromkeys(sizes):
            tables = Tables(given.data, *size, feature.columns, given.seed)
            # A child's peak memory starts from its parent's, so the tables are made elsewhere.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                stored = pool.submit(store, tables, feature.store, folder, server).result()
            doors = DOORS if whole or size == sizes[1] else ["python" if stored.paths else "flow"]
            yield (
                name,
                size,
                [DOORS[d](feature, stored) if d in doors else None for d in given.door],
            )
            shutil.rmtree(folder)


@contextmanager
def _server(kind: str) -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as folder:
        servers = {
            "postgres": postgres_running(_PASSWORD),
            "s3": s3_running(Path(folder), _PASSWORD),
        }
        with servers.get(kind, nullcontext()) as server:
            yield server


def growth(table: list[Row]) -> Iterator[tuple[float, float]]:
    """How time and memory grew, wherever the rows or the columns grew tenfold."""
    for (name, (rows, columns), small), (other, size, large) in product(table, table):
        if name == other and size in ((10 * rows, columns), (rows, 10 * columns)):
            for a, b in zip(small, large, strict=True):
                if a and b:
                    yield b.seconds / a.seconds, b.gigabytes / a.gigabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--feature", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--door", nargs="+", choices=DOORS, default=list(DOORS))
    parser.add_argument("--size", nargs="+", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--seed", type=int, default=1000)
    given = parser.parse_args()
    table: list[Row] = []

    def lines(folder: Path) -> Iterator[list]:
        for name in given.feature:
            for row in measure(name, given, folder):
                table.append(row)
                yield [name, "{:,} x {:,}".format(*row[1]), *(cost or "" for cost in row[2])]

    with (
        tempfile.TemporaryDirectory() as folder,
        servers_running(Path(folder)) if "flow" in given.door else nullcontext(),
    ):
        print_table(["Feature", "Rows x columns", *given.door], lines(Path(folder, "data")))
    if steps := list(growth(table)):
        time, memory = map(max, zip(*steps, strict=True))
        print(
            f"\nTen times the size took at most {time:.1f}x the time and {memory:.1f}x the memory."
        )


if __name__ == "__main__":
    main()
