"""Where a channel's alerts are posted, and in which format.

Apprise sends only a title and a text. So for the four services that have a format here, it parses
the URL and tidegauge posts the message.
"""

import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from pydantic import SecretStr

from tidegauge.config.channel import Channel, Format
from tidegauge.config.redaction import urls_unlogged

_SLACK_TARGET = re.compile(r"(?P<sign>[+#@]?)(?P<name>[\w-]+)(:(?P<thread>[\d.]+))?")


@dataclass(frozen=True, repr=False)  # Any field but the format may hold a secret.
class Endpoint:
    """A URL that takes a POST. ``fields`` go into each payload, as a routing key must."""

    format: Format
    url: str
    fields: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})
    verify: bool = True


def split(channel: Channel) -> list[Channel]:
    """A channel for each of the URLs that one ``notify`` may list."""
    if not channel.notify:
        return [channel]
    from apprise.utils.parse import parse_urls

    urls = parse_urls(channel.address)
    return [channel.model_copy(update={"notify": SecretStr(url)}) for url in urls]


def headers_of(channel: Channel) -> dict[str, str]:
    """The headers of every request to a webhook."""
    own = {name: value.get_secret_value() for name, value in channel.headers.items()}
    return {"Content-Type": "application/json", **own}


def endpoint_of(channel: Channel) -> Endpoint | None:
    """Return where to POST a channel's alerts, or None if Apprise or Prefect sends them."""
    if channel.webhook:
        key = channel.routing_key
        fields = {"routing_key": key.get_secret_value()} if key else {}
        return Endpoint(channel.webhook_format, channel.address, fields, headers_of(channel))
    if not channel.notify:
        return None
    from apprise import Apprise

    with urls_unlogged():
        plugin = Apprise.instantiate(channel.address)
    readers = {
        "NotifySlack": _slack,
        "NotifyWorkflows": _teams,
        "NotifyDiscord": _discord,
        "NotifyPagerDuty": _pagerduty,
    }
    read = readers.get(type(plugin).__name__)
    # A template is the user's own choice of format.
    return read(plugin) if read and not getattr(plugin, "template", None) else None


def _endpoint(
    plugin: Any, format: Format, url: str, fields: dict[str, Any], authorization: str | None = None
) -> Endpoint:
    headers = {"Content-Type": "application/json; charset=utf-8", "Authorization": authorization}
    return Endpoint(format, url, _given(fields), _given(headers), plugin.verify_certificate)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


def _slack(plugin: Any) -> Endpoint | None:
    """Return None, so that Apprise sends, for workflows, several channels or e-mail targets."""
    from apprise.plugins.slack import SlackMode

    target, *others = plugin.channels
    match = target and _SLACK_TARGET.fullmatch(target)
    if others or (target and not match):
        return None
    fields = {"username": plugin.user}
    if match:
        sign = {"+": "", "": "#"}.get(match["sign"], match["sign"])
        fields |= {"channel": sign + match["name"], "thread_ts": match["thread"]}
    if plugin.mode == SlackMode.BOT:
        url = plugin.api_url.format("chat.postMessage")
        return _endpoint(plugin, "slack", url, fields, f"Bearer {plugin.access_token}")
    roots = {SlackMode.WEBHOOK: plugin.webhook_url, SlackMode.WEBHOOK_GOV: plugin.webhook_gov_url}
    if plugin.mode not in roots:
        return None
    url = f"{roots[plugin.mode]}/{plugin.token_a}/{plugin.token_b}/{plugin.token_c}"
    return _endpoint(plugin, "slack", url, fields)


def _teams(plugin: Any) -> Endpoint:
    host = f"{plugin.host}:{plugin.port}" if plugin.port else plugin.host
    root = "/powerautomate/automations/direct" if plugin.power_automate else ""
    root += f"/cu/{plugin.routing_id}" if root and plugin.routing_id else ""
    query = {"api-version": plugin.api_version, "sp": "/triggers/manual/run", "sv": "1.0"}
    path = f"{root}/workflows/{plugin.workflow}/triggers/manual/paths/invoke"
    url = f"https://{host}{path}?{urlencode(query | {'sig': plugin.signature})}"
    return _endpoint(plugin, "teams", url, {})


def _discord(plugin: Any) -> Endpoint | None:
    """Return None, so that Apprise sends, for a mention or speech, which embeds cannot do."""
    if plugin.ping or plugin.tts:
        return None
    url = f"{plugin.notify_url}/{plugin.webhook_id}/{plugin.webhook_token}"
    url += f"?{urlencode({'thread_id': plugin.thread_id})}" if plugin.thread_id else ""
    fields = {"username": plugin.user, "avatar_url": plugin.avatar_url, "flags": plugin.flags}
    return _endpoint(plugin, "discord", url, fields)


def _pagerduty(plugin: Any) -> Endpoint:
    """Ignore Apprise's default source and component, which would hide the monitor's name."""
    from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

    named = {
        key: getattr(plugin, key)
        for key in ("source", "component")
        if getattr(plugin, key) != plugin.template_tokens[key]["default"]
    }
    payload = named | {"group": plugin.group, "class": plugin.class_id, "severity": plugin.severity}
    fields = {
        "routing_key": plugin.integration_key,
        "dedup_key": plugin.dedup,
        "payload": _given(payload | {"custom_details": plugin.details}),
        "links": plugin.click and [{"href": plugin.click}],
    }
    url = PAGERDUTY_API_LOOKUP[plugin.region_name]
    return _endpoint(plugin, "pagerduty", url, fields, f"Token token={plugin.apikey}")
