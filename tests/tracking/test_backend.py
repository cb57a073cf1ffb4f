import re
import socket
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import uuid4

import httpx
import psutil
import pytest

from tests import checks
from tests.servers import running
from tidegauge import tracking
from tidegauge.cli.ui import ui
from tidegauge.config.operations import Tracking
from tidegauge.config.ports import free_port
from tidegauge.errors import InputError, TransientError
from tidegauge.tracking.backend import Backend

PASSWORD = "hunter2-planted"


def fails(port, kind):
    """Open a run on a broken server, and return all that a log would show of the error."""
    monitor = checks.monitor(tracking={"uri": f"http://ana:{PASSWORD}@127.0.0.1:{port}"})
    with pytest.raises(kind, match=f"MLflow at http://127.0.0.1:{port}") as caught:
        checks.open_run(checks.invalid().result, monitor, check_id="x")
    shown = "".join(traceback.format_exception(caught.value))
    assert PASSWORD not in shown
    return shown


def test_the_store_is_the_configured_one_then_the_environments_then_the_homes(home, monkeypatch):
    assert Backend.of(Tracking()).file == home / "mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"https://ana:{PASSWORD}@mlflow.test/team/")
    assert (
        Backend.of(Tracking()).link("1", "a").url.partition("?")[0]
        == "https://mlflow.test/team/#/experiments/1/runs/a/artifacts/report.html"
    )
    store = Backend.of(Tracking(uri=f"postgresql://ana:{PASSWORD}@db/m", ui_url="https://m.test"))
    assert (store.address, store.ui) == ("postgresql://db/m", "https://m.test")
    assert PASSWORD not in repr(store)


def test_a_refused_connection_is_transient():
    assert "refused" in fails(free_port(), TransientError)


@pytest.mark.parametrize(
    ("uri", "kind", "told"),
    [
        ("ana:{password}@127.0.0.1:{port}", InputError, "lacks a scheme"),
        ("htp://ana:{password}@127.0.0.1:{port}", InputError, "check tracking.uri"),
        ("mysql+cymysql://ana:{password}@127.0.0.1:{port}/m", InputError, "needs a package"),
        ("sqlite:///{folder}", TransientError, "unable to open"),
    ],
)
def test_a_store_that_cannot_work_is_explained_without_its_password(uri, kind, told, tmp_path):
    uri = uri.format(password=PASSWORD, port=free_port(), folder=tmp_path)
    with pytest.raises(kind, match=told) as caught:
        checks.open_run(
            checks.invalid().result, checks.monitor(tracking={"uri": uri}), check_id="x"
        )
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize("limit", ["request", "deadline"])
def test_a_hung_server_is_given_up_on(limit, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1" if limit == "request" else "600")
    monkeypatch.setattr(tracking, "_OPEN_SECONDS", 600 if limit == "request" else 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        shown = fails(silent.getsockname()[1], TransientError)
    assert ("timed out" if limit == "request" else "did not answer within 1 s") in shown


@pytest.mark.parametrize(
    ("status", "kind"), [(401, InputError), (403, InputError), (503, TransientError)]
)
def test_a_refusal_is_told_from_an_outage(status, kind):
    class Answer(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        assert str(status) in fails(server.server_port, kind)


def test_no_secret_is_saved_linked_or_printed(mlflow_server, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_server.replace("//", f"//ana:{PASSWORD}@"))
    monitor = checks.monitor(
        name=uuid4().hex,
        source={"url": f"postgresql://ana:{PASSWORD}@db/shop", "table": "orders"},
        alerts=[{"webhook": f"https://hooks.test/{PASSWORD}"}],
    )
    tracking.save(checks.drifted(), monitor, tmp_path / "check", check_id="x", report="")
    link = checks.upload(tmp_path / "check", monitor)
    logged = httpx.get(f"{mlflow_server}/api/2.0/mlflow/runs/get?run_id={link.run_id}").text
    assert "orders at postgresql://db/shop" in logged
    assert link.url.startswith(mlflow_server)
    assert PASSWORD not in logged + "".join(capfd.readouterr())
    assert not any(PASSWORD.encode() in file.read_bytes() for file in tmp_path.rglob("*.*"))


@pytest.mark.slow
def test_ui_serves_the_default_store_on_loopback_only(tmp_path):
    monitor = checks.monitor(name=uuid4().hex)
    link = checks.log(checks.invalid(), monitor, report="<p>report</p>")
    port = free_port()
    command = [sys.executable, "-m", "tidegauge", "ui", "--port", str(port)]
    with running(command, ready=f"http://127.0.0.1:{port}/health", log=tmp_path / "log") as process:
        query = {"run_uuid": link.run_id, "path": "report.html"}
        report = httpx.get(f"http://127.0.0.1:{port}/get-artifact", params=query, timeout=60)
        assert report.text == "<p>report</p>"
        sockets = [
            s for p in psutil.Process(process.pid).children(True) for s in p.net_connections()
        ]
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}
        with pytest.raises(InputError, match="choose another with --port"):
            ui(port=port)
        children = psutil.Process(process.pid).children(True)
        url = re.search(r"pages are at (http://127\.0\.0\.1:\d+)", (tmp_path / "log").read_text())[
            1
        ]
        assert f'href="http://127.0.0.1:{port}"' in httpx.get(url).text
        process.terminate()
        assert psutil.wait_procs(children, timeout=60)[1] == []


def test_ui_links_to_a_server_that_is_configured(tmp_path, home):
    port, env = free_port(), {"MLFLOW_TRACKING_URI": f"https://ana:{PASSWORD}@mlflow.test"}
    command = [sys.executable, "-m", "tidegauge", "ui", "--pages-port", port]
    with running(command, ready=f"http://127.0.0.1:{port}/health", env=env, log=tmp_path / "log"):
        overview = httpx.get(f"http://127.0.0.1:{port}").text
    assert 'href="https://mlflow.test"' in overview
    assert "No monitor has been checked" in overview
    assert PASSWORD not in (tmp_path / "log").read_text()
