"""Python's garbage collector, in a process that loads large libraries and soon ends."""

import atexit
import gc
import sys


def spare_the_collector() -> None:
    """Collect garbage seldom, and not at exit, where it would take a fifth of a check's time.

    Only for a process that is tidegauge's own, never for a caller's.
    """
    gc.set_threshold(100_000)
    atexit.register(_freeze)


def _freeze() -> None:
    if "triton" not in sys.modules:  # Its bindings would report all frozen objects as leaks.
        gc.freeze()
