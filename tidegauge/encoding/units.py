"""Numbering the periods or entities whose rows are permuted together."""

import numpy as np
import polars as pl

from tidegauge.detectors.design import Integers
from tidegauge.encoding.levels import factorise

_UNKNOWN = -1


def number_units(keys: pl.Series, reference_rows: int) -> Integers:
    """Each pooled row's unit. The odd unit with rows in both windows counts as one in each.

    Only when many are shared do they stay whole, for the design to pair them.
    """
    labels = factorise(keys)[1] + _UNKNOWN
    before, after = (
        np.bincount(window + 1, minlength=labels.max() + 2)[1:] > 0
        for window in (labels[:reference_rows], labels[reference_rows:])
    )
    if (before & after).sum() <= max(2, min(before.sum(), after.sum()) / 10):
        current = labels[reference_rows:]
        current[current != _UNKNOWN] += len(before)
    return labels


def fill_unknown(
    labels: Integers, reference_rows: int, unit: str, rng: np.random.Generator
) -> Integers:
    """Make a row without an entity its own, and put one without a time in a period at random."""
    for window in (labels[:reference_rows], labels[reference_rows:]):
        unknown = window == _UNKNOWN
        if unit == "period" and not unknown.all():
            window[unknown] = rng.choice(window[~unknown], unknown.sum())
        else:
            window[unknown] = labels.max() + 1 + np.arange(unknown.sum())
    return labels
