"""Automations by which the Prefect server alerts when nothing of ours is alive to do it."""

import json
from datetime import timedelta
from uuid import NAMESPACE_URL, UUID, uuid5

from prefect import get_client
from prefect.blocks.core import Block
from prefect.blocks.notifications import SlackWebhook
from prefect.blocks.webhook import Webhook
from prefect.client.schemas.objects import StateType
from prefect.events.actions import CallWebhook, ChangeFlowRunState, SendNotification
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.settings import get_current_settings

from tidegauge.alerts.channels import headers_of
from tidegauge.alerts.message import Alert, silence_alert
from tidegauge.config.monitor import Monitor
from tidegauge.config.operations import Channel
from tidegauge.flows.failures import REPORTED
from tidegauge.tasks.routes import load_notifier

_MISSED_HEARTBEATS = 3
_LOST = (
    "A check ended without a word: its worker died, or could not start it or read its config. "
    "Retry its flow run in Prefect."
)
_UNATTENDED = "Nothing is running this monitor. Start its worker, or tidegauge serve."


def watch(monitor: Monitor, deployment_id: UUID) -> None:
    """Have the server notice a run that falls silent, and a monitor that no worker polls for."""
    patience = timedelta(
        seconds=_MISSED_HEARTBEATS * (get_current_settings().flows.heartbeat_frequency or 180)
    )
    deployment = {"prefect.resource.id": f"prefect.deployment.{deployment_id}"}
    run = "prefect.flow-run."
    lost = EventTrigger(
        posture=Posture.Proactive,
        match={"prefect.resource.id": f"{run}*"},
        match_related=deployment,
        for_each={"prefect.resource.id"},
        after={f"{run}heartbeat", f"{run}Crashed"},
        expect={f"{run}heartbeat", f"{run}Completed", f"{run}Cancelled", REPORTED},
        within=patience,
    )
    unattended = EventTrigger(
        posture=Posture.Proactive,
        match=deployment,
        after={"prefect.deployment.not-ready"},
        expect={"prefect.deployment.ready"},
        within=patience,
    )
    blocks = [(each, _saved(monitor, index, each)) for index, each in enumerate(monitor.alerts)]

    def tell(headline: str, body: str) -> list:
        alert = silence_alert(monitor.name, headline, body)
        return [_action(channel, block_id, alert) for channel, block_id in blocks]

    # Not named Crashed, which would set the trigger again.
    give_up = ChangeFlowRunState(state=StateType.CRASHED, name="Lost", message="No heartbeat.")
    _put(f"tidegauge {monitor.name}: lost", lost, [give_up, *tell("a check was lost", _LOST)])
    _put(f"tidegauge {monitor.name}: no worker", unattended, tell("no worker", _UNATTENDED))


def _saved(monitor: Monitor, index: int, channel: Channel) -> UUID:
    """The channel as a block, which Prefect stores encrypted."""
    if channel.block:
        block_id = load_notifier(channel.block)._block_document_id
        assert block_id
        return block_id
    block: Block
    if channel.webhook:
        block = Webhook(url=channel.webhook, headers=headers_of(channel))
    else:
        block = SlackWebhook(url=channel.address)  # It hands any URL on to Apprise.
    name = f"tidegauge-{uuid5(NAMESPACE_URL, monitor.name).hex[:12]}-{index}"
    return block.save(name, overwrite=True)  # type: ignore[return-value]


def _action(channel: Channel, block_id: UUID, alert: Alert) -> CallWebhook | SendNotification:
    if not channel.webhook:
        return SendNotification(block_document_id=block_id, subject=alert.title, body=alert.body)
    payload = alert.model_dump(mode="json") | {"id": "{{ firing.id }}"}
    return CallWebhook(block_document_id=block_id, payload=json.dumps(payload))


def _put(name: str, trigger: EventTrigger, actions: list) -> None:
    with get_client(sync_client=True) as client:
        for old in client.read_automations_by_name(name):
            client.delete_automation(old.id)
        if actions:
            client.create_automation(AutomationCore(name=name, trigger=trigger, actions=actions))
