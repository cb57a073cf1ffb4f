"""Spreading jobs over the cores with plain threads, which is safe beside any other work.

Numba's ``parallel=True`` aborts the process when two threads enter it at once, as Prefect's and
Dask's do. Torch's threads spin while they wait, which on a busy machine costs many times what they
save, and its sums depend on their number.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from tidegauge.detectors.lazy import torch

Job = TypeVar("Job")
Result = TypeVar("Result")

_JOBS_IN_A_BATCH = 32

_threads: ContextVar[int] = ContextVar("threads", default=1)
_starting = threading.Lock()
_worker = threading.local()


@contextmanager
def repeatable() -> Iterator[None]:
    """Compute on this thread alone, without gradients. Works as a decorator too.

    Tensors this small gain nothing from threads, and sums would depend on their number.
    """
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
        # That also set the default for threads yet to start. Another thread can set it back.
        restorer = threading.Thread(target=torch.set_num_threads, args=(threads,))
        restorer.start()
        restorer.join()
    try:
        with torch.inference_mode(False), torch.no_grad():
            yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


@contextmanager
def borrowed_threads() -> Iterator[None]:
    """Hold torch to one thread and give ``in_threads`` its allowance. Works as a decorator too."""
    token = _threads.set(max(torch.get_num_threads(), _threads.get()))
    try:
        with repeatable():
            yield
    finally:
        _threads.reset(token)


def thread_count() -> int:
    """How many threads ``in_threads`` may use here."""
    return _threads.get()


def in_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], *, on_cpu: bool = True
) -> list[Result]:
    """The result of each job, in order. Work for a GPU is queued from the calling thread alone."""
    waiting, results = enumerate(jobs), {}

    def drain() -> None:
        for position, job in waiting:
            results[position] = work(job)

    others = min(thread_count(), len(jobs)) - 1 if on_cpu else 0
    futures = [_pool(thread_count() - 1, os.getpid()).submit(drain) for _ in range(others)]
    try:
        drain()
    finally:
        for _ in waiting:  # after an error or an interrupt, leave the others nothing to start
            pass
    for future in futures:
        if not future.cancel():
            future.result()
    return [results[position] for position in range(len(jobs))]


def iter_in_threads(
    work: Callable[[Job], Result], jobs: Sequence[Job], *, on_cpu: bool = True
) -> Iterator[Result]:
    """``in_threads`` a batch at a time, for results too many to hold at once."""
    batch = _JOBS_IN_A_BATCH * thread_count()
    for first in range(0, len(jobs), batch):
        yield from in_threads(work, jobs[first : first + batch], on_cpu=on_cpu)


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """One pool a process, since a fork does not inherit threads."""
    return ThreadPoolExecutor(workers, f"tidegauge-{process}", _hold_torch_to_one_thread)


def _hold_torch_to_one_thread() -> None:
    with _starting:
        _worker.scope = repeatable()
        _worker.scope.__enter__()
