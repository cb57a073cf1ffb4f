"""A penalised generalised linear model that can be refitted as of any period, at little cost.

The likelihood of each period is replaced by a quadratic around its own fit. Every window has a
random intercept and slope, so that one odd window with many rows counts as one odd window.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from tidegauge.detectors.design import Floats
from tidegauge.performance.basis import Basis, Term
from tidegauge.performance.periods import Periods

# From the labelled rows' linear predictor to the log likelihood's curvature and gradient in it.
Family = Callable[[Floats], tuple[Floats, Floats]]

WINDOW_VARIANCE = 0.03
RELEVANCE = 2.0
LONGEST_STEP = 1.5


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


# The fit to all labels comes before these. The last one takes up the latest window whole.
MEMORIES = (Memory(6, 0.3, 0.3), Memory(2, 1, 0.03), Memory(1.2, 0.3, 1), Memory(0.15, 3, 0.1))


@dataclass(frozen=True)
class Fit:
    """``coefficients[p]`` is terms x calibrations, from the labels of the first ``p`` periods.

    ``fitted`` is each labelled row's linear predictor, with its window's own effect.
    """

    coefficients: Floats
    fitted: Floats


def fit(basis: Basis, periods: Periods, family: Family, start: float = 0.0) -> Fit:
    """Newton's method, first in the intercept and the slope alone, which begins at ``start``."""
    terms = basis.terms[np.concatenate(periods.rows)]
    sizes = [len(rows) for rows in periods.rows]
    period = np.repeat(np.arange(len(periods)), sizes)
    window_precision = np.eye(2) * (periods.windows / WINDOW_VARIANCE)[:, None, None]
    fitted = around = start * terms[:, 1].astype(np.float64)
    precision = np.ones(terms.shape[1])
    for step, width in enumerate([2] * 4 + [terms.shape[1]] * 4):
        curvature, gradient = family(around)
        gram, moment = _sums(terms[:, :width], curvature, gradient + curvature * around, sizes)
        # Integrate the windows' own effects out.
        inverse = np.linalg.inv(gram[:, :2, :2] + window_precision)
        gain, own = inverse @ gram[:, :2], (inverse @ moment[:, :2, None])[..., 0]
        moment -= (moment[:, None, :2] @ gain)[:, 0]
        gram -= gram[:, :, :2] @ gain
        if step == 4 and RELEVANCE:
            precision = _relevance(gram.sum(axis=0), moment.sum(axis=0), basis)
        overall = _solve(gram.sum(axis=0), moment.sum(axis=0), precision[:width])
        effects = (own - gain @ overall)[period]
        fitted = terms[:, :width] @ overall.astype(np.float32) + effects[:, 0]
        fitted += effects[:, 1] * terms[:, 1]
        # Where the model is sure and wrong the likelihood is flat, and a whole step overshoots.
        reach = LONGEST_STEP if width > 2 else np.inf
        around = around + np.clip(fitted - around, -reach, reach)
    return Fit(_replay(gram, moment, precision, periods.ages), fitted)


def _sums(
    terms: Term, weights: Floats, response: Floats, sizes: list[int]
) -> tuple[Floats, Floats]:
    """The normal equations of each period."""
    ends = np.cumsum(sizes)
    parts = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
    scaled = terms * np.sqrt(weights, dtype=np.float32)[:, None]
    gram = np.array([scaled[part].T @ scaled[part] for part in parts], np.float64)
    moment = [response[part].astype(np.float32) @ terms[part] for part in parts]
    return gram, np.array(moment, np.float64)


def _relevance(gram: Floats, moment: Floats, basis: Basis) -> Floats:
    """Each column's prior precision, by MacKay's evidence updates, drawn towards 1."""
    precision = np.ones(len(gram))
    for _ in range(3):
        covariance = np.linalg.inv(gram + np.diag(precision))
        determined = np.bincount(basis.groups, 1 - precision * covariance.diagonal())
        size = np.bincount(basis.groups, (covariance @ moment) ** 2)
        precision = ((determined + RELEVANCE / 4) / (size + RELEVANCE / 8))[basis.groups]
        precision[:2] = 1
    return precision


def _replay(gram: Floats, moment: Floats, precision: Floats, ages: Floats) -> Floats:
    coefficients = np.zeros((len(ages) + 1, len(precision), 1 + len(MEMORIES)))
    total = np.zeros_like(gram[0])
    for index, so_far in enumerate(moment.cumsum(axis=0)):
        total += gram[index]
        coefficients[index + 1] = _solve(total, so_far, precision)[:, None]
    for column, memory in enumerate(MEMORIES, 1):
        prior = np.r_[np.full(2, 1 / memory.level), precision[2:] / memory.features]
        recent, recent_moment = np.zeros_like(total), np.zeros(len(total))
        for index in range(1, len(ages)):
            if index == 1:
                recent, recent_moment = gram[0].copy(), moment[0]
            kept = 0.5 ** ((ages[index - 1] - ages[index]) / memory.half_life)
            recent *= kept
            recent += gram[index]
            recent_moment = kept * recent_moment + moment[index]
            overall = coefficients[index + 1, :, 0]
            departure = _solve(recent, recent_moment - recent @ overall, prior)
            coefficients[index + 1, :, column] += departure
    return coefficients


def _solve(gram: Floats, moment: Floats, precision: Floats) -> Floats:
    system = gram.copy()
    system.flat[:: len(system) + 1] += precision
    _, solution, failed = dposv(system.T, moment, lower=True, overwrite_a=True)
    return np.linalg.solve(gram + np.diag(precision), moment) if failed else solution
