"""How a model's outputs and labels are read, and how much worse it may get."""

from os import PathLike
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from tidegauge.config.base import Duration, Names, Section, nearest
from tidegauge.config.source import RowSource

METRICS = {
    "classification": ("accuracy", "roc_auc", "f1", "precision", "recall"),
    "regression": ("mae", "rmse"),
}


def _classes_as_text(given: Any) -> Any:
    """YAML reads a class such as 1 or true as a number or a boolean."""
    return {str(k): column for k, column in given.items()} if isinstance(given, dict) else given


def _as_source(given: Any) -> Any:
    return {"path": str(given)} if isinstance(given, str | PathLike) else given


class Performance(Section):
    """Watches the model whose ``columns.prediction`` and ``columns.target`` are named.

    Attributes
    ----------
    score
        The column with the probability of class 1, or a mapping from classes to columns.
    labels
        A source with ``columns.key`` and the target. By default the rows' own target is used.
    label_delay
        How long after a row its label may arrive. By default it is learned from the labels.
    task
        Classification or regression. By default it is inferred from the values.
    metrics
        The metrics whose loss raises an alert. By default ROC AUC and accuracy, or MAE.
    tolerance
        The smallest loss that raises an alert, as a share of the model's skill on the reference.
    """

    score: Annotated[str | dict[str, str] | None, BeforeValidator(_classes_as_text)] = None
    labels: Annotated[RowSource | None, BeforeValidator(_as_source)] = None
    label_delay: Duration | None = None
    task: Literal["classification", "regression"] | None = None
    metrics: Names = ()
    tolerance: Annotated[float, Field(gt=0, lt=1)] = 0.05

    @field_validator("metrics")
    @classmethod
    def _are_known(cls, metrics: tuple[str, ...]) -> tuple[str, ...]:
        known = [name for names in METRICS.values() for name in names]
        for name in metrics:
            if name not in known:
                raise ValueError(f"{name!r} is not a metric, {nearest(name, known)}")
        return metrics

    @property
    def score_columns(self) -> list[str]:
        return [self.score] if isinstance(self.score, str) else list((self.score or {}).values())
