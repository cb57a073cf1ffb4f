"""A real Prometheus scrapes the pages, with the config, rules and dashboard in deployments/."""

import json
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.operations.sites import ROOT, day, deployed_long_ago
from tests.operations.test_incidents import monitor_of, result_of
from tests.servers import eventually, running
from tidegauge.config.check import Check
from tidegauge.config.ports import free_port
from tidegauge.monitor.acknowledging import acknowledge
from tidegauge.monitor.listing import list_scheduled
from tidegauge.monitor.recording import record_failure, record_result
from tidegauge.results import Metric, ModelSummary
from tidegauge.status import ModelStatus, MonitorStatus
from tidegauge.ui.metrics import exposition
from tidegauge.ui.server import serving

SHIPPED = ROOT / "deployments" / "prometheus"
DASHBOARD = json.loads((ROOT / "deployments" / "grafana" / "dashboard.json").read_text())
TOKEN, NAME = "a-token-of-some-length", "âge 年龄.v2"

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")),
    reason="Prometheus is not installed; .ci/services installs it",
)


def promtool(*arguments, given: bytes = b"") -> None:
    done = subprocess.run(["promtool", *arguments], input=given, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def fill_store() -> None:
    def record(name, letter, changes=None, **settings):
        check = Check(monitor_of(name=name, **settings), day(1), Path("m.yaml"))
        result = result_of(letter, day(1), check.monitor)
        figures = {"pvalue": 0.03, "current": result.current.model_copy(update={"rows_seen": 40})}
        record_result(check, result.model_copy(update=figures | (changes or {})))

    model = ModelSummary(task="binary", state="healthy", sentence="", metric="f1", loss=0.01)
    performance = {"f1": Metric(reference=0.8, estimated=0.79)}
    record("quiet", ".", {"model": model, "performance": performance})
    record(NAME, "D")
    record("moderate", "m", {"severity": "moderate"})
    record("minor", "m", alerts=[{"webhook": "http://127.0.0.1/unused"}])
    record("tolerated", "m", min_effect=0.1)
    record("invalid", "x")
    record("empty", "?")
    deployed_long_ago("late")
    record("late", ".", schedule="0 6 * * *")
    record("silenced", "D")
    acknowledge("silenced")
    record_failure(Check(monitor_of(name="failed"), day(1), Path("m.yaml")), "it broke")
    list_scheduled(monitor_of(name="new", schedule="0 6 * * *"), Path("m.yaml"))


def configure(folder: Path, pages: str) -> Path:
    """The shipped config, aimed at these pages and with no long waits."""
    config = yaml.safe_load((SHIPPED / "prometheus.yaml").read_text())
    [job] = config["scrape_configs"]
    job["static_configs"] = [{"targets": [pages.removeprefix("http://")]}]
    job["scrape_interval"], config["global"] = "3s", {"evaluation_interval": "500ms"}
    shutil.copytree(SHIPPED, folder)
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    (folder / "token").write_text(f"{TOKEN}\n")
    return folder / "prometheus.yaml"


def test_unknown_figures_have_no_sample_and_free_text_no_label():
    model = ModelStatus(state="unknown", metric="mae", reference=0)
    since = datetime(1970, 1, 2, tzinfo=UTC)
    status = MonitorStatus(
        monitor="m", cause="secret", columns=["secret"], since=since, model=model
    )
    text = exposition([status]).decode()
    found = {
        family.name.removeprefix("tidegauge_"): [sample.value for sample in family.samples]
        for family in text_string_to_metric_families(text)
    }
    assert (found["incident_start_timestamp_seconds"], found["model_score"]) == ([86400], [0])
    for name in ("pvalue", "effect", "window_rows", "model_loss_ratio"):
        assert found[name] == []
    assert "secret" not in text


@needs_prometheus
def test_the_rules_pass_their_unit_tests():
    promtool("test", "rules", SHIPPED / "rules.test.yaml")


@pytest.mark.slow
@needs_prometheus
def test_prometheus_scrapes_alerts_and_answers_the_dashboard(home, tmp_path, monkeypatch):
    monkeypatch.setenv("TIDEGAUGE_UI_TOKEN", TOKEN)
    fill_store()
    address = f"127.0.0.1:{free_port()}"

    def query(expression: str) -> dict[tuple[str, ...], float]:
        asked = {"query": expression.replace("$monitor", ".+")}
        answer = client.get(f"http://{address}/api/v1/query", params=asked).raise_for_status()
        found = answer.json()["data"]["result"]
        return {tuple(each["metric"].values()): float(each["value"][1]) for each in found}

    with serving(port=0) as pages, httpx.Client() as client:
        assert client.get(f"{pages}/metrics").status_code == 401
        scraped = client.get(f"{pages}/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
        promtool("check", "metrics", given=scraped.raise_for_status().content)
        promtool("check", "config", config := configure(tmp_path / "prometheus", pages))
        start = ["prometheus", f"--config.file={config}", f"--web.listen-address={address}"]
        start += [f"--storage.tsdb.path={tmp_path}/data"]
        with running(start, ready=f"http://{address}/-/ready"):
            # Once the first rule has fired twice, all the others have seen the metrics too.
            twice = 'count_over_time(ALERTS{alertname="TidegaugeMajorDrift"}[1m]) > 1'
            eventually(lambda: query(twice), 60)
            alerts = set(query("count by (alertname, alertstate, monitor) (ALERTS)"))
            panels = {
                panel["title"]: [query(target["expr"]) for target in panel["targets"]]
                for panel in DASHBOARD["panels"]
            }
        table = next(panel for panel in DASHBOARD["panels"] if panel["type"] == "table")
        monitor, state = (
            each["properties"][0]["value"] for each in table["fieldConfig"]["overrides"][:2]
        )
        link = monitor[0]["url"].replace("${pages:raw}", pages)
        link = link.replace("${__value.raw:percentencode}", NAME)
        assert NAME in client.get(link, headers=scraped.request.headers).raise_for_status().text

    assert {each for each in alerts if "Unsent" not in each[0]} == {
        ("TidegaugeMajorDrift", "firing", NAME),
        ("TidegaugeModerateDrift", "firing", "moderate"),
        ("TidegaugeMinorDrift", "firing", "minor"),
        ("TidegaugeBadData", "firing", "invalid"),
        ("TidegaugeBadData", "firing", "empty"),
        ("TidegaugeCheckFailed", "firing", "failed"),
        ("TidegaugeCheckOverdue", "firing", "late"),
    }
    assert ("TidegaugeAlertsUnsent", "pending", "minor") in alerts
    assert [title for title, answers in panels.items() if not all(answers)] == []
    assert (panels["Open incidents"], panels["Overdue checks"]) == ([{(): 6}], [{(): 1}])
    assert panels["Model score"] == [
        {("reference", "f1", "quiet"): 0.8, ("estimated", "f1", "quiet"): 0.79}
    ]
    words = state[0]["options"]
    assert {
        name: words[f"{code:.0f}"]["text"] for (name,), code in panels["Monitors"][0].items()
    } == {
        NAME: "Major drift",
        "silenced": "Major drift",
        "moderate": "Moderate drift",
        "minor": "Minor drift",
        "tolerated": "Drift, no alert",
        "invalid": "Invalid data",
        "empty": "Too little data",
        "failed": "Check failed",
        "quiet": "No drift",
        "late": "No drift",
        "new": "Not checked yet",
    }
