"""Which channel hears of what, and when a page is resolved."""

from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4

import pytest
import yaml

from tests.operations.published import FORMATS
from tests.operations.sites import TOKEN, Webhook, command, day, sql, usually_on
from tests.operations.test_incidents import FIXED, monitor_of, result_of
from tests.servers import eventually
from tidegauge.config.check import Check
from tidegauge.errors import InputError
from tidegauge.monitor import store
from tidegauge.monitor.acceptance import accept
from tidegauge.monitor.alerts.delivery import attempt, deliver, why_silent
from tidegauge.monitor.alerts.message import failure_alert, trial_alert
from tidegauge.monitor.recording import record_failure, record_result
from tidegauge.tasks.routes import channel_routes

pytestmark = pytest.mark.usefixtures("home", "no_pauses")
MAJOR = {"min_severity": "major"}


def _run(monitor, letters: str, first: int = 0):
    """As in ``result_of``. Also ! for a failure, + for a new column, and A for an acceptance."""
    for number, letter in enumerate(letters, first):
        check = Check(monitor, day(number), Path("m.yaml"))
        if letter == "A":
            accept(monitor)
            continue
        if letter == "!":
            record_failure(check, "it broke")
        else:
            result = result_of({"+": ".", "*": "m"}.get(letter, letter), day(number), monitor)
            changes = ["`tip` is a new column"] * (letter in "+*")
            record_result(check, result.model_copy(update={"schema_changes": changes}))
        delivery = deliver(monitor, channel_routes(monitor))
    return delivery


def _pager(hook: Webhook, **filters) -> dict:
    return {"webhook": hook.url, "format": "pagerduty", "routing_key": TOKEN, **filters}


def _actions(hook: Webhook) -> str:
    return " ".join(event["event_action"] for event in hook.received)


@pytest.mark.parametrize(
    ("filters", "windows", "kinds"),
    [
        ({}, "mD.+", "opened worse recovered notice"),
        (MAJOR, "m.+", ""),
        (MAJOR, "mD.m.", "opened recovered"),
        (MAJOR, "xm.", "opened recovered"),
        (MAJOR, "!?.", "opened changed recovered"),
        (MAJOR, "DAm.", "opened"),
        ({"statuses": "drift"}, "x.!D.+", "opened recovered"),
        (MAJOR | {"statuses": ["drift", "notice"]}, "*.+", "notice notice"),
    ],
)
def test_a_channel_gets_what_passes_its_filters_and_the_end_of_that(
    webhook, filters, windows, kinds
):
    _run(monitor_of(alerts=[{"webhook": webhook.url, **filters}], windows=FIXED), windows)
    assert " ".join(kind for kind, _ in webhook.news) == kinds
    assert store.read_state("m").outbox == []


def test_a_late_first_alert_stands_alone_and_an_unsent_one_is_explained(webhook):
    monitor = monitor_of(alerts=[{"webhook": webhook.url, **MAJOR}])
    assert _run(monitor, "m").sent == []
    assert "no channel takes minor drift" in why_silent(monitor, result_of("m", day(0), monitor))
    assert len(_run(monitor, "D", 1).sent) == 1
    [alert] = webhook.received
    assert alert["title"] == "m 2025-04-01: major drift"
    assert "began on 2025-03-31." in alert["text"]


def test_news_that_is_sent_without_its_alert_names_no_model(webhook):
    monitor = monitor_of(alerts=[{"webhook": webhook.url, "statuses": "notice"}])
    news = {"notices": {"failed rule 1": "Warning: `tip` has nulls."}}
    record_result(Check(monitor, day(0)), result_of("D", day(0), monitor).model_copy(update=news))
    deliver(monitor, channel_routes(monitor))
    assert webhook.received[0]["title"] == "m 2025-03-31: news"


def test_one_address_listed_twice_takes_what_either_entry_does(webhook):
    entries = [{"webhook": webhook.url, "statuses": each} for each in ("drift", "invalid_data")]
    _run(monitor_of(alerts=entries), "Dx?")
    assert webhook.news == [("opened", "drift"), ("changed", "invalid_data")]


@pytest.mark.parametrize(
    ("windows", "actions"),
    [
        ("+mD.", "trigger trigger resolve"),
        ("DA.", "trigger resolve"),
        ("DAB", "trigger resolve trigger"),
        ("D.?B", "trigger resolve trigger trigger"),
    ],
)
def test_an_incident_has_one_page_which_is_resolved_however_it_ends(webhook, windows, actions):
    _run(monitor_of(alerts=[_pager(webhook)]), windows)
    assert _actions(webhook) == actions
    assert {event["dedup_key"] for event in webhook.received} == {"tidegauge/m"}


@pytest.mark.parametrize(
    ("filters", "windows", "actions"),
    [
        (MAJOR, "!mmD", "trigger resolve trigger"),
        ({"statuses": "check_failed"}, "!DD!", "trigger resolve trigger"),
        (MAJOR, "D!m", "trigger trigger"),
        (MAJOR, "DDD....mD", "trigger resolve trigger"),
        (MAJOR, "DDD.!mD", "trigger resolve trigger resolve trigger"),
    ],
)
def test_a_failures_page_ends_with_the_failure_though_drift_goes_on(
    webhook, filters, windows, actions
):
    _run(monitor_of(alerts=[_pager(webhook, **filters)]), windows)
    assert _actions(webhook) == actions


def test_a_resolve_that_fails_is_owed_until_it_arrives(database, webhook):
    monitor = monitor_of(alerts=[_pager(webhook)])
    _run(monitor, "D")
    webhook.statuses += [500] * 3
    [failure] = _run(monitor, "A.", 1).failures
    assert "did not resolve its PagerDuty incident" in failure
    assert not _run(monitor, "..", 3).failures
    assert _actions(webhook) == "trigger resolve"


def test_accept_resolves_the_page_at_once(webhook, tmp_path):
    config = {"name": "m", "source": {"path": "m.csv"}, "time_column": "t"}
    (path := tmp_path / "m.yaml").write_text(yaml.safe_dump(config | {"alerts": _pager(webhook)}))
    _run(monitor_of(alerts=[_pager(webhook)]), "D")
    command("accept", path)
    assert _actions(webhook) == "trigger resolve"


def test_a_test_alert_passes_any_filter_and_touches_no_other_page(webhook):
    monitor = monitor_of(alerts=[_pager(webhook, statuses="drift")])
    [route] = channel_routes(monitor)
    attempt(route, failure_alert(Check(monitor, day(0), Path()), "no store", "notice"))
    attempt(route, trial_alert("m"))
    assert _actions(webhook) == "trigger resolve"
    [key] = {event["dedup_key"] for event in webhook.received}
    assert key != "tidegauge/m"


@pytest.mark.parametrize("change", ["upgraded", "new URL", "added"])
def test_who_gets_a_recovery_after_a_change(webhook, change):
    with Webhook() as old:
        before = [{"webhook": (webhook if change == "upgraded" else old).url}]
        _run(monitor_of(alerts=before), "D")
        if change == "upgraded":
            sql("DELETE FROM tidegauge_recipients")
        after = before * (change == "added") + [{"webhook": webhook.url}]
        _run(monitor_of(alerts=after), ".", 1)
    assert (("recovered", "no_drift") in webhook.news) == (change != "added")


@usually_on("sqlite")
@pytest.mark.slow
def test_the_watchdog_sends_each_format_once_and_shows_no_secret(database, prefect, monkeypatch):
    from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

    from tidegauge.flows.watchdog import watch
    from tidegauge.tasks.routes import emit

    monkeypatch.setattr("tidegauge.flows.watchdog._MISSED_HEARTBEATS", 10 / 180)
    start = datetime.now(UTC)
    with ExitStack() as stack:
        hooks = {name: stack.enter_context(Webhook()) for name in [*FORMATS, "apprise", "drift"]}
        monkeypatch.setitem(PAGERDUTY_API_LOOKUP, "eu", hooks["apprise"].url)
        channels = [
            {"webhook": hooks["drift"].url, "statuses": "drift"},
            *({"webhook": hooks[n].url, "format": n} for n in ("slack", "teams", "discord")),
            {"webhook": hooks["slack"].url, "format": "slack", **MAJOR},
            _pager(hooks["pagerduty"], headers={"X-Key": TOKEN}),
            {"notify": f"pagerduty://{TOKEN}@{TOKEN}?region=eu"},
        ]
        watch(monitor := monitor_of(name=uuid4().hex, alerts=channels), deployment := uuid4())
        made = [each for each in prefect.read_automations() if monitor.name in each.name]
        for each in made:
            stack.callback(prefect.delete_automation, each.id)
        resource = {"prefect.resource.id": f"prefect.deployment.{deployment}"}
        emit(event="prefect.deployment.not-ready", resource=resource)
        eventually(lambda: all(hooks[name].received for name in [*FORMATS, "apprise"]))

    assert hooks.pop("drift").received == []
    for name, hook in hooks.items():
        [payload] = hook.received
        assert f"{monitor.name}: no worker" in FORMATS.get(name, FORMATS["pagerduty"])(payload)[0]
    page, [headers] = hooks["pagerduty"].received[0], hooks["pagerduty"].headers
    assert page["dedup_key"] == f"tidegauge/{monitor.name}/check_failed"
    assert (page["routing_key"], headers["X-Key"]) == (TOKEN, TOKEN)
    assert headers["Content-Type"] == "application/json"
    blocks = prefect.request("POST", "/block_documents/filter").json()
    ours = [block for block in blocks if block["name"].startswith("tidegauge-")]
    assert ours
    shown = [*made, *ours]
    own = {"filter": {"occurred": {"since": start.isoformat()}}}  # Other tests save plain blocks.
    assert TOKEN not in str(shown) + prefect.request("POST", "/events/filter", json=own).text


@pytest.mark.parametrize(
    ("channel", "remedy"),
    [
        ({"webhook": "https://events.eu.pagerduty.com/v2/enqueue"}, "needs routing_key"),
        ({"webhook": "http://localhost/a", "routing_key": TOKEN}, "add format: pagerduty"),
        ({"notify": "json://localhost", "format": "slack"}, "only a webhook takes format"),
        ({"webhook": "http://localhost/a", "statuses": []}, "at least 1"),
    ],
)
def test_a_channel_that_cannot_work_is_refused(channel, remedy):
    with pytest.raises(InputError, match=remedy) as refusal:
        monitor_of(alerts=[channel])
    assert TOKEN not in str(refusal.value)
