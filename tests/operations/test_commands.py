"""The command line as a user meets it: its own process, and nothing set up."""

import json
import os
import re
import sqlite3
import stat

import pytest
from prefect.settings import temporary_settings

from tests.operations.sites import (
    ROOT,
    TOKEN,
    Site,
    command,
    day,
    sql,
    table,
    tidegauge,
    usually_on,
)
from tests.sources.tables import PASSWORD as DATABASE_PASSWORD
from tidegauge.config.ports import free_port
from tidegauge.demo.orders import END, orders
from tidegauge.errors import TidegaugeError, TransientError
from tidegauge.monitor.store.tables import metadata

PASSWORD = "pl4nted-passw0rd"


@usually_on("sqlite")
@pytest.mark.slow
def test_the_demo_and_then_a_run_with_no_servers(tmp_path, home, database, webhook):
    user, elsewhere = tmp_path / "user", tmp_path / "elsewhere"
    for folder in (user, elsewhere):
        folder.mkdir()
    del os.environ["PREFECT_HOME"]
    story = "No drift", "is probably worse", "`vehicle`", "is worse", "Retraining started"
    for version in (2, 4):
        demo = tidegauge("demo", env={"HOME": str(user)}, cwd=elsewhere)
        assert (demo.returncode, demo.stderr) == (0, "")
        ending = f"/{version} is now @champion", "recovered", "has helped"
        assert re.search(".*".join(story + ending), " ".join(demo.stdout.split())), demo.stdout
    assert stat.S_IMODE(home.stat().st_mode) == 0o700
    miles = tidegauge(
        "run", home / "demo/orders.yaml", "--as-of", END.date(), env={"HOME": str(user)}
    )
    assert (miles.returncode, "`distance_km`" in miles.stdout) == (1, True)

    site = Site(tmp_path, "shop", webhook, f"sqlite:///{home}/mlflow.db")
    table().write_parquet(site.data)
    arguments = site.configure(tracking=None), "--as-of", "2025-04-02", "--json"
    run = tidegauge("run", *arguments, env={"HOME": str(user)}, cwd=elsewhere)
    assert (run.returncode, json.loads(run.stdout)["status"]) == (1, "drift")
    assert (site.logged(), webhook.news) == (["drift"], [("opened", "drift")])
    assert not [*elsewhere.iterdir(), *user.glob(".prefect")]
    with sqlite3.connect(home / "prefect/prefect.db") as prefect:
        states = prefect.execute("select state_type from flow_run").fetchall()
    assert states == [("COMPLETED",)] * 13  # Of the two retrainings, only the last is kept.


def test_a_mistake_in_the_config_exits_2_with_no_traceback(tmp_path):
    (tmp_path / "m.yaml").write_text("name: m\nsorce: {path: x.csv}")
    run = tidegauge("run", "m.yaml", "--json", cwd=tmp_path)
    assert (run.returncode, run.stdout) == (2, "")
    assert run.stderr == "tidegauge: m.yaml: unknown key 'sorce', did you mean 'source'?\n"


@usually_on("sqlite")
def test_a_prefect_server_that_is_down_is_an_alert(site, no_pauses):
    down = f"http://me:{PASSWORD}@127.0.0.1:{free_port()}/api"
    with temporary_settings({"api.url": down}), pytest.raises(TransientError) as error:
        command("run", site.config)
    assert site.webhook.news == [("opened", "check_failed")]
    assert PASSWORD not in f"{error.value} {site.webhook.received}"


@usually_on("sqlite")
@pytest.mark.parametrize(
    "name",
    [
        "minimal",
        "fixed-reference",
        "extending",
        pytest.param("production", marks=pytest.mark.slow),
        pytest.param("database", marks=pytest.mark.slow),
    ],
)
def test_the_example_configs(site, monkeypatch, name):
    orders().write_parquet(site.data)
    with sqlite3.connect(site.folder / "shop.db") as database:
        orders().to_pandas().to_sql("orders", database, index=False)
    monkeypatch.setenv("ORDERS", str(site.data))
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{site.folder}/shop.db")
    monkeypatch.setenv("ALERT_URL", site.webhook.url)
    monkeypatch.setenv("SLACK_URL", site.webhook.url.replace("http", "json"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", site.mlflow)
    code = command("run", ROOT / f"configs/{name}.yaml", "--as-of", END.date())
    assert code == 1 or (code, name) == (0, "database")  # One day in its week is drifted.
    assert len(site.webhook.received) == (2 if name == "production" else 0)


def test_every_example_config_is_run_by_a_test():
    names = {path.stem for path in (ROOT / "configs").glob("*.yaml")}
    assert names == {
        "minimal",
        "production",
        "fixed-reference",
        "database",
        "dask-gpu",
        "extending",
    }


def test_secrets_are_in_no_log_parameter_artifact_or_report(
    site, prefect, home, monkeypatch, capfd, caplog, no_pauses, tmp_path_factory
):
    from prefect.logging.handlers import APILogHandler

    from tidegauge.tasks import detect

    monkeypatch.setattr(detect.pull, "retries", 0)
    monkeypatch.setenv("FOLDER", PASSWORD)
    (site.folder / PASSWORD).mkdir()
    table().write_parquet(site.folder / PASSWORD / "orders.parquet")
    (site.folder / "leaky.py").write_text(f"def rows(start, end): 1 / {{}}['x://me:{PASSWORD}@db']")
    site.webhook.statuses += [500] * 3
    closed = f"127.0.0.1:{free_port()}"
    sources = [
        {"url": f"postgresql://me:{PASSWORD}@{closed}/shop", "table": "orders"},
        {"url": f"postgresql://me:${{FOLDER}}@{closed}/shop", "table": "orders"},
        {"function": "leaky.py:rows"},
        {"path": "${FOLDER}/absent.parquet"},
    ]
    errors = []
    for source in sources:
        with pytest.raises(TidegaugeError) as error:
            command("run", site.configure(source=source), "--as-of", day(1).date())
        errors.append(str(error.value))
    site.configure(source={"path": "${FOLDER}/orders.parquet"}, detectors=None)
    assert command("run", site.config, "--as-of", day(1).date(), "--json") == 1
    APILogHandler().flush()

    assert site.logged() == ["drift"]
    told = f"{errors} {capfd.readouterr()} {caplog.text} {site.webhook.received}".encode()
    base = tmp_path_factory.getbasetemp()
    stores = [home, *base.glob("prefect[0-9]*"), *base.glob("mlflow[0-9]*")]
    kept = b"".join(f.read_bytes() for each in stores for f in each.rglob("*") if f.is_file())
    assert b"absent.parquet" in kept
    assert b"<html" in kept
    kept += str([sql(f"SELECT * FROM {name}") for name in metadata.tables]).encode()
    for secret in (PASSWORD, TOKEN, DATABASE_PASSWORD):
        assert secret.encode() not in told
        assert secret.encode() not in kept
