"""A watched model's metrics, and the verdict on it."""

from datetime import datetime
from typing import Literal

from tidegauge.results.findings import Segment
from tidegauge.results.record import Record

ModelState = Literal["healthy", "unknown", "worse"]
"""From best to worst."""

METRIC_NAMES = {
    "accuracy": "accuracy", "roc_auc": "ROC AUC", "f1": "F1", "precision": "precision",
    "recall": "recall", "mae": "MAE", "rmse": "RMSE",
}  # fmt: skip


def format_metric(value: float) -> str:
    """Three significant digits, or all of a whole number's.

    >>> format_metric(0.97), format_metric(1234.5)
    ('0.970', '1,234')
    """
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e12 else f"{value:#.3g}"


class Metric(Record):
    """One metric of the watched model. A figure is None while it is unknown or undefined.

    Attributes
    ----------
    estimated, interval
        The metric estimated without the window's labels, and a 90% interval for its realized value.
    realized
        Its value on the window's rows that have labels. Later checks bring it up to date.
    """

    reference: float | None = None
    estimated: float | None = None
    interval: tuple[float, float] | None = None
    realized: float | None = None


class SegmentPerformance(Segment):
    """The model's metrics in one segment of the window. They have no intervals."""

    rows: int
    labelled: int
    performance: dict[str, Metric]


class PastPerformance(Record):
    """An earlier window's value of the metric that decides the verdict, as of this check."""

    start: datetime
    end: datetime
    realized: float
    estimated: float | None = None


class ModelSummary(Record):
    """Whether the watched model is worse than on its reference, and the evidence for that.

    Attributes
    ----------
    metric, loss
        The watched metric that lost most, and the share of the model's skill that it lost.
    usual
        That metric in the reference's median window, which the loss is measured from.
    basis
        Whether labels confirm the verdict, or it is based on the estimate alone.
    worse_windows
        The ends of the latest windows that show the loss, by their labels or their estimate.
    rows, labelled
        How many of the window's rows the model scored, and how many of them have labels.
    label_lag
        How many seconds before the window's end the labels were last complete.
    uncovered
        The share of the window's rows that are unlike any labelled ones.
    notes
        Caveats about these figures.
    """

    task: Literal["binary", "multiclass", "regression"]
    state: ModelState
    sentence: str
    metric: str
    usual: float | None = None
    loss: float | None = None
    basis: Literal["estimated", "realized"] = "estimated"
    worse_windows: list[datetime] = []
    rows: int = 0
    labelled: int = 0
    label_lag: float | None = None
    uncovered: float | None = None
    segments: list[SegmentPerformance] = []
    past: list[PastPerformance] = []
    notes: list[str] = []
