"""A store that real checks have filled, and the status pages on it."""

import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from unittest import mock

import pytest
import yaml

from tests import checks
from tests.operations.sites import Webhook, deployed_long_ago
from tidegauge.errors import InputError
from tidegauge.ui.server import serving

NAME = "âge _ 年龄.v2"
BROKEN = {"name": "broken", "columns": {"key": "<b>absent"}}


@dataclass(frozen=True)
class Pages:
    url: str
    folder: Path
    alerts: list[dict]


@pytest.fixture(scope="module")
def pages(tmp_path_factory, prefect_server, mlflow_server):
    """``NAME`` has a quiet day and then a drifted one. The check of ``BROKEN`` fails."""
    from prefect.settings import temporary_settings

    from tidegauge.flows.check import check_window

    folder = tmp_path_factory.mktemp("pages")
    checks.table().write_parquet(folder / "rows.parquet")
    with (
        mock.patch.dict(os.environ, TIDEGAUGE_HOME=str(folder / "home")),
        temporary_settings({"api.url": prefect_server}),
        serving(port=0) as url,
        Webhook() as webhook,
    ):
        shared = {"time_column": "at", "windows": {"reference": "28d"}, "detectors": ["scan"]}
        shared |= {"alerts": [{"webhook": webhook.url}], "tracking": {"uri": mlflow_server}}
        shared |= {"ui_url": url, "schedule": "0 6 * * *"}
        shared["source"] = {"path": "rows.parquet"}
        for file, own in {"a": {"name": NAME}, "b": BROKEN}.items():
            config = shared | own
            deployed_long_ago(own["name"])
            (folder / f"{file}.yaml").write_text(yaml.safe_dump(config))
        for end in (checks.AS_OF - timedelta(1), checks.AS_OF):
            check_window(str(folder / "a.yaml"), end)
        with pytest.raises(InputError):
            check_window(str(folder / "b.yaml"), checks.AS_OF)
        yield Pages(url, folder, webhook.received)
