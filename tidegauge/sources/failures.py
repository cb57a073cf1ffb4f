"""What goes wrong in reading, in the words of the user who named the source."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from tidegauge.config.source import Parsing, Source
from tidegauge.errors import InputError, TidegaugeError, TransientError

# A monitor's files may be there and whole in a moment. Its rights will not change.
_HALF_WRITTEN = r"out of specification|PAR1"
_FORBIDDEN = r"(?i)permission denied|access_?denied|forbidden|signature|invalid_?access_?key"


def spelling(key: str, parsing: Parsing) -> str:
    """A setting as a monitor's config or as the command line has it."""
    return f"the source's {key}" if isinstance(parsing, Source) else f"--{key.replace('_', '-')}"


@contextmanager
def explained(name: str, parsing: Parsing) -> Iterator[None]:
    """Turn whatever a reader raises into an error that names the source and holds no secret."""
    try:
        yield
    except TidegaugeError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = (str(error).strip() or type(error).__name__).split("\n\n")[0]
        if isinstance(parsing, Source):
            cause = parsing.redact(cause)
        passing = isinstance(error, ConnectionError | TimeoutError)
        if isinstance(parsing, Source) and parsing.path:
            passing |= isinstance(error, OSError) or bool(re.search(_HALF_WRITTEN, cause))
            passing &= not re.search(_FORBIDDEN, cause)
        raise (TransientError if passing else InputError)(f"cannot read {name}: {cause}") from None


def needing(module: str, *, extra: str) -> Any:
    """Import an optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"{module} is not installed; install tidegauge's {extra} extra") from None
