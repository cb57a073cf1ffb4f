"""Automations by which the Prefect server alerts when nothing of ours is alive to do it."""

import json
from datetime import timedelta
from uuid import NAMESPACE_URL, UUID, uuid5

from prefect import get_client
from prefect.blocks.core import Block
from prefect.blocks.notifications import SlackWebhook
from prefect.blocks.webhook import Webhook
from prefect.client.schemas.objects import StateType
from prefect.events.actions import (
    Action,
    CallWebhook,
    CancelFlowRun,
    ChangeFlowRunState,
    SendNotification,
)
from prefect.events.schemas.automations import AutomationCore, EventTrigger, Posture
from prefect.settings import get_current_settings

from tidegauge.config.monitor import Monitor
from tidegauge.config.operations import Channel
from tidegauge.flows.failures import REPORTED
from tidegauge.monitor.alerts.channels import headers_of
from tidegauge.monitor.alerts.message import Alert, monitor_alert
from tidegauge.tasks.routes import load_notifier
from tidegauge.windows import format_duration

_MISSED_HEARTBEATS = 3
_RUN = "prefect.flow-run"


def watch(monitor: Monitor, deployment_id: UUID) -> None:
    """Have the server notice a run that falls silent or never ends, and a lack of workers."""
    heartbeat = timedelta(seconds=get_current_settings().flows.heartbeat_frequency or 180)
    patience = _MISSED_HEARTBEATS * heartbeat
    deployment = {"prefect.resource.id": f"prefect.deployment.{deployment_id}"}
    blocks = [(each, _saved(monitor, index, each)) for index, each in enumerate(monitor.alerts)]

    def when(trigger: EventTrigger, headline: str, body: str, *first: Action) -> None:
        alert = monitor_alert(monitor.name, headline, body, kind="notice", status="check_failed")
        sends = [_action(channel, block_id, alert) for channel, block_id in blocks]
        _put(f"tidegauge {monitor.name}: {headline}", trigger, [*first, *sends])

    def run_lacks(expect: set[str], *, after: set[str], within: timedelta) -> EventTrigger:
        return EventTrigger(
            posture=Posture.Proactive,
            match={"prefect.resource.id": f"{_RUN}.*"},
            match_related=deployment,
            for_each={"prefect.resource.id"},
            after={f"{_RUN}.{event}" for event in after},
            expect={REPORTED, *(f"{_RUN}.{event}" for event in expect)},
            within=within,
        )

    signs_of_life = {"heartbeat", "Completed", "Cancelled"}
    when(
        run_lacks(signs_of_life, after={"heartbeat", "Crashed"}, within=patience),
        "a check was lost",
        "A check ended without a word: its worker died, or could not start it or read its config. "
        "Retry its flow run in Prefect.",
        # Not named Crashed, which would set the trigger again.
        ChangeFlowRunState(state=StateType.CRASHED, name="Lost", message="No heartbeat."),
    )
    endings = {"Completed", "Failed", "Crashed", "Cancelled", "Lost"}
    when(
        run_lacks(endings, after={"Running"}, within=monitor.timeout),
        "a check is stuck",
        f"A check ran for over {format_duration(monitor.timeout)} and is being cancelled, so that "
        "later ones can run. See whether its source answers, or raise timeout.",
        CancelFlowRun(),
    )
    unattended = EventTrigger(
        posture=Posture.Proactive,
        match=deployment,
        for_each={"prefect.resource.id"},  # Without it, Prefect fires without waiting for `after`.
        after={"prefect.deployment.not-ready"},
        expect={"prefect.deployment.ready"},
        within=patience,
    )
    when(unattended, "no worker", "Nothing is running this monitor. Start its worker or serve it.")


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
