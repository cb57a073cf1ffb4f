"""A monitor's channels, with the two that need Prefect: its blocks and its events."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from prefect import get_client
from prefect.blocks.abstract import NotificationBlock, NotificationError
from prefect.blocks.core import Block
from prefect.events import Event

from tidegauge.config.channel import Channel
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError, TransientError
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.alerts.refusals import Unexplained, apprise_explained, refusal
from tidegauge.monitor.alerts.routing import Route, events_route, routes_of


def channel_routes(monitor: Monitor) -> list[Route]:
    return routes_of(monitor, send_to_block=_notify_block)


def all_routes(monitor: Monitor) -> list[Route]:
    """The channels, and Prefect's events."""
    return [*channel_routes(monitor), events_route(_emit_alert)]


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
    with _answered(), get_client(sync_client=True) as client:
        client.request("POST", "/events", json=[event])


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
    except httpx.HTTPError as error:
        raise TransientError(f"Prefect did not give the block ({type(error).__name__})") from None
    # Without raise_on_failure, a refusal passes for success.
    with _answered(), apprise_explained(), block.raise_on_failure():
        try:
            block.notify(alert.body or alert.title, alert.title)  # type: ignore[unused-coroutine]
        except NotificationError:
            raise Unexplained("it refused or did not answer") from None


@contextmanager
def _answered() -> Iterator[None]:
    """Turn HTTP errors into tidegauge's own, which do not quote the URL."""
    try:
        yield
    except httpx.HTTPStatusError as error:
        answer = error.response
        raise refusal(answer.status_code, answer.headers.get("Retry-After", "")) from None
    except httpx.HTTPError as error:
        raise TransientError(f"no answer ({type(error).__name__})") from None
