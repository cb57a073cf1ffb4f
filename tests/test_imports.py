"""torch takes seconds to import, so only training and testing may import it."""

import subprocess
import sys

SCRIPT = """
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tidegauge.config.load import load_monitor
from tidegauge.errors import InputError

rows = (f"2025-01-{day:02},{day * row}" for day in range(1, 29) for row in range(30))
Path("rows.csv").write_text("\\n".join(["at,amount", *rows]))
Path("monitor.yaml").write_text(
    "name: orders\\nsource: {path: rows.csv}\\ntime_column: at\\n"
    "detectors: {ssl_c2st_m: {pretraining: {width: 8}}, ctt: {oversampling: 1}, scan: {}}\\n"
)
monitor = load_monitor("monitor.yaml")
assert monitor.detectors["ssl_c2st_m"].pretraining.width == 8
assert not {"torch", "numba"} & set(sys.modules), "a config imports torch or numba"

import tidegauge.cli.run

assert not {"numba", "sqlalchemy"} & set(sys.modules), "these would delay Prefect's start"

import tidegauge.api
import tidegauge.monitor.catch_up
from tidegauge.history import assess
from tidegauge.monitor.checking import pull
from tidegauge.reading import Past

bounds = monitor.bounds(datetime(2025, 1, 29, tzinfo=UTC))
samples = pull(monitor, bounds, None, Past(), None)
assert len(samples.current.frame) == 30
assess(samples.timeline, samples.schema, alpha=0.01)
Path("wide.csv").write_text(("x," * 10_000 + "x\\n") * 3)
with pytest.raises(InputError, match="the limit is 10,000"):
    tidegauge.compare("wide.csv", "wide.csv")

assert "torch" not in sys.modules, "a step before the detectors imports torch"
"""


def test_loading_a_config_and_reading_do_not_import_torch(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
