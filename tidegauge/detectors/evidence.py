"""What a detector reports, and the one place where permutations become a p-value."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tidegauge.errors import InputError


def tail_share(statistics: NDArray[np.floating], values: ArrayLike) -> NDArray[np.float64]:
    """The share of ``statistics`` at least as large as each of ``values``, up to rounding.

    ``statistics`` includes the observed one, so its own share is never zero.

    Examples
    --------
    >>> float(tail_share(np.array([3.0, 1.0, 2.0, 0.0]), 3.0))
    0.25
    """
    if not np.isfinite(statistics).all():
        raise InputError("a test statistic is not finite; rescale the columns with huge values")
    slack = 1e-9 * np.abs(statistics).max()
    below = np.searchsorted(np.sort(statistics), np.subtract(values, slack))
    return (len(statistics) - below) / len(statistics)


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """The outcome of one two-sample test.

    Attributes
    ----------
    statistic
        Larger is more evidence of a difference.
    pvalue
        (1 + permutations at least as extreme) / (1 + permutations).
    null_distribution
        The statistic under each of the design's other permutations, in their order.
    details
        What was actually used, such as the bandwidth, rows and device.
    """

    statistic: float
    pvalue: float
    null_distribution: NDArray[np.float64] = field(repr=False)
    details: dict[str, float | int | str] = field(default_factory=dict)

    @classmethod
    def from_statistics(cls, statistics: NDArray[np.floating], **fields: Any) -> Self:
        """Build from the statistic of every permutation, the observed one first."""
        return cls(
            statistic=float(statistics[0]),
            pvalue=float(tail_share(statistics, statistics[0])),
            null_distribution=statistics[1:].astype(np.float64),
            **fields,
        )

    @property
    def statistics(self) -> NDArray[np.float64]:
        """The statistic of every permutation, the observed one first."""
        return np.append(self.statistic, self.null_distribution)
