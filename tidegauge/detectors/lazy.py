"""torch, imported when it is first used.

The import takes seconds, and loading a config or reading a table does not need it. A module that
those steps import takes ``torch`` from here. It imports the modules that define networks or
compiled kernels inside the functions that use them.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["torch"]


class _LazyTorch:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("torch"), name)


if TYPE_CHECKING:
    import torch
else:
    torch = _LazyTorch()
