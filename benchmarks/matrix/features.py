"""What is timed. Each feature differs from the default in one thing."""

from dataclasses import dataclass, field

from tidegauge.config.detectors import Detectors


@dataclass(frozen=True)
class Feature:
    """The kind of ``columns`` and of ``store``, the settings, and what is done with them.

    Sizes of more than ``most_rows`` a window are run at 500 rows instead.
    """

    columns: str = "mixed"
    store: str = "parquet"
    settings: dict = field(default_factory=dict)
    job: str = "compare"
    most_rows: int = 10**6


_STORES = ("csv", "jsonl", "json", "arrow", "delta", "sqlite", "postgres", "s3", "function")
_KINDS = ("floats", "integers", "categories", "flags", "timestamps", "embedding")

FEATURES = {
    "default": Feature(),
    **{name: Feature(store=name) for name in (*_STORES, "polars", "pandas")},
    "xlsx": Feature(store="xlsx", most_rows=500),
    "npy": Feature(columns="floats", store="npy"),
    **{name: Feature(columns=name) for name in _KINDS},
    "images": Feature(columns="images", most_rows=100_000),
    "text": Feature(columns="text", settings={"columns": {"text": ["c1"]}}, most_rows=500),
    "all drifted": Feature(columns="drifted"),
    "unit row": Feature(settings={"unit": "row"}),
    "unit entity": Feature(columns="5000 values", settings={"unit": "c1"}),
    "6 segments": Feature(columns="6 values", settings={"segments": ["c1"]}),
    "200 segments": Feature(columns="200 values", settings={"segments": ["c1"]}),
    "watched model": Feature(
        columns="model",
        settings={"columns": {"prediction": ["c1"], "target": ["c2"]}, "performance": {}},
    ),
    **{
        name: Feature(
            settings={"unit": "row", "detectors": [name]},
            most_rows=500 if name in ("mmd", "mmd_fuse") else 100_000 if name == "mmd_d" else 10**6,
        )
        for name in Detectors.model_fields
    },
    "report": Feature(job="report"),
    "backtest": Feature(job="backtest"),
}
