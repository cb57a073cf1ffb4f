"""Which channel gets which alert."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tidegauge.config.channel import Channel
from tidegauge.config.monitor import Monitor
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.alerts.channels import notify, post
from tidegauge.monitor.alerts.endpoints import endpoint_of, headers_of, split
from tidegauge.results import Severity, rank_of


@dataclass(frozen=True, kw_only=True)
class Route:
    """One destination for alerts. ``name`` is safe to show, and ``address`` is secret.

    Attributes
    ----------
    channels
        The config's entries for this address. Without any, it gets every alert as it is.
    pages
        True for a pager, where an alert opens an incident that stays open until it is resolved.
    """

    name: str
    address: str = field(repr=False)
    send: Callable[[Alert], None] = field(repr=False)
    channels: tuple[Channel, ...] = ()
    pages: bool = False

    @property
    def key(self) -> str:
        """A hash of the address, so that a channel whose URL is corrected gets what it missed."""
        return hashlib.sha256(self.address.encode()).hexdigest()[:16]

    def takes(self, status: str, severity: Severity | None = None) -> bool:
        if not self.channels or status == "test":
            return True
        return any(takes(each, status, severity, pages=self.pages) for each in self.channels)

    def version_of(self, alert: Alert, *, told: bool) -> Alert | None:
        """Return the form of the alert that this route gets, or None if it gets nothing.

        ``told`` is whether the route got an earlier alert about this incident.
        """
        if not self.channels:
            return alert
        if told if alert.kind == "recovered" else self.takes(alert.status, alert.severity):
            return alert if told else alert.as_first()
        has_news = alert.schema_changes or alert.notices
        return alert.as_news() if has_news and self.takes("notice") else None


def takes(channel: Channel, status: str, severity: Severity | None, *, pages: bool = False) -> bool:
    """Whether an alert passes a channel's filters. One without a severity counts as major."""
    if channel.statuses and status not in channel.statuses:
        return False
    if status == "notice":  # A channel that could wake someone must opt in to notices.
        return bool(channel.statuses) or not (pages or channel.min_severity != "negligible")
    return rank_of(severity or "major") >= rank_of(channel.min_severity)


def routes_of(monitor: Monitor, *, send_to_block: Callable[[Channel, Alert], None]) -> list[Route]:
    """Return a route for each channel. The caller supplies how to send to a Prefect block."""
    return [
        _route(f"alerts.{index} ({channel.kind})", part, send_to_block if part.block else notify)
        for index, channel in enumerate(monitor.alerts)
        for part in split(channel)
    ]


def events_route(send: Callable[[Alert], None]) -> Route:
    """Return the route that emits Prefect events, which automations can act on."""
    return Route(name="Prefect", address="events", send=send)


def merged(routes: Sequence[Route]) -> list[Route]:
    """Merge routes with one address. The result takes any alert that one of them takes."""
    by_key: dict[str, Route] = {}
    for route in routes:
        earlier = by_key.get(route.key)
        both = earlier and replace(earlier, channels=earlier.channels + route.channels)
        by_key[route.key] = both or route
    return list(by_key.values())


def _route(name: str, channel: Channel, send_text: Callable[[Channel, Alert], None]) -> Route:
    endpoint = endpoint_of(channel)
    address = f"{channel.address} {sorted(headers_of(channel).items())}"
    key = channel.routing_key.get_secret_value() if channel.routing_key else None
    return Route(
        name=name,
        address=" ".join(filter(None, [address, channel.format, key])),
        send=partial(post, endpoint) if endpoint else partial(send_text, channel),
        channels=(channel,),
        pages=bool(endpoint and endpoint.format == "pagerduty"),
    )
