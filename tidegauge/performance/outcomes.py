"""A model's predictions and the true labels of some rows, as arrays."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats, Mask

Rows = Mask | NDArray[np.int64] | slice


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """Predictions and labels. Classes are numbered from 0, and of two, 1 is the positive one.

    Attributes
    ----------
    classes
        How many there are, or 0 for a regression.
    predicted, actual
        Each row's class or value. ``actual`` is NaN where there is no label.
    scores
        Rows x classes: the model's probabilities, if it gives any.
    """

    classes: int
    predicted: Floats
    actual: Floats
    scores: Floats | None = None

    def __len__(self) -> int:
        return len(self.predicted)

    def __getitem__(self, rows: Rows) -> Self:
        scores = None if self.scores is None else self.scores[rows]
        return replace(
            self, predicted=self.predicted[rows], actual=self.actual[rows], scores=scores
        )

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.actual)

    @property
    def truth(self) -> Floats:
        """For labelled rows: one-hot classes, or the absolute and the squared error.

        Every metric is a function of these, so their expected values give its estimate.
        """
        if self.classes:
            return (self.actual[:, None] == np.arange(self.classes)).astype(np.float64)
        errors = np.abs(self.actual - self.predicted)
        return np.column_stack([errors, errors**2])
