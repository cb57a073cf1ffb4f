"""Errors whose message names the cause and the remedy, and can be shown to users as it is."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EFBIG)


class TidegaugeError(Exception):
    """Base of every error that tidegauge raises on purpose."""


class InputError(TidegaugeError, ValueError):
    """A setting, argument or file cannot be used as given. Trying again will not help."""


class TransientError(TidegaugeError):
    """A source or service did not answer. Trying again may help."""


class MissingSource(TransientError):
    """Nothing exists at a source's path. It may be a typo, or an upload in progress."""


class DeviceError(TidegaugeError, RuntimeError):
    """The device asked for is missing, does not work or is out of memory."""


class UncheckableData(TidegaugeError):
    """The windows were read but cannot be tested. Becomes a result, not a crash."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "; ".join(self.problems)


class InvalidData(UncheckableData):
    """The current window is broken: a column is missing, say."""


class InsufficientData(UncheckableData):
    """There are too few rows or units for the test ever to reject."""


@contextmanager
def explaining_the_disk() -> Iterator[None]:
    """Turn any ``OSError`` from a full or read-only disk into a ``TransientError``."""
    try:
        yield
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        raise TransientError(
            f"{error.filename or 'a file'} cannot be written: {error.strerror}; free some space, "
            "or set TIDEGAUGE_HOME and TMPDIR to folders that can be written"
        ) from None
