"""Runs in Evidently's own environment: one report for each folder named on standard input."""

import json
import os
import sys
import time
import warnings

os.environ["DO_NOT_TRACK"] = "1"
warnings.simplefilter("ignore")

import pandas as pd  # noqa: E402
from evidently import Report  # noqa: E402
from evidently.presets import DataDriftPreset  # noqa: E402

for line in sys.stdin:
    reference, current = (
        pd.read_parquet(f"{line.strip()}/{n}.parquet") for n in ("reference", "current")
    )
    started = time.perf_counter()
    snapshot = Report([DataDriftPreset()]).run(current, reference)
    seconds = time.perf_counter() - started
    share = snapshot.dict()["metrics"][0]["value"]["share"]
    print(json.dumps({"share": share, "seconds": seconds}), flush=True)
