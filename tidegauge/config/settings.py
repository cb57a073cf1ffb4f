"""How two tables are compared, whether they come from files or from a monitor's windows."""

import math
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tidegauge.config.base import Names, Section
from tidegauge.config.detectors import DEFAULT_DETECTORS, Detectors
from tidegauge.config.models import Models
from tidegauge.config.performance import Performance
from tidegauge.detectors.contract import PERMUTATIONS


class Columns(Section):
    """The roles and types of columns, where they cannot be inferred from the values."""

    ignore: Names = ()
    categorical: Names = ()
    numeric: Names = ()
    text: Names = ()
    image: Names = ()
    embedding: Names = ()
    prediction: Names = ()
    target: Names = ()
    key: str | None = None

    @property
    def declared(self) -> set[str]:
        """The columns given a type or a role, which are watched whatever they look like."""
        return {name for part, names in self if part not in ("ignore", "key") for name in names}

    def role_of(self, *names: str) -> Literal["feature", "prediction", "target"]:
        """The role of those columns, which says what a finding in them is about."""
        if set(names) & set(self.target):
            return "target"
        return "prediction" if set(names) & set(self.prediction) else "feature"


class Settings(Section):
    """Everything that decides a verdict, besides the rows and the seed."""

    time_column: str | None = None
    unit: str | None = None
    columns: Columns = Columns()
    performance: Performance | None = None
    models: Models = Models()
    segments: Names = ()
    alpha: Annotated[float, Field(ge=1e-4, lt=1)] = 0.05
    min_effect: Annotated[float, Field(ge=0, le=1)] = 0.0
    detectors: Detectors = DEFAULT_DETECTORS
    permutations: Annotated[int, Field(ge=1, le=100_000)] | None = None
    device: str = "auto"
    max_rows: Annotated[int, Field(ge=1000)] = 1_000_000
    store_values: bool = False

    @model_validator(mode="after")
    def _can_reject(self) -> Self:
        if 1 / (self.permutation_count + 1) > self.alpha:
            raise ValueError(
                f"permutations is {self.permutations}, too few to reach a p-value of alpha "
                f"{self.alpha:g}; use at least {math.ceil(1 / self.alpha) - 1}"
            )
        return self

    @model_validator(mode="after")
    def _names_the_model(self) -> Self:
        performance, columns = self.performance, self.columns
        if performance is None:
            return self
        if len(columns.target) != 1:
            raise ValueError("performance needs the labels' column; name one in columns.target")
        if len(columns.prediction) > 1 and not set(columns.prediction) <= set(self.outputs):
            raise ValueError("performance watches one model; name one column in columns.prediction")
        if not self.outputs:
            raise ValueError("performance needs columns.prediction or performance.score; name one")
        if columns.target[0] in self.outputs:
            raise ValueError("columns.target names the model's own output; name the labels' column")
        if performance.score and performance.task == "regression":
            raise ValueError(
                "performance.score is a class probability, but the task is regression; remove it"
            )
        if performance.labels and not columns.key:
            raise ValueError("performance.labels are joined on columns.key; name that column")
        if ignored := {*self.outputs, *columns.target}.intersection(columns.ignore):
            raise ValueError(f"performance needs {min(ignored)!r}; take it out of columns.ignore")
        return self

    @property
    def prediction(self) -> str | None:
        """The column with the class or value that the model predicted."""
        scores = self.performance.score_columns if self.performance else []
        return next((name for name in self.columns.prediction if name not in scores), None)

    @property
    def outputs(self) -> list[str]:
        """The watched model's prediction and scores."""
        scores = self.performance.score_columns if self.performance else []
        return [name for name in (self.prediction, *scores) if name is not None]

    @property
    def permutation_count(self) -> int:
        """How many permutations to draw: by default 999, or more for a small alpha."""
        return self.permutations or max(PERMUTATIONS, math.ceil(10 / self.alpha) - 1)

    def named_columns(self) -> Iterator[tuple[str, str]]:
        """Each setting that needs a column, with that column's name."""
        unit = None if self.unit in ("row", "period") else self.unit
        single = {"time_column": self.time_column, "unit": unit, "columns.key": self.columns.key}
        yield from ((key, name) for key, name in single.items() if name is not None)
        yield from (("segments", name) for name in self.segments)
        for part, names in self.columns:
            if part not in ("ignore", "key"):
                yield from ((f"columns.{part}", name) for name in names)
