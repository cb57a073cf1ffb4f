"""Which values are rare, and so may not appear in a model, a sentence or a chart."""

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from tidegauge.detectors.design import Floats, Integers

COMMON_ROWS = 5
"""A value is rare if fewer rows than this hold it, in both windows together."""


def common_values(values: pl.Series) -> pl.Series:
    """The values that are not rare, the commonest first."""
    counts = values.drop_nulls().alias("value").value_counts(name="rows")
    common = counts.filter(pl.col("rows") >= COMMON_ROWS)
    return common.sort("rows", "value", descending=[True, False])["value"]


def blur(ordered: Floats, values: ArrayLike) -> Floats:
    """Some values of a sorted column, with the rare ones rounded as far as nearby rows differ.

    The few rows at either end are first replaced by the next one in.

    >>> blur(np.array([12.5, 23, 31, 44, 57.25, 63, 70, 81, 96, 1e9]), [57.25, 1e9]).tolist()
    [60.0, 60.0]
    """
    if len(ordered) < 2 * COMMON_ROWS:
        return np.zeros(np.shape(values))
    rows = np.searchsorted(ordered, values).clip(COMMON_ROWS - 1, len(ordered) - COMMON_ROWS)
    steps = _steps(ordered, rows, COMMON_ROWS)
    with np.errstate(all="ignore"):
        return np.where(steps, (ordered[rows] / steps).round() * steps + 0, ordered[rows])


def cuts_before(ordered: Floats, rows: Integers) -> Floats:
    """A cut near the gap before each of those rows, from which no rare value can be read.

    The middle of the gap is rounded as far as nearby rows differ, so a cut beside a common value
    stays in its gap. It is never a round number, which a value stored in another width could cross.
    """
    if len(ordered) < COMMON_ROWS:
        return np.empty(0)
    middles = (np.nan_to_num([ordered[rows - 1], ordered[rows]]) / 2).sum(axis=0)
    steps = _steps(ordered, rows - 1, COMMON_ROWS - 1).clip(1e-300)
    return np.unique((np.floor(middles / steps) + np.exp(-1)) * steps)


def _steps(ordered: Floats, rows: Integers, shifts: int) -> Floats:
    """The power of ten under half the narrowest span of ``COMMON_ROWS`` rows around each row.

    The spans start at the row and at each of the ``shifts - 1`` before it.
    """
    starts = (rows[..., None] - np.arange(shifts)).clip(0, len(ordered) - COMMON_ROWS)
    low, high = np.nan_to_num([ordered[starts], ordered[starts + COMMON_ROWS - 1]]) / 2
    with np.errstate(divide="ignore"):  # A common value has a span, and so a step, of zero.
        return 10 ** np.floor(np.log10((high - low).min(axis=-1)))
