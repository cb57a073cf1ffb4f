"""Classifying a channel's error response: retry later, shorten the alert, or fix the config."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from tidegauge.errors import InputError, TidegaugeError, TransientError

CHECK_ADDRESS = "check the URL and headers"
_TRY_AGAIN = (408, 425, 429)
_BAD_ADDRESS = (401, 404, 405, 407, 410)  # Not 403, which a firewall may answer to the content.
_STATUSES: ContextVar[list[int]] = ContextVar("statuses")


class Rejected(InputError):
    """The channel will not take this alert, though it may take others."""


class Busy(TransientError):
    """The channel has said how long to wait."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds


class Unexplained(TransientError):
    """The channel did not take the alert. It may be down, or object to the content."""


def refusal(status: int, retry_after: str = "", remedy: str = CHECK_ADDRESS) -> TidegaugeError:
    """Return the error for a failing HTTP status. ``remedy`` applies to rejected content."""
    said = f"it answered {status}"
    if status >= 500 or status in _TRY_AGAIN:
        seconds = _seconds(retry_after)
        wait = f"{said}, and asked for a pause of {seconds:.0f} s"
        return Busy(wait, seconds) if seconds > 0 else TransientError(said)
    if status < 400 or status in _BAD_ADDRESS:
        return InputError(f"{said}; {CHECK_ADDRESS}")
    return Rejected(f"{said}; {CHECK_ADDRESS if status == 403 else remedy}")


def _seconds(retry_after: str) -> float:
    """Parse Retry-After, which holds seconds or a date. Return 0 if it is malformed."""
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        then = parsedate_to_datetime(retry_after)
        return (then.replace(tzinfo=then.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return 0


@contextmanager
def apprise_explained() -> Iterator[None]:
    """Replace ``Unexplained`` with the error for the HTTP status that Apprise logged.

    Apprise reports the status nowhere else.
    """
    filters = logging.getLogger("apprise").filters
    if _note_status not in filters:
        filters.insert(0, _note_status)  # Ahead of the filter that keeps URLs out of the log.
    statuses: list[int] = []
    token = _STATUSES.set(statuses)
    try:
        yield
    except Unexplained:
        if not statuses:
            raise
        raise refusal(statuses[-1], remedy="check that it accepts a title and a text") from None
    finally:
        _STATUSES.reset(token)


def _note_status(record: logging.LogRecord) -> bool:
    is_warning = record.levelno >= logging.WARNING
    if is_warning and (found := re.search(r"\berror=([345]\d\d)\b", record.getMessage())):
        _STATUSES.get([]).append(int(found[1]))
    return True
