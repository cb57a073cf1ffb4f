"""Time and peak memory of every feature, through Python, the command line and the flow.

python -m benchmarks.matrix --data DIR
python -m benchmarks.matrix --data DIR --feature csv scan --size 1000000x100 --door flow

The default runs at all nine sizes. Every other feature runs through Python at three, which between
them have each number of rows and of columns, and through the other doors at the middle one.
With --full, everything runs at all nine, which takes many hours.
"""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import product
from multiprocessing import get_context
from pathlib import Path

from benchmarks.matrix.doors import DOORS, servers_running
from benchmarks.matrix.features import FEATURES
from benchmarks.matrix.stores import store
from benchmarks.matrix.tables import Tables
from benchmarks.trials import print_table
from tests.servers import postgres_running, s3_running

SIZES = list(product((500, 100_000, 1_000_000), (5, 100, 1000)))
DIAGONAL = [(500, 1000), (100_000, 100), (1_000_000, 5)]
_PASSWORD = "benchmark"


def rows(name: str, given: argparse.Namespace, folder: Path, servers: dict) -> Iterator[list]:
    feature, whole = FEATURES[name], given.full or given.size or name == "default"
    planned = given.size or (SIZES if whole else DIAGONAL)
    sizes = [(n if n <= feature.most_rows else 500, columns) for n, columns in planned]
    for size in dict.fromkeys(sizes):
        tables = Tables(given.data, *size, feature.columns, given.seed)
        # A child's peak memory starts from its parent's, so the tables are made elsewhere.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            stored = pool.submit(store, tables, feature.store, folder / "data", servers).result()
        first = "python" if stored.paths else "flow"
        doors = [door for door in given.door if whole or door == first or size == sizes[1]]
        costs = [DOORS[door](feature, stored) if door in doors else None for door in given.door]
        shutil.rmtree(folder / "data")
        yield [name, "{:,} x {:,}".format(*size), *(cost or "" for cost in costs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--feature", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--door", nargs="+", choices=DOORS, default=list(DOORS))
    parser.add_argument("--size", nargs="+", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--seed", type=int, default=1000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder, servers = Path(temporary), {}
        if "flow" in given.door:
            stack.enter_context(servers_running(folder))

        def table() -> Iterator[list]:
            for name in given.feature:
                with ExitStack() as server:
                    if name == "postgres":
                        servers[name] = server.enter_context(postgres_running(_PASSWORD))
                    if name == "s3":
                        lake = Path(server.enter_context(tempfile.TemporaryDirectory()))
                        servers[name] = server.enter_context(s3_running(lake, _PASSWORD))
                    yield from rows(name, given, folder, servers)

        print_table(["Feature", "Rows a window x columns", *given.door], table())


if __name__ == "__main__":
    main()
