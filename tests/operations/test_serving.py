"""``tidegauge serve`` through restarts and outages, and the processes of its checks."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest
from prefect.states import Cancelling, Running

from tests.operations.sites import Site, day, flow_runs, table, usually_on
from tests.operations.test_scheduling import QUICK, RARELY, STUCK, due, final_state, reader
from tests.servers import eventually, running
from tidegauge.config.ports import free_port
from tidegauge.monitor import store
from tidegauge.ui.server import serving
from tidegauge.windows import DAY


@contextmanager
def _serve(site, *arguments, env=None):
    start = [sys.executable, "-m", "tidegauge", "serve", site.config, "--pages-port", free_port()]
    log = site.folder / "serve.log"
    with running([*start, *arguments], env=QUICK | (env or {}), log=log) as process:
        yield process


def _deployment(prefect, site):
    return eventually(lambda: [d for d in prefect.read_deployments() if d.name == site.name])[0]


def _is_gone(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@usually_on("sqlite")
@pytest.mark.slow
def test_serve_frees_a_stuck_slot_and_tells_a_crash_from_a_cancellation(site, prefect):
    (site.folder / "stuck.py").write_text(STUCK)
    site.configure(source={"function": "stuck.py:rows"}, schedule=RARELY, catch_up=0)
    flow_id = prefect.create_flow_from_name("tidegauge")
    deployment = prefect.read_deployment(
        prefect.create_deployment(flow_id, site.name, concurrency_limit=1)
    )
    prefect.increment_concurrency_slots(
        [deployment.global_concurrency_limit.name], 1, "concurrency"
    )
    left = prefect.create_flow_run_from_deployment(deployment.id, state=Running()).id

    with _serve(site, "--limit", 2) as serve:
        assert final_state(prefect, left).name == "Lost"
        assert prefect.read_deployment(deployment.id).global_concurrency_limit is None

        cancelled, killed = due(prefect, deployment, 0), due(prefect, deployment, 1)
        first = reader(site)
        assert prefect.read_flow_run(killed).state.is_scheduled()
        assert "forkserver" in " ".join(psutil.Process(first).cmdline()) or sys.platform != "linux"
        prefect.set_flow_run_state(cancelled, Cancelling())
        assert final_state(prefect, cancelled).is_cancelled()
        assert _is_gone(first)

        os.kill(reader(site), signal.SIGKILL)
        assert final_state(prefect, killed).name == "Crashed"
        eventually(lambda: site.webhook.received)

        site.configure(schedule=RARELY, catch_up=0)
        assert final_state(prefect, due(prefect, deployment, -1)).is_completed()

        site.configure(source={"function": "stuck.py:rows"}, schedule=RARELY, catch_up=0)
        stopped = due(prefect, deployment, 2)
        last = reader(site)
        serve.terminate()
        assert serve.wait(60) == 0
        assert prefect.read_flow_run(stopped).state.is_cancelled()
        assert _is_gone(last)
    assert "Traceback" not in (site.folder / "serve.log").read_text()
    failures = [alert for alert in site.webhook.received if alert["status"] == "check_failed"]
    assert [datetime.fromisoformat(alert["window_end"]) for alert in failures] == [day(1)]


@usually_on("sqlite")
@pytest.mark.slow
def test_a_check_dies_with_serve_and_is_made_up_at_its_next_start(site, prefect):
    now = datetime.now(UTC)
    today = now.replace(hour=0, minute=0, second=0, microsecond=0)
    table(today).write_parquet(site.data)
    (site.folder / "stuck.py").write_text(STUCK)
    earlier = max(now - timedelta(minutes=1), today)
    daily = f"{earlier.minute} {earlier.hour} * * *"
    site.configure(source={"function": "stuck.py:rows"}, schedule=daily)
    with _serve(site) as serve:
        deployment = _deployment(prefect, site)
        lost = prefect.create_flow_run_from_deployment(deployment.id).id
        check = reader(site)
        serve.kill()
        eventually(lambda: _is_gone(check))

    site.configure(schedule=daily)
    with _serve(site):
        assert final_state(prefect, lost).name == "Lost"
        eventually(
            lambda: any(run.state.is_completed() for run in flow_runs(prefect, deployment.id))
        )
    assert [(each.window_end, each.status) for each in store.read_checks(site.name)] == [
        (today, "no_drift")
    ]


@pytest.mark.slow
def test_serve_restarts_its_own_server_and_alerts_without_its_store(
    tmp_path, home, webhook, mlflow_server
):
    site = Site(tmp_path, "alone", webhook, mlflow_server)
    table(datetime.now(UTC) + DAY).write_parquet(site.data)
    site.configure(schedule="10s")
    (blocker := tmp_path / "mounted").touch()  # A file, where the store's folder should be.
    port = free_port()
    env = {
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_SERVER_UI_ENABLED": "false",
        "TIDEGAUGE_DATABASE_URL": f"sqlite:///{tmp_path}/mounted/store.db",
    }

    def completed() -> int:
        query = {"flow_runs": {"state": {"type": {"any_": ["COMPLETED"]}}}}
        try:
            return httpx.post(f"http://127.0.0.1:{port}/api/flow_runs/count", json=query).json()
        except httpx.TransportError:
            return 0

    with _serve(site, "--port", port, env=env) as serve:
        assert "mounted" in eventually(lambda: webhook.received, 300)[0]["text"]
        children = psutil.Process(serve.pid).children()
        [server] = [each for each in children if "server" in each.cmdline()]
        server.kill()
        blocker.unlink()
        eventually(completed, 300)
        serve.terminate()
        assert serve.wait(120) == 0


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="checks are forked only on Linux")
def test_the_warm_process_has_no_connection_and_no_thread_that_a_check_needs():
    look = (
        "import tidegauge.flows.preload, pathlib, psutil, threading, torch\n"
        "assert threading.active_count() == 1 and not torch.cuda.is_initialized()\n"
        "assert not psutil.Process().net_connections('all')\n"
        "print(*(each.read_text() for each in pathlib.Path('/proc/self/task').glob('*/comm')))"
    )
    env = os.environ | {"OMP_NUM_THREADS": "1"}  # OpenBLAS stops its own threads for a fork.
    names = subprocess.run([sys.executable, "-c", look], env=env, capture_output=True, check=True)
    assert set(names.stdout.split()[1:]) <= {b"jemalloc_bg_thd", b"polars-ooc-clea"}


def test_the_pages_come_back_at_the_same_port_when_the_usual_one_is_taken(home, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr("tidegauge.ui.server.PAGES_PORT", taken.getsockname()[1])
        with serving() as first:
            pass
        with serving() as second:
            assert second == first
