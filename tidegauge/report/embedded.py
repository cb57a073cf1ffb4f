"""A text, image or embedding column, as the one of its parts that moved most."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from tidegauge.check_state import Prepared
from tidegauge.detectors.variables import MOST_CODES, NULL
from tidegauge.encoding.columns import Number
from tidegauge.report.columns import Column
from tidegauge.report.words import number

_BANDS = 5
# Brightness or length tells a reader more than a principal component, even if it moved less.
_MEASURE_WEIGHT = 2


def leading_part(
    prepared: Prepared, name: str, rows: NDArray[np.int64] | slice, split: int
) -> Column:
    """Those rows in bands of about equal size. The first ``split`` are the reference's."""
    parts = [
        (part, prepared.codes[position, rows])
        for position, part in enumerate(prepared.encoding.variables)
        if part.name == name and isinstance(part, Number)
    ]
    measures = [getattr(part, "label", "") for part, _ in parts]
    moves = np.array([_move(codes, split) for _, codes in parts])
    most = int(np.argmax(moves * np.where(measures, _MEASURE_WEIGHT, 1)))
    part, codes = parts[most]
    component = "residual" if most == measures.count("") - 1 else f"component {most + 1}"
    below = np.cumsum(part.counts[1:])
    tops = np.unique(np.searchsorted(below, np.arange(1, _BANDS) / _BANDS * below[-1]))
    tops = np.unique(tops.clip(max=len(part.cuts) - 1)) if part.cuts else tops[:0]
    edges = [number(part.cuts[top]) for top in tops]
    labels = [f"{low} to {high}" for low, high in pairwise(edges)]
    labels = [f"up to {edges[0]}", *labels, f"over {edges[-1]}"] if edges else ["any value"]
    return Column(
        name=name,
        values=np.where(codes == NULL, np.nan, np.searchsorted(tops + 1, codes)),
        split=split,
        bins=len(labels),
        labels=tuple(labels),
        aspect=measures[most] or component,
    )


def _move(codes: NDArray[np.uint8], split: int) -> float:
    """The largest gap between the windows' cumulative shares."""
    before, after = (
        np.bincount(side, minlength=MOST_CODES).cumsum() / max(len(side), 1)
        for side in np.split(codes, [split])
    )
    return float(np.abs(after - before).max())
