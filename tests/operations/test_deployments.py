"""The files in deployments/, run where they can be and otherwise held to their schemas."""

import asyncio
import runpy
import subprocess
import sys

import pytest
import yaml

from tests.operations import image
from tests.operations.sites import ROOT
from tidegauge.config.environment import NO_TELEMETRY
from tidegauge.flows.servers import LEASES_ON_DISK

FOLDER = ROOT / "deployments"
POOLS = runpy.run_path(f"{FOLDER}/pools.py")


@pytest.mark.slow
def test_prefect_yaml_deploys_onto_the_process_pools(prefect):
    POOLS["create"]("process")
    deploy = [sys.executable, "-m", "prefect", "--no-prompt", "deploy", "--all"]
    subprocess.run(deploy, cwd=FOLDER, check=True)
    for name, pool in {"orders-production": "process-cpu", "orders": "process-gpu"}.items():
        deployment = prefect.read_deployment_by_name(f"tidegauge/{name}")
        assert (deployment.work_pool_name, deployment.pull_steps or None) == (pool, None)
        assert set(deployment.parameter_openapi_schema["properties"]) >= set(deployment.parameters)
        prefect.delete_deployment(deployment.id)


def _job(worker, template):
    """What the worker would start for a flow run."""
    from prefect.client.schemas.objects import FlowRun

    made = worker.job_configuration.from_template_and_values(template, {})
    job = asyncio.run(made)
    job.prepare_for_flow_run(FlowRun(name="orders", flow_id="0" * 32))
    return job


def test_the_docker_pool_asks_for_a_gpu(prefect):
    worker = pytest.importorskip("prefect_docker.worker").DockerWorker
    from docker.types import HostConfig

    POOLS["create"]("docker")
    job = _job(worker, prefect.read_work_pool("docker-gpu").base_job_template)
    host = HostConfig(version="1.43", binds=job.volumes, **job.container_create_kwargs)
    assert host["DeviceRequests"][0]["Capabilities"] == [["gpu"]]
    assert (job.image, host["Binds"][0]) == ("tidegauge:gpu", "tidegauge-state:/state")


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_the_kubernetes_job_meets_its_schema(prefect, device):
    worker = pytest.importorskip("prefect_kubernetes.worker").KubernetesWorker
    schemas = pytest.importorskip("kubernetes_validate")

    POOLS["create"]("kubernetes")
    manifest = _job(
        worker, prefect.read_work_pool(f"kubernetes-{device}").base_job_template
    ).job_manifest
    pod = manifest["spec"]["template"]["spec"]
    for misplaced in (
        "parallelism",
        "completions",
    ):  # By Prefect's own template; the API drops them.
        pod.pop(misplaced, None)
    schemas.validate(manifest, schemas.utils.latest_version(), strict=True)
    limits = pod["containers"][0]["resources"].get("limits", {})
    assert limits.get("nvidia.com/gpu") == {"gpu": "1"}.get(device)
    assert [volume["name"] for volume in pod["volumes"]] == ["monitors"]
    variables = {each["name"]: each for each in pod["containers"][0]["env"]}
    assert "secretKeyRef" in variables["TIDEGAUGE_DATABASE_URL"]["valueFrom"]
    assert "PREFECT__FLOW_RUN_ID" in variables


def test_the_compose_file_meets_its_schema():
    jsonschema = pytest.importorskip("jsonschema")
    schemas = pytest.importorskip("check_jsonschema.builtin_schemas")
    compose = yaml.safe_load((FOLDER / "compose.yaml").read_text())
    jsonschema.validate(compose, schemas.get_builtin_schema("vendor.compose-spec"))
    published = [port for each in compose["services"].values() for port in each.get("ports", [])]
    assert [port.partition(":")[0] for port in published] == ["127.0.0.1"] * 3


def test_the_image_has_the_settings_that_the_commands_give_their_own_servers():
    expected = NO_TELEMETRY | {"PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": LEASES_ON_DISK}
    assert image.environment().items() >= expected.items()
