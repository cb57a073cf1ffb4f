"""One thin Prefect task a step."""

from functools import partial

from prefect import task
from prefect.cache_policies import NO_CACHE

# Prefect would otherwise hash every frame and model, and might write rows to its storage.
step = partial(task, cache_policy=NO_CACHE, persist_result=False)
