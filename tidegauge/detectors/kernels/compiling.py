"""How the kernel functions are compiled."""

import zlib
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from tidegauge.detectors.jit import jit

# Numba notices a change to a function's own file, but not to those of the functions it calls.
_SOURCES = ("compiling.py", "gaussian.py", "lanes.py", "tiles.py")
_EDITION = zlib.crc32(b"".join(files(__package__).joinpath(name).read_bytes() for name in _SOURCES))


def compiled(function: Callable[..., Any], fastmath: bool | set[str] = False) -> Any:
    """Compile a function that allocates nothing, and so need not count references.

    ``fastmath`` is always spelled out, or it would be inherited from callers and break ``exp2``.
    """
    function.__qualname__ += f"_{_EDITION:x}"  # names the cache file
    return jit(function, error_model="numpy", fastmath=fastmath, _nrt=False)


def reordered(function: Callable[..., Any]) -> Any:
    """``compiled``, and free to reorder sums of finite numbers so as to vectorise them."""
    return compiled(function, {"reassoc", "contract", "nnan", "nsz"})
