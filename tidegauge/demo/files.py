"""The files that the demo and the guides start from."""

from importlib.resources import files
from pathlib import Path

from tidegauge.demo.deliveries import deliveries
from tidegauge.demo.orders import orders

EXAMPLE = "late-delivery"
NAMES = ("orders.parquet", "deliveries.parquet", "late.py", "late.yaml")


def write_files(folder: Path, name: str = EXAMPLE) -> None:
    """Write ``NAMES``. The example's monitor, registered model and flow are all called ``name``."""
    folder.mkdir(parents=True, exist_ok=True)
    orders().write_parquet(folder / "orders.parquet")
    deliveries().write_parquet(folder / "deliveries.parquet")
    for file in ("late.py", "late.yaml"):
        text = (files("tidegauge.demo") / "example" / file).read_text("utf-8")
        (folder / file).write_text(text.replace(EXAMPLE, name), "utf-8")
