"""Columns reduced to small integer codes, and functions of those codes.

Code 0 is null. Every function here takes the pooled count of each code, never a window's.
"""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats, Integers

Codes = NDArray[np.uint8]
Scale = Literal["continuous", "discrete", "nominal"]
"""Codes stand for ranges, for ordered values that often repeat, or for unordered levels."""

NULL = 0
MOST_CODES = 256


def normal_scores(counts: NDArray[np.number]) -> Floats:
    """The standard normal quantile at the middle of each code's ranks; zero for null."""
    values = counts[1:].astype(np.float64)
    middles = (np.cumsum(values) - values / 2 + 0.5) / (values.sum() + 1)
    return np.append(0.0, torch.special.ndtri(torch.from_numpy(middles)).numpy())


def standardised(table: Floats, counts: NDArray[np.number]) -> Floats:
    """Functions of the code, one a column, made mean 0 and variance 1 over the pooled rows.

    They are centred among the rows with a value and are zero for null, so that more nulls alone
    move none of them. A constant one becomes zeros.
    """
    centred = table - counts[1:] @ table[1:] / max(counts[1:].sum(), 1)
    centred[NULL] = 0
    spread = np.sqrt(counts @ centred**2 / max(counts.sum(), 1))
    return centred / np.where(spread > 1e-9, spread, np.inf)


def coarsen(counts: NDArray[np.number], scale: Scale, most: int) -> Integers:
    """Map each code to one of at most ``most`` groups, of which group 0 is null alone.

    Levels keep their own group by frequency. Ordered codes merge with their neighbours, more
    finely in the tails, and a value that many rows share stays apart.
    """
    groups = np.zeros(len(counts), dtype=np.int64)
    seen = counts[1:] > 0
    if scale == "nominal":
        groups[1 + np.argsort(-counts[1:], kind="stable")] = np.arange(1, len(counts))
    elif seen.sum() < most:
        groups[1:] = np.maximum(np.cumsum(seen), 1)
    else:
        reach = np.abs(normal_scores(np.array([0, 5, counts[1:].sum()]))[1]).clip(1, 3.5)
        edges = np.linspace(-reach, reach, most - 2)
        groups[1:] = (
            1 + np.unique(np.digitize(normal_scores(counts)[1:], edges), return_inverse=True)[1]
        )
    return np.minimum(groups, most - 1)
