"""Estimating how late labels arrive, from how complete each window's labels are."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats, Integers
from tidegauge.windows import FEWEST_ROWS

_COMPLETE, _STOPPED = 0.8, 0.2


@dataclass(frozen=True)
class Arrival:
    """The number of rows and of labels in each window, indexed by the window's age."""

    rows: Integers
    labels: Integers

    @classmethod
    def of(cls, ages: Floats, labelled: NDArray[np.bool_]) -> Self:
        windows = ages.astype(np.int64)
        rows = np.bincount(windows, minlength=1)
        return cls(rows, np.bincount(windows[labelled], minlength=len(rows)))

    @property
    def usual_share(self) -> float:
        """The share of a window's rows that get a label in the end."""
        some = self.labels > 0
        return float(np.quantile(self.labels[some] / self.rows[some], 0.75)) if some.any() else 1

    @property
    def lag(self) -> int | None:
        """The age of the latest window whose labels are about as complete as they get."""
        complete = (self.labels > 0) & (self.labels >= _COMPLETE * self.usual_share * self.rows)
        return int(complete.argmax()) if complete.any() else None

    def overdue(self, due: int) -> range:
        """Return the ages of consecutive windows, from age ``due`` back, that lack most labels."""
        expected, labels = self.usual_share * self.rows[due:], self.labels[due:]
        count = int(np.append(labels > _STOPPED * expected, True).argmax())
        ages = due + np.flatnonzero(expected[:count])
        return range(ages[0], ages[-1] + 1) if expected[:count].sum() >= FEWEST_ROWS else range(0)
