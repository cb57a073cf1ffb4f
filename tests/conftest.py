"""Tests touch no real home, server or telemetry, and share the servers that they start."""

import os
import shutil
import tempfile
from uuid import uuid4

import pytest

from tests.servers import initdb, mlflow_running, postgres_running, prefect_running
from tests.sources.tables import PASSWORD
from tidegauge.config.environment import NO_TELEMETRY
from tidegauge.config.process import spare_the_collector

spare_the_collector()

# Prefect reads its settings when it is imported, which may be before any fixture runs.
_PREFECT_HOME = tempfile.mkdtemp(prefix="prefect-")
for _name in [
    name for name in os.environ if name.startswith(("PREFECT_", "MLFLOW_", "TIDEGAUGE_"))
]:
    del os.environ[_name]
os.environ.update(NO_TELEMETRY, PREFECT_HOME=_PREFECT_HOME)


def pytest_collection_modifyitems(items):
    """Mark as slow PostgreSQL's repeats of the tests that SQLite runs.

    The store's own tests always run on both.
    """
    quick = {item.nodeid for item in items if not item.get_closest_marker("slow")}
    for item in items:
        kind = item.callspec.params.get("database") if hasattr(item, "callspec") else None
        twin = item.nodeid.replace("postgresql", "sqlite")
        if kind == "postgresql" and twin in quick and item.path.name != "test_store.py":
            item.add_marker(pytest.mark.slow)


def pytest_unconfigure():
    shutil.rmtree(_PREFECT_HOME, ignore_errors=True)


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    os.environ["TIDEGAUGE_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A ``TIDEGAUGE_HOME`` for this test alone."""
    monkeypatch.setenv("TIDEGAUGE_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def postgres():
    """The URL of a database on a real PostgreSQL server."""
    pytest.importorskip("psycopg")
    if not initdb():
        pytest.skip("PostgreSQL is not installed; .ci/services installs it")
    with postgres_running(PASSWORD) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, home, monkeypatch):
    """The kind of this test's own store, which is not created yet."""
    if request.param == "postgresql":
        server, name = request.getfixturevalue("postgres"), f"store_{uuid4().hex}"
        import psycopg

        with psycopg.connect(server, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        monkeypatch.setenv("TIDEGAUGE_DATABASE_URL", f"{server.rpartition('/')[0]}/{name}")
    return request.param


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    """The URL of a real MLflow server."""
    with mlflow_running(tmp_path_factory.mktemp("mlflow")) as url:
        yield url


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """The API URL of a real Prefect server, which is quick to miss a worker."""
    quick = {
        "PREFECT_SERVER_SERVICES_FOREMAN_LOOP_SECONDS": "2",
        "PREFECT_SERVER_SERVICES_FOREMAN_DEPLOYMENT_LAST_POLLED_TIMEOUT_SECONDS": "8",
    }
    with prefect_running(tmp_path_factory.mktemp("prefect"), **quick) as url:
        yield url
