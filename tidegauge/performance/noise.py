"""How far a metric varies by chance.

``sampling_noise`` is the variation from one sample of rows to another, which a verdict allows for.
The variances are only that of the labels, given the rows, which an estimate's interval allows for.
"""

import numpy as np

from tidegauge.detectors.design import Floats
from tidegauge.performance.metrics import ERRORS, Metrics, realized, values_of
from tidegauge.performance.outcomes import Outcomes
from tidegauge.performance.periods import Periods

_DRAWS, _MOST_DRAWN = 40, 1000


def sampling_noise(outcomes: Outcomes, rows: int, seed: int) -> Metrics:
    """Bootstrap each metric's standard error for ``rows`` rows like these. It is never 0."""
    rng, size = np.random.default_rng(seed), min(rows, _MOST_DRAWN)
    draws = [realized(outcomes[rng.integers(len(outcomes), size=size)]) for _ in range(_DRAWS)]
    noises = {}
    for metric, value in realized(outcomes).items():
        drawn = values_of(draws, metric)
        least = 1e-9 * value + 1e-100 if metric in ERRORS else 0.5 / size
        noises[metric] = (
            max(float(np.std(drawn)) if len(drawn) > 1 else 0.25, least) * (size / rows) ** 0.5
        )
    return noises


def class_variances(outcomes: Outcomes, truth: Floats) -> Metrics:
    """Return each metric's variance times the row count, for labels drawn from ``truth``.

    This is the delta method. A slope is the metric's change when one row has a given class.
    """
    count = len(truth)
    predicted = outcomes.predicted[:, None] == np.arange(outcomes.classes)
    hits, chosen, actual = (predicted * truth).sum(axis=0), predicted.sum(axis=0), truth.sum(axis=0)
    judged = chosen + actual >= 0.5 if outcomes.classes > 2 else np.array([False, True])
    share = judged / judged.sum()
    actual, both = np.maximum(actual, 1), np.maximum(chosen + actual, 1)
    slopes = {
        "accuracy": predicted / count,
        "precision": share * predicted / np.maximum(chosen, 1),
        "recall": share * (predicted - hits / actual) / actual,
        "f1": share * 2 * (predicted - hits / both) / both,
    }
    if outcomes.scores is not None:
        ranks = np.column_stack([_midranks(scores) for scores in outcomes.scores.T])
        rest = np.maximum(count - actual, 1)
        area = ((ranks * truth).sum(axis=0) - actual**2 / 2) / (actual * rest)
        slopes["roc_auc"] = share * (ranks - actual - area * (rest - actual)) / (actual * rest)
    return {
        name: count * float((truth * slope**2).sum() - ((truth * slope).sum(axis=1) ** 2).sum())
        for name, slope in slopes.items()
    }


def error_variances(actual: Floats, truth: Floats, periods: Periods) -> Metrics:
    """Return the variances of log MAE and log RMSE, times the row count.

    Each period is scaled by its own mean, and the weight of a period with an outlier is capped.
    """
    variances = []
    for columns in zip(actual.T, truth.T, strict=True):
        seen, due = (values / (periods.row_means(values) + 1e-300) for values in columns)
        spreads = periods.means((seen - due) ** 2)
        spreads = spreads.clip(max=10 * np.quantile(spreads, 0.75))
        variances.append(spreads @ periods.sizes / max(len(actual) - len(periods), 1) + 1e-9)
    return {"mae": float(variances[0]), "rmse": float(variances[1] / 4)}


def _midranks(values: Floats) -> Floats:
    _, position, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[position]
