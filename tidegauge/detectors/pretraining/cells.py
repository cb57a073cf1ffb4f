"""The sample of rows that is pretrained on, and what their features do not say about them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from tidegauge.detectors.design import Design, Floats, Integers

if TYPE_CHECKING:
    from torch import Tensor

_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**20, 2**12, 2**16


@dataclass(frozen=True, kw_only=True, eq=False)
class Cells:
    """Some of the pooled rows, with their numbers at full precision.

    Features hold ranks or clipped values, in which a total is no longer the sum of its parts.

    Attributes
    ----------
    rows
        Their positions among the pooled rows.
    numbers
        Rows x numeric columns, in the columns' own units. Null is NaN.
    number_features
        The feature that stands for each of those columns.
    owners
        For each feature, a label of its column. The features of one column are masked together.
    ranked
        Whether the features of numbers are their ranks, and not the numbers themselves.
    """

    rows: Integers
    numbers: Floats
    number_features: Integers
    owners: Integers
    ranked: bool = True

    @classmethod
    def of_array(cls, pooled: Tensor, rows: Integers, centre: ArrayLike = 0) -> Self:
        """Every feature is a column of numbers, from which ``centre`` was taken."""
        numbers = pooled[rows].cpu().double().numpy() + np.asarray(centre)
        each = np.arange(pooled.shape[1])
        return cls(rows=rows, numbers=numbers, number_features=each, owners=each, ranked=False)


def sample_size(features: int) -> int:
    """How many rows are sampled, so that the cost does not grow with the windows."""
    return int(np.clip(_VALUES // features, _FEWEST_ROWS, _MOST_ROWS))


def sample_design(design: Design, features: int) -> Design:
    """The design with its bins cut to one greatest length, which keeps them exchangeable."""
    places = np.arange(len(design.rows)) - design.offsets[design.row_bins]
    rows_up_to = np.cumsum(np.bincount(places))
    return design.subset(places < max(int(np.sum(rows_up_to <= sample_size(features))), 1))
