"""Running compiled functions that release the GIL on several cores.

Numba's own ``parallel=True`` aborts the process when two threads enter it at once, as Prefect's
and Dask's do, so plain threads run it instead.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")


def in_threads(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """The result of each job, in order, using as many threads as torch does."""
    threads = torch.get_num_threads()
    if threads == 1 or len(jobs) == 1:
        return [work(job) for job in jobs]
    return list(_pool(threads, os.getpid()).map(work, jobs))


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool a process, since a fork does not inherit threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=f"tidegauge-{process}")
