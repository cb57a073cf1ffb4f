"""A real PostgreSQL and a real S3-compatible server, on loopback, where they are installed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from pyarrow.fs import S3FileSystem

from tests.servers import eventually, free_port, running
from tests.sources.tables import PASSWORD


@pytest.fixture(scope="session")
def postgres():
    """The URL of an empty database."""
    pytest.importorskip("psycopg")
    installed = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not (initdb := next(filter(None, installed), None)):
        pytest.skip("PostgreSQL is not installed; .ci/services installs it")
    programs, port = Path(initdb).resolve().parent, free_port()
    # PostgreSQL refuses to run as root.
    demoted = ["setpriv", "--reuid=nobody"] if os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if demoted:
            shutil.chown(folder, "nobody")
        data = f"--pgdata={folder}/data"
        login = ["--username=monitor", f"--pwfile={folder}/password", "--auth=scram-sha-256"]
        setup = [
            *demoted,
            programs / "initdb",
            data,
            *login,
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run(setup, check=True, capture_output=True, cwd=folder)
        place = ["-h", "127.0.0.1", "-p", str(port)]
        zone = ["-c", "timezone=Asia/Tokyo", "-c", "fsync=off"]
        with running(
            [*demoted, programs / "postgres", "-D", f"{folder}/data", "-k", "", *place, *zone]
        ):
            ready = [programs / "pg_isready", "--quiet", *place]
            eventually(lambda: subprocess.run(ready).returncode == 0, 60)
            yield f"postgresql://monitor:{PASSWORD}@127.0.0.1:{port}/postgres"
            stop = [*demoted, programs / "pg_ctl", "stop", data, "--mode=immediate"]
            subprocess.run(stop, capture_output=True, cwd=folder)


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A Pyarrow file system with the bucket ``lake``, and a source's ``storage`` for it."""
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS is not installed; .ci/services installs it")
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    endpoint = f"http://127.0.0.1:{port}"
    command = ["weed", "mini", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-webdav=false", "-admin.ui=false", "-s3.port.iceberg=0"]
    command += [f"-s3.port={port}", f"-s3.port.grpc={free_port()}", "-master.volumeSizeLimitMB=64"]
    for part in ("master", "volume", "filer", "admin"):
        command += [f"-{part}.port={free_port()}", f"-{part}.port.grpc={free_port()}"]
    keys = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": PASSWORD}
    with (
        pytest.MonkeyPatch.context() as patch,
        running(command, ready=f"{endpoint}/healthz", env=keys),
    ):
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        store = S3FileSystem(
            access_key="reader",
            secret_key=PASSWORD,
            region="us-east-1",
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        )
        store.create_dir("lake")
        yield (
            store,
            {
                "endpoint_url": endpoint,
                "region": "us-east-1",
                "access_key_id": "reader",
                "secret_access_key": PASSWORD,
            },
        )
