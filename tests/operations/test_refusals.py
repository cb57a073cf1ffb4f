"""Channels of each kind that refuse an alert, or ask for a pause."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest
from prefect.blocks import notifications as blocks

from tests.operations.sites import TOKEN, day
from tests.operations.test_incidents import monitor_of, result_of
from tidegauge.config.check import Check
from tidegauge.demo.inbox import Inbox, _Handler
from tidegauge.monitor import store
from tidegauge.monitor.alerts import delivery
from tidegauge.monitor.recording import record_result
from tidegauge.tasks.routes import channel_routes

pytestmark = pytest.mark.usefixtures("home", "no_pauses")
LONG = {"problems": [f"`{letter * 280}` is missing" for letter in "abcde"]}


class _Judging(_Handler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        status, self.server.requests = self.server.judge(text), self.server.requests + 1
        if status == 200:
            self.server.received.append(text)
        if status:  # Otherwise it hangs up.
            self.send_response(status)
            self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()
            self.wfile.write(b"ok")


@pytest.fixture
def service():
    """It answers each body with the status that its ``judge`` gives."""
    with Inbox() as server:
        server.RequestHandlerClass = _Judging
        server.judge, server.retry_after, server.requests = lambda _: 200, "", 0
        yield server


def _saved(request, block) -> dict:
    request.getfixturevalue("prefect")
    block.save(name := uuid4().hex)
    return {"block": f"{block.get_block_type_slug()}/{name}"}


@pytest.fixture(params=["webhook", "apprise", "apprise block", "webhook block"])
def channel(request, service) -> dict:
    url = f"{service.url}/{TOKEN}"
    match request.param:
        case "webhook":
            return {"webhook": url}
        case "apprise":
            return {"notify": url.replace("http", "json")}
        case "apprise block":
            return _saved(request, blocks.SlackWebhook(url=url.replace("http", "json")))
    text = {"title": "{{subject}}", "text": "{{body}}"}
    return _saved(request, blocks.CustomWebhookNotificationBlock(name="n", url=url, json_data=text))


def _check(channel: dict, number: int, letter: str, **changes) -> list[str]:
    monitor = monitor_of(alerts=[channel])
    result = result_of(letter, day(number), monitor).model_copy(update=changes)
    record_result(Check(monitor, day(number), Path()), result)
    return delivery.deliver(monitor, channel_routes(monitor)).failures


@pytest.mark.parametrize("status", [400, 403, 413, 422])
def test_an_alert_refused_for_good_blocks_no_other_and_its_loss_is_told(service, channel, status):
    service.judge = lambda text: status if "major drift" in text else 200
    [owed] = _check(channel, 0, "D")
    assert f"the next run sends again: it answered {status}" in owed
    [lost] = _check(channel, 1, ".")
    assert 'will not get "m 2025-03-31: major drift"' in lost
    assert not _check(channel, 2, "x")
    assert ["rejected an earlier alert" in text for text in service.received] == [True, False]
    assert not store.read_state("m").outbox
    assert TOKEN not in owed + lost


@pytest.mark.parametrize("status", [None, 401, 429, 503])
def test_an_outage_loses_nothing(service, channel, status):
    service.judge = lambda text: status if "major drift" in text else 200
    assert _check(channel, 0, "D")
    assert _check(channel, 1, ".")
    service.judge = lambda _: 200
    assert not _check(channel, 2, ".")
    assert ["it moved" in text for text in service.received] == [True, False]


def test_an_alert_that_is_too_long_arrives_in_short(service, channel, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", service.url)  # So the short form has no link.
    service.judge = lambda text: 413 if "aaa" in text else 200
    assert not _check(channel, 0, "x", **LONG)
    assert "invalid data" in service.received[0]


def test_a_service_that_refuses_without_a_status_gets_the_short_form(service):
    service.judge = lambda text: None if "aaa" in text else 200
    assert not _check({"notify": service.url.replace("http", "json")}, 0, "x", **LONG)
    assert "invalid data" in service.received[0]


def test_apprise_cuts_a_rejected_text_to_the_services_limit(service, monkeypatch):
    monkeypatch.setattr("apprise.plugins.custom_json.NotifyJSON.body_maxlen", 1024)
    service.judge = lambda text: 400 if len(json.loads(text)["message"]) > 1024 else 200
    assert not _check({"notify": service.url.replace("http", "json")}, 0, "x", **LONG)
    assert ("aaa" in service.received[0], service.requests) == (True, 2)


def test_the_pagerduty_block_keeps_its_summary_within_the_limit(request, service, monkeypatch):
    from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

    monkeypatch.setitem(PAGERDUTY_API_LOOKUP, "us", service.url)
    block = blocks.PagerDutyWebHook(integration_key="a", api_key="b")
    assert not _check(_saved(request, block), 0, "x", **LONG)
    payload = json.loads(service.received[0])["payload"]
    assert "invalid data" in payload["summary"]
    assert len(payload["summary"]) <= 1024 < len(str(payload["custom_details"]))


def test_the_discord_block_keeps_within_the_limit(request, service, monkeypatch):
    monkeypatch.setattr("apprise.plugins.discord.NotifyDiscord.notify_url", service.url)
    service.judge = lambda text: 200 if 0 < len(json.loads(text)["content"]) <= 2000 else 400
    block = blocks.DiscordWebhook(webhook_id="1" * 18, webhook_token="t" * 64)
    changes = LONG | {"schema_changes": [letter * 280 for letter in "fghij"]}
    assert not _check(_saved(request, block), 0, "x", **changes)
    assert "invalid data" in service.received[0]


def test_a_resolve_that_is_rejected_holds_up_no_page(service):
    pager = {"webhook": service.url, "format": "pagerduty", "routing_key": TOKEN}
    service.judge = lambda text: 400 if '"resolve"' in text else 200
    assert not _check(pager, 0, "D")
    with store.editing_state("m") as state:
        state.incident = None  # As when a drift is accepted.
    [failure] = _check(pager, 5, "x")
    assert "did not resolve its PagerDuty incident: it answered 400" in failure
    assert len(service.received) == 2


@pytest.mark.parametrize(
    ("header", "pauses"),
    [
        ("7", [7, 7]),
        ("1.5", [1.5, 3]),
        (timedelta(seconds=25), [pytest.approx(15, abs=10)] * 2),
        ("3600", []),
        (timedelta(hours=1), []),
        *[(unusable, [1, 3]) for unusable in ("", "soon", "-5", "nan", timedelta(hours=-1))],
    ],
)
def test_retry_after_sets_the_pause_or_ends_the_attempts(service, monkeypatch, header, pauses):
    slept: list[float] = []
    monkeypatch.setattr(delivery, "PAUSES", (1, 3))
    monkeypatch.setattr(delivery, "time", SimpleNamespace(sleep=slept.append))
    if isinstance(header, timedelta):
        header = format_datetime(datetime.now(UTC) + header, usegmt=True)
    service.judge, service.retry_after = lambda _: 429, header
    assert _check({"webhook": service.url}, 0, "D")
    assert (slept, service.requests) == (pauses, len(pauses) + 1)
    assert len(store.read_state("m").outbox) == 1
