import os
import signal
from unittest import mock
from uuid import uuid4

import pytest

from tests.operations.sites import Site, Webhook, table


@pytest.fixture(autouse=True)
def _restore_process():
    """Commands set up the process as if it were their own."""
    handler = signal.getsignal(signal.SIGTERM)
    with mock.patch.dict(os.environ):
        yield
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def prefect(prefect_server, monkeypatch):
    """A client of the real server, which this process and its children now use."""
    from prefect import get_client
    from prefect.settings import temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", prefect_server)
    with temporary_settings({"api.url": prefect_server}), get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def webhook():
    with Webhook() as listening:
        yield listening


@pytest.fixture
def site(tmp_path, database, webhook, prefect, mlflow_server):
    made = Site(tmp_path, f"orders-{uuid4().hex[:8]}", webhook, mlflow_server)
    table().write_parquet(made.data)
    made.configure()
    return made


@pytest.fixture
def trainer(prefect):
    """The name and id of a deployment that takes all that a retraining offers. Nothing runs it."""
    from tidegauge.monitor.store import Retraining

    name = uuid4().hex
    schema = {"type": "object", "properties": {field: {} for field in Retraining.model_fields}}
    flow_id = prefect.create_flow_from_name(name)  # Idempotency keys are shared within a flow.
    return f"{name}/fit", prefect.create_deployment(flow_id, "fit", parameter_openapi_schema=schema)


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("tidegauge.monitor.alerts.delivery.PAUSES", (0, 0))
