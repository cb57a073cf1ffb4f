"""Running a backtest's checks in several processes, since one check cannot fill many cores."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import joblib

from tidegauge.check_state import Samples
from tidegauge.detectors.devices import resolve_device

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_MOST_PROCESSES = 8
_CHECKS_WORTH_A_PROCESS = 25
_BYTES_AT_ONCE = 2**28  # Of rows. A check takes several times as much.


def processes_for(checks: int, like: Samples) -> int:
    """How many processes are worth starting and fit in memory. With a GPU, one is used."""
    if resolve_device(like.settings.device).type != "cpu":
        return 1
    size = like.reference.frame.estimated_size() + like.current.frame.estimated_size()
    limits = checks // _CHECKS_WORTH_A_PROCESS, int(_BYTES_AT_ONCE / max(size, 1))
    return max(min(joblib.cpu_count(), _MOST_PROCESSES, *limits), 1)


def in_processes(count: int) -> Map:
    """As the built-in ``map``. With a count of 1, no process is started."""
    return lambda work, jobs: joblib.Parallel(count, return_as="generator", max_nbytes=None)(
        map(joblib.delayed(work), jobs)
    )
