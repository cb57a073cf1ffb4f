"""One thin Prefect task a step."""

from collections.abc import Callable
from functools import partial
from typing import Any

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import opaque


class Step(Task):
    """Prefect does not search its arguments for futures, which is slow on wide tables."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        keywords = {name: opaque(value) for name, value in keywords.items()}
        return super().__call__(*map(opaque, arguments), **keywords)


def step(**options: Any) -> Callable[[Callable], Step]:
    """Prefect would otherwise hash every frame and model, and might write rows to its storage."""
    return partial(Step, cache_policy=NO_CACHE, persist_result=False, **options)
