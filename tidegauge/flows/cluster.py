"""A monitor's Dask cluster: reaching it, and never waiting for a worker that is not there."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from tidegauge.config.monitor import Monitor
from tidegauge.errors import DeviceError, InputError, TransientError

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_SECONDS = 10


class Cluster:
    """The workers that can do a monitor's heavy steps: those with a GPU, unless on the CPU."""

    def __init__(self, client: "Client", monitor: Monitor) -> None:
        assert monitor.dask
        self.client = client
        self.patience = monitor.dask.wait.total_seconds()
        self.resources = {} if monitor.device == "cpu" else {"GPU": 1}

    def slots(self) -> int:
        """How many steps can run at once."""
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        if self.resources:
            return sum(int(worker["resources"].get("GPU", 0)) for worker in workers)
        return sum(worker["nthreads"] for worker in workers)

    def wait(self, future: "Future") -> None:
        """Wait for the future, or raise if no worker fits it. Dask alone would wait for ever."""
        last_seen = time.monotonic()
        while True:
            try:
                future.exception(timeout=1)
                return
            except TimeoutError:
                if self.slots():
                    last_seen = time.monotonic()
            if time.monotonic() - last_seen > self.patience:
                future.cancel()
                raise DeviceError(
                    "no Dask worker has the GPU resource; start one with `dask worker ADDRESS "
                    "--resources GPU=1`, or set device to cpu"
                    if self.resources
                    else "the Dask cluster has no worker; start one with `dask worker ADDRESS`"
                )

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """As the built-in, holding only enough items to keep every worker busy."""
        running: deque[Future] = deque()

        def oldest() -> Any:
            self.wait(running[0])
            return running.popleft().result()

        for item in items:
            # Inside the call, since Dask would take a bare tuple or list apart.
            call = partial(function, item)
            running.append(self.client.submit(call, resources=self.resources, pure=False))
            if len(running) > 2 * self.slots():
                yield oldest()
        while running:
            yield oldest()


@contextmanager
def connected(monitor: Monitor) -> Iterator[Cluster | None]:
    if monitor.dask is None:
        yield None
        return
    if not find_spec("prefect_dask"):
        raise InputError("dask is set but not installed; install tidegauge's `dask` extra")
    from distributed import Client

    try:
        client = Client(monitor.dask.address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise TransientError(
            "dask.address: no scheduler answers there; start one with `dask scheduler`, and "
            "write its address like tcp://HOST:8786"
        ) from None
    with client:
        yield Cluster(client, monitor)
