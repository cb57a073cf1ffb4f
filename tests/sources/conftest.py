"""A real PostgreSQL and a real S3-compatible server, on loopback, where they are installed."""

import shutil

import pytest

from tests.servers import bucket, initdb, postgres_running, s3_running
from tests.sources.tables import PASSWORD


@pytest.fixture(scope="session")
def postgres():
    """The URL of an empty database."""
    pytest.importorskip("psycopg")
    if not initdb():
        pytest.skip("PostgreSQL is not installed; .ci/services installs it")
    with postgres_running(PASSWORD) as url:
        yield url


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A Pyarrow file system with the bucket ``lake``, and a source's ``storage`` for it."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed; .ci/services installs it")
    with s3_running(tmp_path_factory.mktemp("s3"), PASSWORD) as storage:
        yield bucket(storage), storage
