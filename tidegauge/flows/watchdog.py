"""Prefect automations that alert when no tidegauge process is alive to do so."""

import json
from datetime import timedelta
from uuid import NAMESPACE_URL, UUID, uuid5

from prefect import get_client
from prefect.blocks.core import Block
from prefect.blocks.notifications import CustomWebhookNotificationBlock, SlackWebhook
from prefect.blocks.webhook import Webhook
from prefect.client.schemas.objects import StateType
from prefect.client.schemas.responses import DeploymentResponse
from prefect.events.actions import (
    Action,
    CallWebhook,
    CancelFlowRun,
    ChangeFlowRunState,
    SendNotification,
)
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.settings import get_current_settings

from tidegauge.config.channel import Channel
from tidegauge.config.monitor import Monitor
from tidegauge.flows.failures import REPORTED
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.monitor.alerts.endpoints import Endpoint, endpoint_of
from tidegauge.monitor.alerts.formats import payload_of
from tidegauge.monitor.alerts.message import watchdog_alert
from tidegauge.monitor.alerts.routing import merged
from tidegauge.tasks.routes import channel_routes, emit, load_notifier
from tidegauge.windows import format_duration

_MISSED_HEARTBEATS = 3
_RUN = "prefect.flow-run"
_DEPLOYED = "tidegauge.deployed"
LOST = "Lost"  # The name of a crashed state. One named Crashed would set the trigger again.


def patience() -> timedelta:
    """How long a run or a worker may be silent before it counts as dead."""
    heartbeat = timedelta(seconds=get_current_settings().flows.heartbeat_frequency or 180)
    return _MISSED_HEARTBEATS * heartbeat


def watch(monitor: Monitor, deployment_id: UUID) -> None:
    """Have the server notice a run that falls silent or never ends, and a lack of workers."""
    deployment = _resource(deployment_id)
    channels = [r.channels[0] for r in merged(channel_routes(monitor)) if r.takes("check_failed")]
    prefix = f"tidegauge-{uuid5(NAMESPACE_URL, monitor.name).hex[:12]}"

    def when(trigger: EventTrigger, headline: str, body: str, *first: Action) -> None:
        alert = watchdog_alert(monitor, headline, body)
        sends = [_action(f"{prefix}-{k}", channel, alert) for k, channel in enumerate(channels)]
        _put(f"tidegauge {monitor.name}: {headline}", trigger, [*first, *sends])

    def run_lacks(expect: set[str], *, after: set[str], within: timedelta) -> EventTrigger:
        return EventTrigger(
            posture=Posture.Proactive,
            match={"prefect.resource.id": f"{_RUN}.*"},
            match_related=deployment,
            for_each={"prefect.resource.id"},
            after={f"{_RUN}.{event}" for event in after},
            expect={event if event == REPORTED else f"{_RUN}.{event}" for event in expect},
            within=max(within, timedelta(seconds=10)),  # Prefect refuses less.
        )

    # A run goes on after it reports a missed window's failure, so that stops no other timer.
    signs_of_life = {"heartbeat", "Completed", "Cancelled", REPORTED}
    when(
        run_lacks(signs_of_life, after={"heartbeat", "Crashed"}, within=patience()),
        "a check was lost",
        "A check ended without a result: its worker died, could not start it, or could not read "
        "its config. The monitor's next run checks any window that was missed.",
        ChangeFlowRunState(state=StateType.CRASHED, name=LOST, message="No heartbeat."),
    )
    endings = {"Completed", "Failed", "Crashed", "Cancelled", LOST}
    when(
        run_lacks({"Running", *endings}, after={"Pending"}, within=monitor.timeout),
        "a check did not start",
        f"A worker took a check and had not started it after {format_duration(monitor.timeout)}. "
        "Check that the worker is running and has free capacity.",
        # Otherwise it would count against its work pool's limit for good.
        ChangeFlowRunState(state=StateType.CRASHED, name=LOST, message="It never started."),
    )
    when(
        run_lacks(endings, after={"Running"}, within=monitor.timeout),
        "a check is stuck",
        f"A check ran for over {format_duration(monitor.timeout)} and is being cancelled, so that "
        "later ones can run. Check that its source responds, or raise timeout.",
        CancelFlowRun(),
    )
    unattended = EventTrigger(
        posture=Posture.Proactive,
        match=deployment,
        for_each={"prefect.resource.id"},  # Without it, Prefect fires without waiting for `after`.
        after={"prefect.deployment.not-ready", _DEPLOYED},
        expect={"prefect.deployment.ready"},
        within=patience(),
    )
    when(unattended, "no worker", "Nothing is running this monitor. Start its worker or serve it.")


def expect_worker(deployment: DeploymentResponse) -> None:
    """Start the wait for a worker. Prefect has no event for a deployment that is never polled."""
    if deployment.status != "READY":
        # Dated by the server's clock, and before any poll that has come since it was read.
        emit(event=_DEPLOYED, resource=_resource(deployment.id), occurred=deployment.updated)


def _resource(deployment_id: UUID) -> dict[str, str]:
    return {"prefect.resource.id": f"prefect.deployment.{deployment_id}"}


def _action(name: str, channel: Channel, alert: Alert) -> CallWebhook | SendNotification:
    """The action that sends the alert. Secrets go in a block, which Prefect stores encrypted."""
    endpoint = endpoint_of(channel)
    if endpoint and endpoint.format != "pagerduty":
        webhook = Webhook(url=endpoint.url, headers=endpoint.headers, verify=endpoint.verify)
        payload = _template(endpoint, alert)
        return CallWebhook(block_document_id=_saved(webhook, name), payload=payload)
    if endpoint:
        headline = alert.title.rpartition(": ")[2].replace(" ", "-")
        block_id = _saved(_pager(endpoint, alert), f"{name}-{headline}")
    elif channel.block:
        block_id = load_notifier(channel.block)._block_document_id  # type: ignore[assignment]
    else:
        block_id = _saved(SlackWebhook(url=channel.address), name)  # It hands any URL to Apprise.
    return SendNotification(block_document_id=block_id, subject=alert.title, body=alert.body)


def _pager(endpoint: Endpoint, alert: Alert) -> Block:
    """A block that holds the whole event, since that has the routing key."""
    headers = {f"header{k}": value for k, value in enumerate(endpoint.headers.values())}
    event = json.dumps(payload_of(endpoint, alert))
    return CustomWebhookNotificationBlock(
        name=alert.title,
        url="{{url}}",
        form_data="{{event}}",
        headers={
            name: f"{{{{{key}}}}}" for name, key in zip(endpoint.headers, headers, strict=True)
        },
        secrets={"url": endpoint.url, "event": event, **headers},
    )


def _saved(block: Block, name: str) -> UUID:
    return block.save(name, overwrite=True)  # type: ignore[return-value]


def _template(endpoint: Endpoint, alert: Alert) -> str:
    """The payload, in which the server gives each firing an id of its own."""
    return json.dumps(payload_of(endpoint, alert)).replace(str(alert.id), "{{ firing.id }}")


def _put(name: str, trigger: EventTrigger, actions: list) -> None:
    """Create or replace an automation, unless it is unchanged: an update drops its timers."""
    with get_client(sync_client=True) as client:
        found = client.read_automations_by_name(name)
        kept = next(
            (old for old in found if (old.trigger, old.actions) == (trigger, actions)), None
        )
        if actions and not kept:
            client.create_automation(AutomationCore(name=name, trigger=trigger, actions=actions))
        for old in found:
            if old is not kept:
                client.delete_automation(old.id)
