"""The rows of the current window that look least like the reference."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import expit, logit

from tidegauge.check_state import Prepared
from tidegauge.detectors import Evidence
from tidegauge.detectors.design import Floats
from tidegauge.dtypes import as_text, type_of
from tidegauge.explain.coded_rows import CodedRows
from tidegauge.results import Example

_EXAMPLES = 10
_LEADING_CAUSES = 5
_STANDARD_ERRORS = 3
_TIE_BREAK = 0.05


def most_drifted(
    prepared: Prepared, causes: list[CodedRows], trained: Evidence | None
) -> list[Example]:
    """Rank rows by how surely the causes mark them as current, then by the classifier's score."""
    if not causes:
        return []
    n, settings = prepared.reference_rows, prepared.settings
    odds = np.zeros(len(prepared.order) - n)
    for coded in causes[:_LEADING_CAUSES]:
        odds += _log_odds(coded)[coded.codes[n:]] * coded.within[n:]
    if trained:
        odds += _TIE_BREAK * logit(trained.scores[n:].clip(1e-6, 1 - 1e-6))
    top = np.argsort(-odds, kind="stable")[:_EXAMPLES]
    rows = prepared.raw[prepared.order[n + top]]
    keys = as_text(rows[settings.columns.key]) if settings.columns.key else [None] * len(top)
    printable = pl.DataFrame([c for c in rows if type_of(c.dtype) not in ("vector", "other")])
    return [
        Example(
            position=prepared.positions[n + row],
            score=expit(odds[row]),
            key=key,
            values=printable.row(k, named=True) if settings.store_values else None,
        )
        for k, (row, key) in enumerate(zip(top, keys, strict=True))
    ]


def _log_odds(coded: CodedRows) -> Floats:
    """For each cell, a cautious log ratio of current to reference density, from 0 up.

    An ordered cell takes the best of the ranges that hold it, since alone it may have few rows.
    """
    size = int(coded.codes.max()) + 1
    before, after = (np.bincount(c.to_numpy(), minlength=size) for c in coded.split(coded.codes))
    prior = np.log((after.sum() + 1) / (before.sum() + 1))
    odds = _lower_logit(after, before)
    if coded.scale in ("continuous", "discrete") and size > 1:
        spans = [np.cumsum(c[1:]) - (np.cumsum(c[1:]) - c[1:])[:, None] for c in (after, before)]
        ranges = _lower_logit(*np.maximum(spans, 0))
        best = np.maximum.accumulate(np.maximum.accumulate(ranges[:, ::-1], axis=1)[:, ::-1])
        # The cell at the edge of a range may also hold ordinary rows, so neighbours break ties.
        odds[1:] = np.convolve(np.pad(np.diagonal(best), 1, "edge"), [0.01, 0.98, 0.01], "valid")
    return np.maximum(odds - prior, 0)


def _lower_logit(hits: NDArray[np.number], misses: NDArray[np.number]) -> Floats:
    """The logit of Wilson's lower bound on the share of hits."""
    total, z = np.maximum(hits + misses, 1), _STANDARD_ERRORS
    low = (hits + z**2 / 2 - z * np.sqrt(hits * misses / total + z**2 / 4)) / (total + z**2)
    return logit(low.clip(1e-9))
