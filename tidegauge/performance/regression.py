"""A penalised generalised linear model that can be refitted as of any period, at little cost.

The likelihood of each period is replaced by a quadratic around its own fit. Every window has a
random intercept and slope, so that one odd window with many rows counts as one odd window.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.lapack import dposv

from tidegauge.detectors.design import Floats
from tidegauge.performance.basis import Basis, Term
from tidegauge.performance.periods import Periods

# Maps the labelled rows' linear predictor to the log likelihood's curvature and gradient.
Family = Callable[[Floats], tuple[Floats, Floats]]

LEVEL_STEPS, MOST_STEPS, LONGEST_STEP, TOLERANCE = 4, 5, 1.5, 0.1
# The share of the variance of windows' intercepts that is assumed to be temporary.
FLEETING = 0.05


@dataclass(frozen=True)
class Memory:
    """How one calibration departs from the fit to all labels, to follow the recent ones.

    Attributes
    ----------
    half_life
        In windows.
    level, features
        The prior variance of the departure in intercept and slope, and in the other terms.
    """

    half_life: float
    level: float
    features: float


# These follow the fit to all labels. The last one adapts fully to the latest window.
MEMORIES = (Memory(6, 0.3, 0.3), Memory(2, 1, 0.03), Memory(1, 1, 1), Memory(0.15, 30, 0.1))


@dataclass(frozen=True)
class Fit:
    """``coefficients[p]`` is terms x calibrations, from the labels of the first ``p`` periods.

    ``fitted`` is each labelled row's linear predictor, with its window's own effect.
    """

    coefficients: Term
    fitted: Floats


@dataclass(frozen=True)
class _Equations:
    """The normal equations of each period."""

    gram: Floats
    moment: Floats

    def window_covariance(self, variances: Floats) -> Floats:
        return np.asarray(np.linalg.inv(self.gram[:, :2, :2] + np.eye(2) / variances[:, None]))

    def without_windows(self, variances: Floats) -> Self:
        """Integrate out each window's own intercept and slope."""
        gain = self.window_covariance(variances) @ self.gram[:, :2]
        return type(self)(
            self.gram - self.gram[:, :, :2] @ gain,
            self.moment - (self.moment[:, None, :2] @ gain)[:, 0],
        )


def fit(basis: Basis, periods: Periods, family: Family, start: Floats) -> Fit:
    """Fit by Newton's method from ``start``: first only the intercept and slope, then all terms."""
    terms = basis.terms[np.concatenate(periods.rows)]
    sizes, windows = periods.sizes.tolist(), periods.windows[:, None]
    fitted = start
    precision, variances = np.ones(terms.shape[1]), np.full(2, 0.2)
    for step in range(LEVEL_STEPS + MOST_STEPS):
        used = terms[:, :2] if step < LEVEL_STEPS else terms
        curvature, gradient = family(fitted)
        whole = _sums(used, curvature, gradient + curvature * fitted, sizes)
        shared = whole.without_windows(variances / windows)
        gram, moment = shared.gram.sum(axis=0), shared.moment.sum(axis=0)
        if step - LEVEL_STEPS in (0, 1):
            precision = _relevance(gram, moment, basis)
        overall = _solve(gram, moment, precision[: len(gram)])
        covariance = whole.window_covariance(variances / windows)
        unexplained = whole.moment[:, :2] - whole.gram[:, :2] @ overall
        effects = (covariance @ unexplained[..., None])[..., 0]
        determined = 1 - covariance.diagonal(axis1=1, axis2=2) * windows / variances
        variances = ((windows * effects**2).sum(axis=0) + 0.02) / (determined.sum(axis=0) + 1)
        variances = variances.clip(max=4)
        intercepts, slopes = np.repeat(effects, sizes, axis=0).T
        before, fitted = fitted, used @ overall.astype(np.float32) + intercepts
        fitted += slopes * terms[:, 1]
        fitted = fitted.clip(before - LONGEST_STEP, before + LONGEST_STEP)
        if step > LEVEL_STEPS and np.mean((fitted - before) ** 2) < TOLERANCE**2:
            break
    level = whole.without_windows(variances * [FLEETING, 1] / windows)
    return Fit(_replay(shared, level, precision, periods.ages).astype(np.float32), fitted)


def _sums(terms: Term, weights: Floats, response: Floats, sizes: list[int]) -> _Equations:
    gram = np.empty((len(sizes), terms.shape[1], terms.shape[1]))
    moment, start = np.empty(gram.shape[:2]), 0
    roots, single = np.sqrt(weights, dtype=np.float32)[:, None], response.astype(np.float32)
    for index, size in enumerate(sizes):
        part, start = slice(start, start + size), start + size
        scaled = terms[part] * roots[part]
        gram[index], moment[index] = scaled.T @ scaled, single[part] @ terms[part]
    return _Equations(gram, moment)


def _relevance(gram: Floats, moment: Floats, basis: Basis) -> Floats:
    """Each column's prior precision, by MacKay's evidence updates, drawn towards 2."""
    precision = np.ones(len(gram))
    for _ in range(3):
        covariance = np.linalg.inv(gram + np.diag(precision))
        determined = np.bincount(basis.groups, 1 - precision * covariance.diagonal())
        size = np.bincount(basis.groups, (covariance @ moment) ** 2)
        precision = ((determined.clip(0) + 0.5) / (size + 0.25))[basis.groups]
        precision[:2] = 1
    return precision


def _replay(shared: _Equations, level: _Equations, precision: Floats, ages: Floats) -> Floats:
    """Return the coefficients as of each period.

    Slopes are learned within windows, and the intercept then tracks the windows' own intercepts.
    """
    coefficients = np.zeros((len(ages) + 1, len(precision), 1 + len(MEMORIES)))
    gram = np.zeros_like(shared.gram[0])
    for index, moment in enumerate(shared.moment.cumsum(axis=0)):
        gram += shared.gram[index]
        coefficients[index + 1] = _solve(gram, moment, precision)[:, None]
    for column, memory in enumerate(MEMORIES, 1):
        prior = np.r_[np.full(2, 1 / memory.level), precision[2:] / memory.features]
        gram, moment = shared.gram[0].copy(), shared.moment[0]
        level_row, level_moment = level.gram[0, 0], level.moment[0, 0]
        for index, kept in enumerate(2 ** (np.diff(ages) / memory.half_life), 1):
            gram *= kept
            gram += shared.gram[index]
            moment = kept * moment + shared.moment[index]
            level_row = kept * level_row + level.gram[index, 0]
            level_moment = kept * level_moment + level.moment[index, 0]
            found = coefficients[index + 1, :, column]
            found += _solve(gram, moment - gram @ found, prior)
            found[0] += (level_moment - level_row @ found) / (level_row[0] + prior[0])
    return coefficients


def _solve(gram: Floats, moment: Floats, precision: Floats) -> Floats:
    system = gram.copy()
    system.flat[:: len(system) + 1] += precision
    _, solution, failed = dposv(system.T, moment, lower=True, overwrite_a=True)
    return np.asarray(np.linalg.solve(gram + np.diag(precision), moment) if failed else solution)
