"""Choosing which part of a column to draw, when it has several."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from tidegauge.check_state import Prepared
from tidegauge.detectors.design import Integers
from tidegauge.detectors.variables import MOST_CODES, NULL, Codes
from tidegauge.encoding.columns import Number
from tidegauge.encoding.media import Media
from tidegauge.report.columns import BinnedColumn, bin_column
from tidegauge.report.formatting import number

_BANDS = 5


def bin_most_changed(prepared: Prepared, name: str, bins: int, rows: Integers) -> BinnedColumn:
    """Bin those rows of a column. If it has several parts, use the one that changed most."""
    split, variables = int(np.sum(rows < prepared.reference_rows)), prepared.encoding.variables
    codes = {v: prepared.codes[v, rows] for v, part in enumerate(variables) if part.name == name}
    # Brightness or length tells a reader more than a principal component that moved twice as far.
    most = max(codes, key=lambda v: _distance(codes[v], split) / (1 + variables[v].is_component))
    part, embedded = variables[most], isinstance(prepared.encoding.column(name), Media)
    if isinstance(part, Number) and (embedded or part.is_component):
        return _bands(part, codes[most], split)
    values = prepared.values(name, part.label).gather(rows)
    return replace(bin_column(name, values, split, bins=bins), part=part.label)


def _bands(part: Number, codes: Codes, split: int) -> BinnedColumn:
    """Bin into ranges of about equal row counts.

    Use the codes, since values are slow to compute.
    """
    below = np.cumsum(part.counts[1:])
    tops = np.searchsorted(below, np.arange(1, _BANDS) / _BANDS * below[-1])
    tops = np.unique(tops.clip(max=len(part.cuts) - 1)) if part.cuts else tops[:0]
    edges = [number(part.cuts[top]) for top in tops]
    labels = [f"{low} to {high}" for low, high in pairwise(edges)]
    labels = [f"up to {edges[0]}", *labels, f"over {edges[-1]}"] if edges else ["any value"]
    values = np.where(codes == NULL, np.nan, np.searchsorted(tops + 1, codes))
    return BinnedColumn(part.name, values, split, len(labels), labels=labels, part=part.label)


def _distance(codes: Codes, split: int) -> float:
    """The largest gap between the windows' cumulative shares."""
    before, after = (
        np.bincount(side, minlength=MOST_CODES).cumsum() / max(len(side), 1)
        for side in np.split(codes, [split])
    )
    return float(np.abs(after - before).max())
