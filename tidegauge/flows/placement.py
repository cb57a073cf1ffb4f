"""Where pretraining and the detectors run: in the flow's process, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prefect import Task

from tidegauge.config.monitor import Monitor
from tidegauge.flows.cluster import CONNECT_SECONDS, Cluster, connecting

Start = Callable[..., Callable[[], Any]]


@contextmanager
def placement(monitor: Monitor) -> Iterator[Start]:
    """``start(task, **parameters)``, which gives a function that waits for the task's result."""
    if monitor.dask is None:
        # One after another, since each uses every core.
        yield lambda task, **parameters: lambda: task(**parameters)
        return
    with connecting():
        import dask
        from prefect_dask import DaskTaskRunner

    options = {"timeout": CONNECT_SECONDS}
    with DaskTaskRunner(address=monitor.dask.address, client_kwargs=options) as runner:
        with connecting():
            cluster = Cluster(runner.client, monitor)

        def start(task: Task, **parameters: Any) -> Callable[[], Any]:
            with dask.annotate(resources=cluster.resources):
                future = runner.submit(task, parameters)

            def result() -> Any:
                cluster.wait(future.wrapped_future)
                return future.result()

            return result

        yield start
