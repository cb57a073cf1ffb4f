"""A check's steps as tasks or as plain calls. Only reading is retried."""

from collections.abc import Callable
from functools import cache
from typing import Any

from prefect import Task
from prefect.client.schemas.objects import State, TaskRun
from prefect.runtime import deployment

from tidegauge.errors import MissingSource, TransientError
from tidegauge.monitor import checking
from tidegauge.tasks import Step, step

PULL_PAUSES = [1, 4, 15]


def _is_transient(task: Task, run: TaskRun, state: State) -> bool:
    """Only a scheduled run waits for a missing file: whoever typed its path wants to know now."""
    error = state.result(raise_on_failure=False)
    if isinstance(error, MissingSource):
        return bool(deployment.id)
    return isinstance(error, TransientError)


pull = step(
    retries=len(PULL_PAUSES), retry_delay_seconds=PULL_PAUSES, retry_condition_fn=_is_transient
)(checking.pull)


@cache
def as_task(function: Callable) -> Step:
    """A step, under its own name."""
    if function is checking.pull:
        return pull
    name = function.__name__.replace("_", "-")
    return step(name=name, task_run_name="detect {name}" if name == "detect" else None)(function)


def as_call(function: Callable) -> Callable:
    """A step that leaves no task run, which takes Prefect's database about 20 kB."""
    return _pull_at_once if function is checking.pull else function


def _pull_at_once(**arguments: Any) -> Any:
    try:
        return checking.pull(**arguments)
    except TransientError:
        return pull(**arguments)
