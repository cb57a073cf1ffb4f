"""The steps up to the verdict, as tasks. Only pulling and validating see the monitor."""

from collections.abc import Callable
from functools import cache

from prefect import Task
from prefect.client.schemas.objects import State, TaskRun
from prefect.runtime import deployment

from tidegauge import reading
from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.errors import MissingSource, TransientError
from tidegauge.reading import Past
from tidegauge.schema import Schema
from tidegauge.tasks import Step, step
from tidegauge.windows import Bounds

PULL_PAUSES = [1, 4, 15]


def _is_transient(task: Task, run: TaskRun, state: State) -> bool:
    """Only a scheduled run waits for a missing file: whoever typed its path wants to know now."""
    error = state.result(raise_on_failure=False)
    if isinstance(error, MissingSource):
        return bool(deployment.id)
    return isinstance(error, TransientError)


@step(retries=len(PULL_PAUSES), retry_delay_seconds=PULL_PAUSES, retry_condition_fn=_is_transient)
def pull(monitor: Monitor, bounds: Bounds, schema: Schema | None, past: Past | None) -> Samples:
    """Read the reference, the current window, and the periods that the history lacks."""
    with monitor.secrets.hidden():
        return reading.pull(
            monitor, bounds, seed=monitor.seed_for(bounds), schema=schema, past=past
        )


@cache
def as_task(function: Callable) -> Step:
    """A step of the pipeline, under its own name."""
    return step(task_run_name="detect {name}" if function.__name__ == "detect" else None)(function)
