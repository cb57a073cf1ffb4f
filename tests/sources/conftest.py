"""A real S3-compatible server, on loopback, where it is installed."""

import shutil

import pytest

from tests.servers import bucket, s3_running
from tests.sources.tables import PASSWORD


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A Pyarrow file system with the bucket ``lake``, and a source's ``storage`` for it."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed; .ci/services installs it")
    with s3_running(tmp_path_factory.mktemp("s3"), PASSWORD) as storage:
        yield bucket(storage), storage
