"""What each row's label is expected to be, given the model's output and the features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import erf, expit, logit

from tidegauge.detectors.design import Floats
from tidegauge.performance.basis import Basis, make_basis, screen
from tidegauge.performance.outcomes import Outcomes, Rows
from tidegauge.performance.periods import Periods
from tidegauge.performance.regression import MEMORIES, Family, Fit, fit
from tidegauge.performance.trees import boosted_sizes

# The weight of boosted trees in each calibration. They do better when the labels are old.
TREE_SHARES = np.array([0.85, *[0.5] * len(MEMORIES)])[:, None]


@dataclass(frozen=True)
class Calibration:
    """Several calibrations of a model, which differ in how fast they forget.

    Attributes
    ----------
    truth
        A function of some rows and the number of periods whose labels are known. It returns each
        calibration's expected ``Outcomes.truth`` for those rows.
    """

    basis: Basis
    truth: Callable[[Rows, int], list[Floats]]


def calibrate(
    outcomes: Outcomes, features: pl.DataFrame, ages: Floats, periods: Periods, seed: int
) -> Calibration:
    method = _classifier if outcomes.classes else _regressor
    return method(outcomes, features, ages, periods, seed)


def _classifier(
    outcomes: Outcomes, features: pl.DataFrame, ages: Floats, periods: Periods, seed: int
) -> Calibration:
    """Calibrate a classifier with a logistic regression on top of its logit.

    With two classes it models the positive class, and with more the predicted class.
    """
    predicted, labelled = outcomes.predicted.astype(np.int64), outcomes.labelled
    event = np.ones_like(predicted) if outcomes.classes == 2 else predicted
    happened = np.where(labelled, outcomes.actual == event, np.nan)
    outputs = [pl.Series(predicted).cast(pl.String)]
    if outcomes.scores is None:
        offset, slope = np.zeros(len(event)), (2.0 * predicted - 1) * (outcomes.classes == 2)
    else:
        score = outcomes.scores[np.arange(len(event)), event]
        offset = logit(np.clip(score, 1e-4, 1 - 1e-4))
        slope = offset / 2
        outputs.append(pl.Series(logit(np.clip(score, 1e-12, 1 - 1e-12))))
    residual = happened - (predicted == event if outcomes.scores is None else score)
    features = screen(features, np.column_stack([residual, residual * np.sign(slope)]), seed)
    basis = make_basis(slope, outputs, features, labelled, ages, between=0.05)
    order = np.concatenate(periods.rows)
    # From a logit of 0 the steps do not overshoot.
    found = fit(basis, periods, _binomial(happened[order], offset[order]), -offset[order])
    others = _other_classes(outcomes, event)

    def truth(rows: Rows, known: int) -> list[Floats]:
        expectations = []
        for chance in expit(offset[rows] + _predict(basis, found, rows, known)):
            expectations.append(others[rows] * (1 - chance[:, None]))
            expectations[-1][np.arange(len(chance)), event[rows]] = chance
        return expectations

    return Calibration(basis, truth)


def _other_classes(outcomes: Outcomes, event: Rows) -> Floats:
    """Rows x classes: the chance of each class, given that the row is not of class ``event``."""
    others = (np.arange(outcomes.classes) != np.asarray(event)[:, None]).astype(np.float64)
    if outcomes.classes == 2:
        return others
    wrong = np.flatnonzero(outcomes.labelled & (outcomes.actual != outcomes.predicted))
    said, actual = outcomes.predicted[wrong].astype(int), outcomes.actual[wrong].astype(int)
    if outcomes.scores is not None:
        scores, some = outcomes.scores + 1e-6, wrong[:: 1 + len(wrong) // 1000]

        def likelihood(power: float) -> float:
            shares = _shares(others[some] * scores[some] ** power)
            return np.log(shares[np.arange(len(some)), outcomes.actual[some].astype(int)]).sum()

        others *= scores ** max((1, 0, 0.2, 0.35, 0.5, 0.7, 1.4, 2, 3), key=likelihood)
    seen, due = np.zeros((2, outcomes.classes, outcomes.classes))
    np.add.at(seen, (said, actual), 1)
    np.add.at(due, said, _shares(others[wrong]))
    by_class = (seen.sum(axis=0) + 1) / (due.sum(axis=0) + 1)
    by_pair = by_class * (seen + 2) / (due * by_class + 2)
    return _shares(others * by_pair[event])


def _shares(weights: Floats) -> Floats:
    return weights / weights.sum(axis=1, keepdims=True)


def _regressor(
    outcomes: Outcomes, features: pl.DataFrame, ages: Floats, periods: Periods, seed: int
) -> Calibration:
    """Calibrate a regression model by blending three estimates of its absolute error.

    The first is a log-linear regression. The second is a folded normal distribution with a fitted
    bias and spread, which learns faster when the model is biased. The third is boosted trees,
    rescaled by their errors in recent periods.
    """
    labelled, order = outcomes.labelled, np.concatenate(periods.rows)
    errors = outcomes.actual - outcomes.predicted
    sizes = periods.means(np.abs(errors[order]))
    unit = np.median(sizes) or sizes.mean()
    errors = errors / (unit or 1)
    features = screen(features, np.arcsinh(np.column_stack([errors, np.abs(errors)])), seed)
    low, middle, high = np.quantile(outcomes.predicted[order], [0.1, 0.5, 0.9])
    slope = np.arcsinh(1.5 * (outcomes.predicted - middle) / (high - low or np.inf)).clip(-5, 5)
    basis = make_basis(slope, [pl.Series(slope)], features, labelled, ages, between=0.003)
    boosted = boosted_sizes([pl.Series(slope), *features], np.abs(errors), periods, seed)
    errors = errors[order]
    size = _fit_sizes(basis, periods, np.abs(errors))
    bias = fit(basis, periods, _normal(errors, _exp(size.fitted)), periods.row_means(errors))
    spread = _fit_sizes(basis, periods, np.abs(errors - bias.fitted))

    def absolute(size: Floats, bias: Floats, spread: Floats) -> tuple[Floats, Floats]:
        return _exp(size), _folded(bias, _exp(spread) * np.sqrt(np.pi / 2))

    # Errors are not normal, so both are scaled to match the labelled rows.
    direct, folded = absolute(size.fitted, bias.fitted, spread.fitted)
    scales = np.abs(errors).sum() / np.array([direct.sum(), folded.sum()]) / 2
    tails = periods.means(errors**2) / (periods.means((scales @ [direct, folded]) ** 2) + 1e-12)
    half_lives = np.array([np.inf, *(memory.half_life for memory in MEMORIES)])[:, None]

    if boosted is not None:
        misfits = np.log((periods.means(np.abs(errors)) + 1e-6) / periods.means(boosted[order]))

    def truth(rows: Rows, known: int) -> list[Floats]:
        direct, folded = absolute(*(_predict(basis, f, rows, known) for f in (size, bias, spread)))
        means = unit * (scales[0] * direct + scales[1] * folded)
        weights = periods.sizes[:known] * 0.5 ** (np.arange(known)[::-1] / half_lives)
        if boosted is not None:
            levels = np.exp(weights @ misfits[:known] / weights.sum(axis=1))[:, None]
            means = means ** (1 - TREE_SHARES) * (unit * levels * boosted[rows]) ** TREE_SHARES
        squares = (weights @ tails[:known] / weights.sum(axis=1)).clip(1)[:, None] * means**2
        return list(np.stack([means, squares], axis=2))

    return Calibration(basis, truth)


def _predict(basis: Basis, found: Fit, rows: Rows, known: int) -> Floats:
    """Return the linear predictor, as calibrations x rows."""
    return (basis.terms[rows] @ found.coefficients[known]).T.astype(np.float64)


def _exp(values: Floats) -> Floats:
    return np.exp(np.clip(values, -12, 12))


def _folded(mean: Floats, deviation: Floats) -> Floats:
    """The expected absolute value of a normal variable."""
    z = mean / deviation / np.sqrt(2)
    return mean * erf(z) + deviation * np.sqrt(2 / np.pi) * np.exp(-(z**2))


def _binomial(happened: Floats, offset: Floats) -> Family:
    def derivatives(fitted: Floats) -> tuple[Floats, Floats]:
        chance = expit(offset + fitted)
        return chance * (1 - chance) + 1e-3, happened - chance

    return derivatives


def _fit_sizes(basis: Basis, periods: Periods, sizes: Floats) -> Fit:
    """Fit absolute errors with a quasi-likelihood between Poisson and gamma, capping outliers."""
    level = periods.row_means(sizes) + 0.01

    def derivatives(fitted: Floats) -> tuple[Floats, Floats]:
        mean = _exp(fitted)
        weights, residuals = np.sqrt(mean / level), np.minimum(sizes / mean - 1, 10)
        weights /= max(np.mean(weights * residuals**2), 0.3 * weights.mean())
        # A step up from far below would overshoot, so the curvature grows with the misfit.
        return weights * max(1, 1 + np.average(residuals, weights=weights)), weights * residuals

    return fit(basis, periods, derivatives, np.log(level))


def _normal(errors: Floats, sizes: Floats) -> Family:
    weights, bounded = 1 / np.maximum(sizes, 0.05), np.clip(errors, -8 * sizes, 8 * sizes)
    return lambda fitted: (weights, weights * (bounded - fitted))
