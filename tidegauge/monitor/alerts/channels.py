"""Sending one alert to one endpoint or Apprise URL. Errors never quote the URL or a response."""

import json
import re
from http import HTTPStatus
from typing import TYPE_CHECKING, Any

import httpx
from pydantic_core import to_json

from tidegauge.config.channel import Channel
from tidegauge.errors import InputError, TidegaugeError, TransientError
from tidegauge.monitor.alerts import pagerduty
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.alerts.endpoints import Endpoint
from tidegauge.monitor.alerts.formats import payload_of
from tidegauge.monitor.alerts.refusals import Rejected, Unexplained, apprise_explained, refusal

if TYPE_CHECKING:
    from apprise import Apprise

SECONDS = 10
_SLACK_TRY_AGAIN = (
    "fatal_error",
    "internal_error",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
)
_TONES = {"test": "info", "notice": "info", "drift": "warning"}  # In Apprise's words.
_REMEDIES = {
    "json": "check that it accepts this JSON, or set format",
    "pagerduty": "check the routing key",
}


def post(endpoint: Endpoint, alert: Alert) -> None:
    """POST the alert in the endpoint's format."""
    key = str(alert.id)
    _post(endpoint, payload_of(endpoint, alert), key)
    if endpoint.format == "pagerduty" and alert.kind == "test":
        _post(endpoint, pagerduty.resolution(alert, endpoint.fields), f"{key}-resolve")


def _post(endpoint: Endpoint, payload: dict[str, Any], key: str) -> None:
    """POST without following redirects. Slack's API reports errors in a 200 response's body."""
    try:
        with httpx.stream(
            "POST",
            endpoint.url,
            content=to_json(payload, inf_nan_mode="null"),
            headers=endpoint.headers | {"Idempotency-Key": key},
            timeout=SECONDS,
            verify=endpoint.verify,
        ) as response:
            status = response.status_code
            is_api = status == HTTPStatus.OK and response.url.path.endswith("/chat.postMessage")
            answer = json.loads(response.read()) if is_api else {"ok": True}
    except (httpx.InvalidURL, httpx.LocalProtocolError, UnicodeError):
        raise InputError("the URL or a header is malformed; correct it") from None
    except httpx.HTTPError as error:
        raise TransientError(f"no answer ({type(error).__name__})") from None
    if not answer.get("ok"):
        raise _slack_error(str(answer.get("error")))
    if status >= 300:
        remedy = _REMEDIES.get(endpoint.format, f"check that it is a {endpoint.format} webhook")
        raise refusal(status, response.headers.get("Retry-After", ""), remedy)


def _slack_error(code: str) -> TidegaugeError:
    """Map Slack's error code to an error. Only a faulty message is retried in short form."""
    said = f"Slack answered {code if re.fullmatch('[a-z_]{1,50}', code) else 'with an error'}"
    if code in _SLACK_TRY_AGAIN:
        return TransientError(said)
    if "blocks" in code or code == "msg_too_long":
        return Rejected(said)
    return InputError(f"{said}; check the token, and that the bot is in the channel")


def notify(channel: Channel, alert: Alert) -> None:
    """Send the alert's text through Apprise. If it is rejected, truncate it and try again.

    The first attempt is not truncated, since many services accept more than Apprise's limit.
    """
    from apprise import Apprise, OverflowMode

    services = Apprise(channel.address)
    try:
        _notify(services, alert)
    except Rejected:
        service = services[0]
        fits = len(alert.text) < service.body_maxlen
        if fits or service.overflow_mode != OverflowMode.UPSTREAM:
            raise
        service.overflow_mode = OverflowMode.TRUNCATE
        _notify(services, alert)


def _notify(services: "Apprise", alert: Alert) -> None:
    from apprise import NotifyFormat

    tone = "success" if alert.kind == "recovered" else _TONES.get(alert.status, "failure")
    with apprise_explained():
        if not services.notify(
            title=alert.title,
            body=alert.body or alert.title,  # Apprise sends nothing without a body.
            notify_type=tone,
            body_format=NotifyFormat.TEXT,
            interpret_escapes=False,
            timeout=SECONDS,
        ):
            raise Unexplained("it refused or did not answer; `apprise -vv -b test URL` shows why")
