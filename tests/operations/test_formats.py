"""What alerts say, and each service's payload as a local receiver gets it."""

import json
import logging
import re
import shlex
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.operations.published import FORMATS
from tests.operations.sites import TOKEN, Webhook, command, day
from tests.operations.test_incidents import monitor_of, result_of
from tidegauge import compare
from tidegauge.config.channel import Channel
from tidegauge.config.check import Check
from tidegauge.monitor import store
from tidegauge.monitor.alerts import message
from tidegauge.monitor.alerts.channels import post
from tidegauge.monitor.alerts.delivery import deliver
from tidegauge.monitor.alerts.endpoints import Endpoint, endpoint_of
from tidegauge.monitor.alerts.formats import payload_of
from tidegauge.monitor.recording import record_result
from tidegauge.performance.summary import NO_VERDICT, unjudged
from tidegauge.results import ModelSummary
from tidegauge.tasks.routes import channel_routes
from tidegauge.tracking import RunLink

pytestmark = pytest.mark.usefixtures("home")


def _endpoint(name: str, url: str = "") -> Endpoint:
    return Endpoint(name, url, {"routing_key": TOKEN} if name == "pagerduty" else {})


def _link(url: str) -> RunLink:
    return RunLink(run_id="1", url=url)


def every_sort() -> dict:
    """Alerts for real results, since the repeats came from how those word their summaries."""
    rng = np.random.default_rng(0)

    def rows(count: int = 600, *, shift: float = 0, slope: float = 1) -> pl.DataFrame:
        km, items = rng.normal(size=(2, count))
        minutes = slope * km + rng.normal(0, 0.2, count)
        return pl.DataFrame({"km": km + shift, "items": items, "eta": km, "minutes": minutes})

    reference, check = rows(), Check(monitor_of(name="orders"), day(1), Path("orders.yaml"))
    model = {"columns": {"prediction": "eta", "target": "minutes"}, "performance": {}}
    cases = {
        "drift": (rows().with_columns(pl.col("items") + 2), {}),
        "several": (rows(shift=2).with_columns(pl.col("items") * 100), {}),
        "invalid": (rows().drop("km", "eta"), {}),
        "too little": (rows(3), {}),
        "model worse": (rows(shift=1, slope=-1), model),
        "recovered": (reference, model),
    }
    results = {
        name: compare(reference, current, detectors=["scan"], rng=0, **options)
        for name, (current, options) in cases.items()
    }
    assert results["model worse"].model.state == "worse"
    doubt = unjudged("it has no labels")
    unknown = ModelSummary(task="binary", state="unknown", sentence=doubt, metric="f1")
    news = {"model": unknown, "notices": {NO_VERDICT: doubt}}
    results["unjudged"] = results["drift"].model_copy(update=news)
    alerts = {
        name: message.result_alert(check, each, "worse" if each.alerting else "recovered", None, "")
        for name, each in results.items()
    }
    return alerts | {
        "notice": message.notice_alert(check, results["unjudged"], None),
        "failure": message.failure_alert(check, "No such table.\nNo such table.", "opened"),
        "watchdog": message.watchdog_alert(check.monitor, "no worker", "Start one."),
        "test": message.trial_alert("orders"),
    }


def test_every_sort_of_alert_fits_each_service_and_says_nothing_twice(webhook):
    for alert in every_sort().values():
        versions = [[alert.text]]
        for name, read in FORMATS.items():
            webhook.received.clear()
            post(_endpoint(name, webhook.url), alert)
            versions.append(read(webhook.received[0]))
        headline = alert.title.rpartition(": ")[2]
        for shown in filter(None, versions):
            text = "\n".join(shown).lower()
            for said in [headline, *alert.causes, *alert.notices]:
                assert text.count(said.splitlines()[0].replace("`", "'").lower()) == 1, text
            sentences = [each.strip("- .") for each in re.split(r"\n|\. ", text) if each]
            assert len(sentences) == len(set(sentences)), text


_SIGNS = ["<!channel>", "@everyone", "<at>a</at>", "[a](https://e.example)", "# ", "*", "`", "\n"]
_WORDS = st.lists(st.sampled_from([*_SIGNS, "\U00020000" * 300, "{{", "#" * 300, "\0", "a"]))


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.text("a_ .-\U00020000", max_size=98).map("_{}z".format), st.lists(_WORDS.map("".join)))
@example("\U00020000" * 100, [f"{k}" + "\U00020000" * 400 for k in range(8)])
@example("_" * 100, _SIGNS)
def test_hostile_and_long_names_fit_and_stay_text(name, sentences):
    monitor = monitor_of(name=name, windows={"current": "6h", "timezone": "Asia/Kolkata"})
    words = {"problems": sentences, "schema_changes": sentences}
    words["notices"] = {each: each for each in sentences}
    result = result_of("D", day(1), monitor).model_copy(update=words)
    alert = message.result_alert(Check(monitor, day(1), Path()), result, "worse", None, "")
    for service, read in FORMATS.items():
        shown = read(payload_of(_endpoint(service), alert))
        assert not re.search(r"[@<>\[\]*`{]|://", "".join(shown))
        assert set(alert.commands.values()) <= set(shown)


@pytest.mark.parametrize(
    ("windows", "end", "written"),
    [
        ({"timezone": "America/New_York"}, datetime(2025, 3, 10, 4, tzinfo=UTC), "2025-03-10"),
        (
            {"timezone": "Europe/London", "current": "1h"},
            datetime(2025, 10, 26, 1, tzinfo=UTC),  # The clocks read 01:00 twice.
            "2025-10-26T01:00Z",
        ),
    ],
)
def test_the_commands_run_as_pasted_and_mark_this_window(windows, end, written):
    monitor = monitor_of(name="_web orders_", windows=windows)
    check = Check(monitor, end, Path())
    record_result(check, result_of("D", end, monitor))
    [pending] = store.read_state(monitor.name).outbox
    pasted = re.findall(r": tidegauge (.*)", pending.alert.text)
    assert [command(*shlex.split(each)) for each in pasted] == [0, 0, 0]
    assert f"--to {written} " in pasted[-1]
    assert list(store.read_marks(monitor.name)) == [(check.window.start, end, "expected")]
    assert store.read_status(monitor.name).acknowledged


@pytest.mark.parametrize(
    ("pages", "mlflow", "links"),
    [
        ("https://pages.example", "https://mlflow.example", ["pages.example"]),
        ("http://localhost:5080", "https://mlflow.example", ["mlflow.example", "localhost"]),
        ("http://localhost:5080", "http://127.0.0.1:5000", ["localhost"]),
        (None, "https://mlflow.example", ["mlflow.example"]),
    ],
)
def test_the_text_ends_with_the_best_link(pages, mlflow, links):
    monitor = monitor_of(ui_url=pages, tracking={"uri": mlflow})
    result = result_of("D", day(1), monitor)
    alert = message.result_alert(
        Check(monitor, day(1), Path()), result, "opened", _link(mlflow), ""
    )
    assert re.findall(r"://([\w.]+)", alert.text) == links
    assert alert.text.endswith(alert.url or mlflow)
    assert (alert.mlflow_run_url, bool(alert.url)) == (mlflow, bool(pages))


_SLACK = "https://hooks.slack.com/services/T1/B2/c3"
_DISCORD = f"https://discord.com/api/webhooks/{'1' * 18}/{'a' * 64}"
_TEAMS = (
    "https://a.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/"
    "b1/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=c2"
)


@pytest.mark.parametrize(
    ("channel", "service", "url"),
    [
        ({"webhook": _SLACK}, "slack", _SLACK),
        ({"webhook": _SLACK, "format": "json"}, "json", _SLACK),
        ({"webhook": _TEAMS}, "teams", _TEAMS),
        ({"webhook": _DISCORD}, "discord", _DISCORD),
        ({"webhook": f"{_DISCORD}/slack"}, "json", f"{_DISCORD}/slack"),
        ({"notify": "slack://T1/B2/c3"}, "slack", _SLACK),
        ({"notify": "slack://xoxb-1-2-abc/#ml"}, "slack", "https://slack.com/api/chat.postMessage"),
        ({"notify": "slack://T1/B2/c3/#ml/#data"}, None, None),
        ({"notify": _TEAMS}, "teams", _TEAMS),
        ({"notify": f"{_DISCORD}?thread=7"}, "discord", f"{_DISCORD}?thread_id=7"),
    ],
)
def test_a_service_is_known_by_its_address(channel, service, url):
    endpoint = endpoint_of(Channel.parse(channel))
    assert (endpoint and endpoint.format, endpoint and endpoint.url) == (service, url)


def test_an_apprise_url_for_pagerduty_triggers_updates_and_resolves(webhook, monkeypatch, caplog):
    from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

    caplog.set_level(logging.DEBUG)
    with Webhook() as elsewhere, Webhook() as chat:
        monkeypatch.setitem(PAGERDUTY_API_LOOKUP, "eu", webhook.url)
        monkeypatch.setitem(PAGERDUTY_API_LOOKUP, "us", elsewhere.url)
        urls = f"pagerduty://{TOKEN}@key?region=eu&group=ml, {chat.url.replace('http', 'json')}"
        monitor = monitor_of(alerts={"notify": urls})
        for number, letter in enumerate("mD."):
            check = Check(monitor, day(number), Path())
            record_result(check, result_of(letter, day(number), monitor))
            assert not deliver(monitor, channel_routes(monitor)).failures
    assert (len(elsewhere.received), len(chat.received)) == (0, 3)
    opened, worse, resolved = webhook.received
    assert all(map(FORMATS["pagerduty"], [opened, worse]))
    assert [each["payload"]["severity"] for each in (opened, worse)] == ["warning", "critical"]
    assert (worse["payload"]["source"], worse["payload"]["group"]) == ("m", "ml")
    assert opened["dedup_key"] == worse["dedup_key"]
    shared = {"routing_key": TOKEN, "dedup_key": opened["dedup_key"]}
    assert resolved == shared | {"event_action": "resolve"}
    assert TOKEN not in caplog.text


class _SlackAPI(BaseHTTPRequestHandler):
    """It answers 200 whatever is wrong."""

    def do_POST(self):
        self.server.received.append(self.rfile.read(int(self.headers["Content-Length"])))
        error = self.server.statuses.pop(0) if self.server.statuses else None
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"ok": not error, "error": error}).encode())


@pytest.mark.parametrize(
    ("error", "whole", "is_owed"),
    [
        ("not_in_channel", [True], True),
        ("service_unavailable", [True, True], False),
        ("invalid_blocks", [True, False], False),
    ],
)
def test_slack_refuses_a_bot_by_an_error_code(monkeypatch, no_pauses, error, whole, is_owed):
    from apprise.plugins.slack import NotifySlack

    with Webhook(error) as slack:
        slack.RequestHandlerClass = _SlackAPI
        monkeypatch.setattr(NotifySlack, "api_url", slack.url + "/{}")
        monitor = monitor_of(alerts={"notify": "slack://xoxb-1-2-abc/#ml"})
        record_result(Check(monitor, day(0), Path()), result_of("D", day(0), monitor))
        failures = deliver(monitor, channel_routes(monitor)).failures
    assert [b"it moved" in each for each in slack.received] == whole
    assert (error in str(failures), bool(store.read_state("m").outbox)) == (is_owed, is_owed)


def test_a_login_in_the_pages_address_reaches_no_alert(monkeypatch):
    monkeypatch.setenv("TIDEGAUGE_UI_URL", f"https://ana:{TOKEN}@pages.example")
    assert message.watchdog_alert(monitor_of(), "a", "b").url == "https://pages.example/monitors/m"
