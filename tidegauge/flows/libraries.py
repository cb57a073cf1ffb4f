"""The slow imports of a check, for a process that has time to spare before it."""

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

_LIBRARIES = (
    "torch",
    "tidegauge.tracking.experiments",
    "mlflow.store.tracking.sqlalchemy_store",
    "great_expectations",
)


def import_libraries() -> Iterator[ModuleType]:
    """Import them one at a time, so that the caller can stop when it has something better to do."""
    yield import_module("tidegauge.flows.check")
    from tidegauge.tracking.backend import prepare_mlflow

    prepare_mlflow()
    yield from map(import_module, _LIBRARIES)
