"""Runs in NannyML's own environment: its estimate and band for each window of scored tables.

python performance_worker.py TABLE... writes a JSON file beside each table.
"""

import json
import os
import sys
import warnings
from pathlib import Path

os.environ["NML_DISABLE_USAGE_LOGGING"] = os.environ["DO_NOT_TRACK"] = "1"
warnings.simplefilter("ignore")

import nannyml  # noqa: E402
import pandas as pd  # noqa: E402

pd.options.future.infer_string = False  # DLE cannot read the strings of pandas 3.


class ByWindow(nannyml.chunk.Chunker):
    def _split(self, data):
        return [
            nannyml.chunk.Chunk(
                str(window), rows, start_index=rows.index[0], end_index=rows.index[-1]
            )
            for window, rows in data.groupby("window")
        ]


def estimates(table):
    """CBPE for a classifier and DLE for a regression, with their default settings."""
    shared = {"y_pred": "predicted", "y_true": "actual", "chunker": ByWindow()}
    if "score" in table:
        table = table.astype({"predicted": int, "actual": int})
        metrics = ["accuracy", "roc_auc"]
        estimator = nannyml.CBPE(metrics, "score", problem_type="classification_binary", **shared)
    else:
        metrics = ["mae"]
        features = [name for name in table if name not in ("window", "actual", "predicted")]
        names = {name: f"feature_{index}" for index, name in enumerate(features)}
        table = table.rename(columns=names)  # LightGBM refuses some characters.
        estimator = nannyml.DLE(list(names.values()), metrics=metrics, **shared)
    estimator.fit(table[table.window < 0].reset_index(drop=True))
    served = table[table.window >= 0].drop(columns="actual").reset_index(drop=True)
    found = estimator.estimate(served).filter(period="analysis").to_df()
    fields = ["value", "lower_confidence_boundary", "upper_confidence_boundary"]
    return {
        name: dict(zip(found["chunk"]["key"], found[name][fields].values.tolist(), strict=True))
        for name in metrics
    }


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.with_suffix(".json").write_text(json.dumps(estimates(pd.read_parquet(path))))
