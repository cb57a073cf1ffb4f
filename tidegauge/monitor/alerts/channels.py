"""Sending one alert to one webhook or Apprise URL. No error here quotes the URL."""

from http import HTTPStatus

import httpx

from tidegauge.config.operations import Channel
from tidegauge.errors import InputError, TransientError
from tidegauge.monitor.alerts.message import Alert

SECONDS = 10
_TRY_AGAIN = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_BAD_CONTENT = (400, 413, 422)
_TONES = {"test": "info", "notice": "info", "drift": "warning"}  # In Apprise's words.


class Rejected(InputError):
    """The webhook will not take this alert, though it may take others."""


def headers_of(channel: Channel) -> dict[str, str]:
    """The headers of every request to a webhook."""
    own = {name: value.get_secret_value() for name, value in channel.headers.items()}
    return {"Content-Type": "application/json", **own}


def post(channel: Channel, alert: Alert) -> None:
    """POST the alert as JSON, in its short form if the whole is rejected."""
    try:
        _post(channel, alert)
    except Rejected:
        _post(channel, alert.shortened())


def _post(channel: Channel, alert: Alert) -> None:
    """Only the status is read, and redirects are not followed."""
    headers = headers_of(channel) | {"Idempotency-Key": str(alert.id)}
    try:
        with httpx.stream(
            "POST",
            channel.address,
            content=alert.model_dump_json(),
            headers=headers,
            timeout=SECONDS,
        ) as response:
            status = response.status_code
    except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
        raise InputError("the URL or a header is malformed; correct it") from None
    except httpx.HTTPError as error:
        raise TransientError(f"no answer ({type(error).__name__})") from None
    if status >= 500 or status in _TRY_AGAIN:
        raise TransientError(f"it answered {status}")
    if status in _BAD_CONTENT:
        raise Rejected(f"it answered {status}; see that it takes this JSON, or use notify")
    if status >= 300:
        raise InputError(f"it answered {status}; check the URL and headers")


def notify(channel: Channel, alert: Alert) -> None:
    """Send the alert's text through Apprise."""
    from apprise import Apprise, NotifyFormat

    if not Apprise(channel.address).notify(
        title=alert.title,
        body=alert.body,
        notify_type="success" if alert.kind == "recovered" else _TONES.get(alert.status, "failure"),
        body_format=NotifyFormat.TEXT,
        interpret_escapes=False,
        timeout=SECONDS,
    ):
        raise TransientError("it refused or did not answer; `apprise -vv -b test URL` shows why")
