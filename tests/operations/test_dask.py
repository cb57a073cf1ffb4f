"""Placement on a real Dask cluster. Its GPU is a resource label, so no GPU is needed."""

import sys

import pytest

from tests.operations.sites import ROOT, command, day, usually_on
from tests.operations.test_incidents import monitor_of
from tests.servers import running
from tidegauge.config.ports import free_port
from tidegauge.errors import DeviceError, TransientError
from tidegauge.flows.cluster import connected

pytest.importorskip("prefect_dask")
distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster():
    """A scheduler with one plain worker, in this process."""
    with distributed.LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as local:
        yield local


@pytest.mark.slow
@usually_on("sqlite")
def test_only_the_heavy_steps_go_to_the_gpu_worker_and_give_the_same_result(site, cluster, prefect):
    site.configure(detectors=None, dask={"address": cluster.scheduler_address})
    worker = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    worker += ["--resources", "GPU=1", "--name", "gpu", "--host", "127.0.0.1"]
    with (
        running([*worker, "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]),
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=180)
        [gpu] = [a for a, w in client.scheduler_info()["workers"].items() if w["name"] == "gpu"]
        with distributed.get_task_stream(client) as stream:
            remote = site.check(1).result
        placed = [(str(task["key"]).partition("-")[0], task["worker"]) for task in stream.data]
        assert sorted(placed) == [("detect", gpu)] * 3 + [("pretrain", gpu)]

        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ORDERS", str(site.data))
            patch.setenv("DASK_ADDRESS", cluster.scheduler_address)
            patch.setenv("MLFLOW_TRACKING_URI", site.mlflow)
            assert command("run", ROOT / "configs/dask-gpu.yaml", "--as-of", day(1).date()) == 1

    site.configure(detectors=None)
    assert remote == site.check(1).result


@usually_on("sqlite")
@pytest.mark.slow
def test_a_cluster_without_a_gpu_says_so(site, cluster):
    site.configure(dask={"address": cluster.scheduler_address, "wait": "1s"})
    with pytest.raises(DeviceError, match="no Dask worker has the GPU resource"):
        site.check(1)
    assert site.webhook.news == [("opened", "check_failed")]
    site.configure(dask={"address": cluster.scheduler_address}, device="cpu")
    assert site.check(1).result.status == "drift"


def test_a_cluster_maps_in_order(cluster):
    monitor = monitor_of(dask={"address": cluster.scheduler_address}, device="cpu")
    with connected(monitor) as workers:
        assert list(workers.map(sum, ((k, 1) for k in range(20)))) == list(range(1, 21))


def test_a_scheduler_that_is_not_there(monkeypatch):
    monkeypatch.setattr("tidegauge.flows.cluster.CONNECT_SECONDS", 1)
    monitor = monitor_of(dask={"address": f"tcp://127.0.0.1:{free_port()}"})
    with pytest.raises(TransientError, match="no scheduler answers"), connected(monitor):
        pass
