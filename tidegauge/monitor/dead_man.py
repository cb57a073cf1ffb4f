"""Telling an outside dead-man's switch that the monitor is alive."""

from functools import partial

import httpx
from pydantic import SecretStr

from tidegauge.config.monitor import Monitor
from tidegauge.errors import TransientError
from tidegauge.monitor.alerts.delivery import send_with_retries

_SECONDS = 10


def ping(monitor: Monitor) -> list[str]:
    """GET the monitor's ``ping`` URL. If that fails, return the reason, without the URL."""
    if monitor.ping and (error := send_with_retries(partial(_get, monitor.ping))):
        return [f"ping: the dead-man's switch was not reached, and may go off: {error}"]
    return []


def _get(url: SecretStr) -> None:
    try:
        response = httpx.get(url.get_secret_value(), timeout=_SECONDS, follow_redirects=True)
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise TransientError(f"no answer ({type(error).__name__})") from None
    if not response.is_success:
        raise TransientError(f"it answered {response.status_code}")
