"""A monitor's channels, with the two that need Prefect: its blocks and its events."""

from functools import partial
from typing import Any

import httpx
from prefect import get_client
from prefect.blocks.abstract import NotificationBlock, NotificationError
from prefect.blocks.core import Block
from prefect.events import Event

from tidegauge.config.monitor import Monitor
from tidegauge.config.operations import Channel
from tidegauge.errors import InputError, TransientError
from tidegauge.monitor.alerts import channels
from tidegauge.monitor.alerts.delivery import Route
from tidegauge.monitor.alerts.message import Alert


def channel_routes(monitor: Monitor) -> list[Route]:
    senders = {"webhook": channels.post, "notify": channels.notify, "block": _notify_block}
    return [
        Route(
            name=f"alerts.{index} ({channel.kind})",
            address=f"{channel.address} {sorted(channels.headers_of(channel).items())}",
            send=partial(senders[channel.kind], channel),
        )
        for index, channel in enumerate(monitor.alerts)
    ]


def all_routes(monitor: Monitor) -> list[Route]:
    """The channels, and Prefect's events, which automations can act on."""
    return [*channel_routes(monitor), Route(name="Prefect", address="events", send=_emit_alert)]


def load_notifier(slug: str) -> NotificationBlock:
    try:
        block = Block.load(slug, _sync=True)  # type: ignore[call-arg]
    except ValueError:
        raise InputError(f"Prefect has no block {slug}; `prefect block ls` lists them") from None
    if not isinstance(block, NotificationBlock):
        raise InputError(f"{slug} is not a notification block; choose one that can notify")
    return block


def emit(**fields: Any) -> None:
    """Send an event and wait for the server to take it, which ``emit_event`` does not."""
    event = Event(**fields).model_dump(mode="json")
    try:
        with get_client(sync_client=True) as client:
            client.request("POST", "/events", json=[event])
    except httpx.HTTPError as error:
        raise TransientError(f"no answer ({type(error).__name__})") from None


def _emit_alert(alert: Alert) -> None:
    emit(
        id=alert.id,
        event=f"tidegauge.{'recovered' if alert.kind == 'recovered' else alert.status}",
        resource={
            "prefect.resource.id": f"tidegauge.monitor.{alert.monitor}",
            "prefect.resource.name": alert.monitor,
        },
        payload=alert.model_dump(mode="json"),
    )


def _notify_block(channel: Channel, alert: Alert) -> None:
    try:
        block = load_notifier(channel.address)
        with block.raise_on_failure():  # Otherwise a refusal passes for success.
            block.notify(alert.body, alert.title)  # type: ignore[unused-coroutine]
    except (NotificationError, httpx.HTTPError):
        raise TransientError("it refused or did not answer") from None
