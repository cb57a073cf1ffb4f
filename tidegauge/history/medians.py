"""Medians and quantiles that skip NaN. NumPy's take many times as long on short arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def median(values: NDArray[np.floating]) -> Any:
    """As ``np.nanmedian`` along the first axis.

    >>> median(np.array([[1, np.nan], [2, np.nan], [np.nan, np.nan]])).tolist()
    [1.5, nan]
    """
    if not len(values):
        return np.full(values.shape[1:], np.nan)[()]
    ordered, known = np.sort(values, axis=0), (values == values).sum(axis=0)
    others = np.indices(values.shape[1:], sparse=True)
    return (ordered[(known - 1) // 2, *others] + ordered[known // 2, *others]) / 2


def quantiles(values: NDArray[np.floating], levels: list[float]) -> NDArray[np.floating]:
    """As ``np.nanquantile`` of a vector."""
    ordered = np.sort(values[~np.isnan(values)])
    if not len(ordered):
        return np.full(len(levels), np.nan)
    return np.interp(np.multiply(levels, len(ordered) - 1), np.arange(len(ordered)), ordered)
