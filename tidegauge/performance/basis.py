"""The design matrix for calibration: basis functions of the model's outputs and features."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats, Mask

Term = NDArray[np.float32]

MOST_COLUMNS, RAMPS, LEVELS, SAMPLE = 30, 4, 12, 3000
# The prior variance of a term's coefficient, in logits or in the logarithm of an error's size.
OUTPUT_VARIANCE, FEATURE_VARIANCE, INTERACTION_VARIANCE = 0.3, 0.1, 0.01
CONTEXT_VARIANCE, CONTEXT_MARGIN = 1.0, 0.25


@dataclass(frozen=True)
class Basis:
    """Rows x terms, scaled so that each coefficient's prior is a standard normal.

    The first term is the intercept, and the second the slope in the model's output. Terms of the
    same ``group`` come from one column.
    """

    terms: Term
    groups: NDArray[np.int64]


def make_basis(
    slope: Floats,
    outputs: list[pl.Series],
    features: pl.DataFrame,
    labelled: Mask,
    ages: Floats,
    *,
    between: float,
) -> Basis:
    """Build additive terms for each column, and an interaction of each feature with the slope.

    A feature may act in one way within a window and in another from window to window, so its mean
    in the window is a term too (Mundlak, 1978). ``between`` is the prior variance of those terms.
    """
    window, means = np.unique(np.nan_to_num(ages, nan=-1), return_inverse=True)[1], []
    bounded = np.tanh(slope).astype(np.float32) * 1.5
    blocks = [([np.ones(len(slope), np.float32), slope.astype(np.float32)], 1.0)]
    blocks += [(_terms(output, labelled, 2 * RAMPS), OUTPUT_VARIANCE) for output in outputs]
    if (context := _window_means(bounded, labelled, window)).any():
        blocks += [([context], CONTEXT_VARIANCE), ([context * bounded], CONTEXT_VARIANCE / 4)]
    for column in features:
        if terms := _terms(column, labelled, RAMPS):
            main = sum(terms[:RAMPS], np.float32(0)) if column.dtype.is_numeric() else terms[0]
            main = (main - main.mean()) / max(main.std(), 0.3)
            if (context := _window_means(main, labelled, window)).any():
                means.append(context)
            blocks += [(terms, FEATURE_VARIANCE), ([main * bounded], INTERACTION_VARIANCE)]
    blocks.append((means, between))
    matrix = np.array([term for terms, _ in blocks for term in terms], np.float32)
    groups = np.repeat(np.arange(len(blocks)), [len(terms) for terms, _ in blocks])
    matrix[2:] -= (matrix[2:] @ labelled.astype(np.float32) / labelled.sum())[:, None]
    matrix *= np.sqrt([variance for _, variance in blocks], dtype=np.float32)[groups, None]
    return Basis(np.ascontiguousarray(matrix.T), groups)


def screen(features: pl.DataFrame, residuals: Floats, seed: int) -> pl.DataFrame:
    """The ``MOST_COLUMNS`` columns that explain most of the residuals, which are NaN if unknown."""
    if features.width <= MOST_COLUMNS:
        return features
    labelled = np.flatnonzero(~np.isnan(residuals[:, 0]))
    rows = np.random.default_rng(seed).permutation(labelled)[:SAMPLE]
    known = residuals[rows] - residuals[rows].mean(axis=0)
    known /= known.std(axis=0) + 1e-12
    evidence = np.zeros(features.width)
    for index, column in enumerate(features[rows]):
        if found := _terms(column, np.ones(len(rows), bool), RAMPS):
            terms = np.array(found)
            evidence[index] = np.abs(terms @ known / (terms.std(axis=1)[:, None] + 1e-6)).max()
    return features[:, np.sort(np.argsort(-evidence)[:MOST_COLUMNS]).tolist()]


def _window_means(values: Term, labelled: Mask, window: NDArray[np.int64]) -> Term:
    """Return the mean of each row's window, which captures causes that all its rows share.

    It is 0 unless labelled windows differ by more than sampling noise, and is clipped to about
    their range.
    """
    counts, known = np.bincount(window), np.bincount(window, labelled) > 0
    means = np.bincount(window, values - values[labelled].mean()) / counts
    noise, dof = values.var() / counts + 1e-12, max(known.sum() - 1, 1)
    chance = 1 + 3 * np.sqrt(2 / dof)
    surplus = (means**2 / noise)[known].sum() / dof - chance
    between = max(surplus, 0) / np.mean(1 / noise[known])
    means *= between / (between + noise)
    margin = CONTEXT_MARGIN * np.ptp(means[known])
    means = means.clip(means[known].min() - margin, means[known].max() + margin)
    return means[window].astype(np.float32)


def _terms(column: pl.Series, labelled: Mask, ramps: int) -> list[Term]:
    if column.dtype.is_numeric():
        terms = _ramps(column.cast(pl.Float64).to_numpy(), labelled, ramps)
    else:
        terms = _levels(column, labelled, LEVELS * ramps // RAMPS)
    return [term for term in terms if term.min() < term.max()]


def _ramps(values: Floats, labelled: Mask, count: int) -> list[Term]:
    """Terms that rise from 0 to 1 between quantiles, and mark missing and unusual values."""
    finite = np.isfinite(values)
    terms, known = [], values[finite & labelled]
    if len(known):
        known = np.sort(known[:: 1 + len(known) // SAMPLE])
        knots = np.unique(known[(np.linspace(0.005, 0.995, count + 1) * len(known)).astype(int)])
        filled = np.where(finite, values, known[len(known) // 2])
        with np.errstate(over="ignore"):
            for low, high in pairwise(knots):
                terms.append((np.clip(filled, low, high) / 2 - low / 2) / (high / 2 - low / 2))
            margin = (knots[-1] - knots[0]) / 20
            for beyond in (filled < knots[0] - margin, filled > knots[-1] + margin):
                if beyond[~labelled].sum() > 0.03 * (~labelled).sum():
                    terms.append(beyond)
    return [term.astype(np.float32) for term in (*terms, ~finite)]


def _levels(column: pl.Series, labelled: Mask, count: int) -> list[Term]:
    """Indicators of the commonest levels, and of those that labelled rows hardly have."""
    codes = column.cast(pl.String).rank("dense").fill_null(0).to_numpy()
    counts = np.bincount(codes, labelled)
    common = [code for code in np.argsort(-counts, kind="stable")[:count] if counts[code] >= 5]
    return [term.astype(np.float32) for term in (*(codes == c for c in common), counts[codes] < 5)]
