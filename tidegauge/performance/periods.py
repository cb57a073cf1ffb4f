"""The labelled rows, grouped by their window."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats

OLDER_PERIODS = 8


@dataclass(frozen=True)
class Periods:
    """The labelled rows by period, oldest first. Older periods may merge several windows.

    Attributes
    ----------
    rows
        The indices of each period's labelled rows.
    ages
        Each period's age, which is infinite for the rows without a time.
    windows
        How many windows each period stands for.
    """

    rows: list[NDArray[np.int64]]
    ages: Floats
    windows: Floats

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def sizes(self) -> NDArray[np.int64]:
        return np.array([len(rows) for rows in self.rows])

    def means(self, values: Floats) -> Floats:
        """Each period's mean of values that are in the order of ``rows``."""
        return np.add.reduceat(values, self.sizes.cumsum() - self.sizes) / self.sizes

    def row_means(self, values: Floats) -> Floats:
        return np.repeat(self.means(values), self.sizes)

    def known(self, lag: float) -> NDArray[np.int64]:
        """For each period, count the periods that had labels by then, at that label ``lag``."""
        return (self.ages >= self.ages[:, None] + lag).sum(axis=1) * np.isfinite(self.ages)


def split_periods(ages: Floats, labelled: NDArray[np.bool_], recent: int) -> Periods:
    """Make a period of each of the ``recent`` latest windows, and merge older ones into a few."""
    rows = np.flatnonzero(labelled)
    distinct, position = np.unique(
        np.nan_to_num(ages[rows], nan=np.inf, posinf=np.inf), return_inverse=True
    )
    dated = distinct[np.isfinite(distinct)]
    older = np.array_split(np.arange(recent, len(dated)), OLDER_PERIODS)
    groups = [*np.arange(len(dated))[:recent, None], *older, np.arange(len(dated), len(distinct))]
    groups = [group for group in reversed(groups) if len(group)]
    members = [rows[(position >= group[0]) & (position <= group[-1])] for group in groups]
    nearest = np.array([distinct[group[0]] for group in groups])
    sizes = np.array([len(group) for group in groups], float)
    return Periods(members, nearest, np.where(np.isfinite(nearest), sizes, recent))
