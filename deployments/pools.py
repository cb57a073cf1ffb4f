"""Create a CPU and a GPU work pool: ``python deployments/pools.py process|docker|kubernetes``.

Each starts from the worker's own default template. Docker needs prefect-docker and Kubernetes
needs prefect-kubernetes. Edit the names below to suit, and run it again to update the pools.
"""

import sys
from typing import Any

from prefect import get_client
from prefect.client.schemas.actions import WorkPoolCreate

IMAGES = {"cpu": "tidegauge:cpu", "gpu": "tidegauge:gpu"}
STATE = "tidegauge-state"  # The Docker volume that keeps SQLite, if PostgreSQL is not used.
MONITORS = "tidegauge-monitors"  # The Docker volume, or the ConfigMap, that holds the configs.
# The Kubernetes Secret with TIDEGAUGE_DATABASE_URL, MLFLOW_TRACKING_URI and the configs' variables.
SECRETS = "tidegauge"


def process(device: str) -> dict[str, Any]:
    from prefect.workers.process import ProcessWorker

    visible = {"CUDA_VISIBLE_DEVICES": "0" if device == "gpu" else "-1"}
    return _with_defaults(ProcessWorker.get_default_base_job_template(), env=visible)


def docker(device: str) -> dict[str, Any]:
    from prefect_docker.worker import DockerWorker

    extra: dict[str, Any] = {"init": True}
    if device == "gpu":
        extra["device_requests"] = [{"Driver": "nvidia", "Count": 1, "Capabilities": [["gpu"]]}]
    return _with_defaults(
        DockerWorker.get_default_base_job_template(),
        image=IMAGES[device],
        image_pull_policy="IfNotPresent",
        volumes=[f"{STATE}:/state", f"{MONITORS}:/monitors:ro"],
        auto_remove=True,
        container_create_kwargs=extra,
    )


def kubernetes(device: str) -> dict[str, Any]:
    from prefect_kubernetes.worker import KubernetesWorker

    template = KubernetesWorker.get_default_base_job_template()
    pod = template["job_configuration"]["job_manifest"]["spec"]["template"]["spec"]
    pod["volumes"] = [{"name": "monitors", "configMap": {"name": MONITORS}}]
    [container] = pod["containers"]
    container["envFrom"] = [{"secretRef": {"name": SECRETS}}]
    # Asked for by name, so that no pod starts without it and forgets its incident on exit.
    store = {"name": SECRETS, "key": "TIDEGAUGE_DATABASE_URL"}
    container["env"] = [{"name": store["key"], "valueFrom": {"secretKeyRef": store}}]
    container["volumeMounts"] = [{"name": "monitors", "mountPath": "/monitors", "readOnly": True}]
    if device == "gpu":
        container["resources"]["limits"]["nvidia.com/gpu"] = "1"
        pod["tolerations"] = [{"key": "nvidia.com/gpu", "operator": "Exists"}]
    return _with_defaults(
        template, image=IMAGES[device], cpu_request="2", memory_request="4Gi", finished_job_ttl=3600
    )


def _with_defaults(template: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    for name, value in defaults.items():
        template["variables"]["properties"][name]["default"] = value
    return template


TEMPLATES = {"process": process, "docker": docker, "kubernetes": kubernetes}


def create(kind: str) -> None:
    with get_client(sync_client=True) as client:
        for device in ("cpu", "gpu"):
            pool = WorkPoolCreate(
                name=f"{kind}-{device}",
                type=kind,
                base_job_template=TEMPLATES[kind](device),
                # Checks on one machine would share its GPU's memory; Kubernetes queues them itself.
                concurrency_limit=1 if device == "gpu" and kind != "kubernetes" else None,
            )
            client.create_work_pool(pool, overwrite=True)
            print(f"Start a worker with: prefect worker start --pool {pool.name}")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in TEMPLATES:
        sys.exit(__doc__)
    create(sys.argv[1])
