"""Turn the errors of reading into messages that name the source and the cause."""

import importlib
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from tidegauge.config.source import Parsing, Source
from tidegauge.errors import InputError, TidegaugeError, TransientError

# A half-written file is worth a retry. A lack of permission is not.
_HALF_WRITTEN = r"out of specification|PAR1|Parquet (magic bytes|file size)"
FORBIDDEN = r"(?i)permission denied|access_?denied|forbidden|signature|invalid_?access_?key"
_REMEDIES = {
    r"ACCESS_DENIED|403 Forbidden|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH": (
        "check AWS_PROFILE, or the profile or keys in the source's storage"
    ),
    r"delta table requires reader|support equality deletes": (
        "query the table through a database url, or read it with a function source"
    ),
}
_QUOTING = ("polars", "pyarrow", "pandas", "fastexcel")  # Their messages quote cells.
_WITHOUT_CELLS = OSError | pl.exceptions.DuplicateError | pl.exceptions.ColumnNotFoundError


@contextmanager
def explained(name: str, parsing: Parsing) -> Iterator[None]:
    """Turn whatever a reader raises into an error that names the source, but no secret or cell."""
    try:
        yield
    except TidegaugeError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = (str(error).strip() or type(error).__name__).split("\n\n")[0]
        cause = re.sub(r"\s*\x1b\[31m.\x1b\[0m", ":", cause)  # deltalake draws red arrows.
        if isinstance(parsing, Source):
            cause = parsing.redact(cause)
        transient = isinstance(error, ConnectionError | TimeoutError)
        if isinstance(parsing, Source) and parsing.path:
            transient |= isinstance(error, OSError) or bool(re.search(_HALF_WRITTEN, cause))
            transient &= not re.search(FORBIDDEN, cause)
        remedy = next(
            (f"; {text}" for sign, text in _REMEDIES.items() if re.search(sign, cause)), ""
        )
        *_, (origin, _) = traceback.walk_tb(error.__traceback__)
        library = origin.f_globals.get("__name__", "").partition(".")[0]
        if library in _QUOTING and not isinstance(error, _WITHOUT_CELLS):
            cause = without_values(cause)
        raise (TransientError if transient else InputError)(
            f"cannot read {name}: {cause.rstrip('.') if remedy else cause}{remedy}"
        ) from None


def without_values(message: str) -> str:
    """Cut a library's message before any cell value that it may quote, but keep the column."""
    words = re.split(r"""(?<!\w)'|["`\[{(]|\s-?\d|(?<=value)\b""", message)[0].rstrip(": ")
    column = re.search(r"""(?:in|at) (column '[^']*')""", message)
    return f"{words.removesuffix(' in column')} ({column[1]})" if column else words


def needing(module: str, *, extra: str) -> Any:
    """Import an optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"{module} is not installed; install tidegauge's {extra} extra") from None
