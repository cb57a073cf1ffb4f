"""Timings, and the options that the kernel benchmarks share."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch


def options(
    description: str | None, tables: Sequence[str] = (), *, trials: int
) -> argparse.ArgumentParser:
    """A parser with ``--trials``, ``--device``, ``--seed``, ``--data`` and a choice of table."""
    parser = argparse.ArgumentParser(description=description)
    if tables:
        parser.add_argument("table", choices=tables)
    parser.add_argument("--trials", type=int, default=trials)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--data", type=Path, default=Path(), help="holds the public data sets")
    return parser


def seconds(run: Callable[[], object], trials: int, *, cpu: bool = False) -> list[float]:
    """The wall or CPU time of each of several runs, quickest first."""
    clock, times = time.process_time if cpu else time.perf_counter, []
    for _ in range(trials):
        start = clock()
        run()
        times.append(clock() - start)
    return sorted(times)


def milliseconds(times: Sequence[float]) -> str:
    """The best time, with the median beside it."""
    best, median = (
        f"{1000 * t:,.{1 if t < 0.1 else 0}f}" for t in (min(times), statistics.median(times))
    )
    return best if len(times) == 1 else f"{best} ({median})"


@contextmanager
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
