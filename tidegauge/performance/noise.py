"""How far a metric varies by chance, and how well the labelled rows cover the current ones."""

from dataclasses import dataclass

import numpy as np

from tidegauge.detectors.design import Floats
from tidegauge.performance.basis import Mask, Term
from tidegauge.performance.metrics import Metrics
from tidegauge.performance.outcomes import Outcomes
from tidegauge.performance.periods import Periods

# One row's Fisher information about a logit. It converts the coefficients' prior to rows.
ROW_INFORMATION = 0.2


def class_variances(outcomes: Outcomes, truth: Floats) -> Metrics:
    """Return each metric's variance times the row count, for labels drawn from ``truth``.

    This is the delta method. A slope is the metric's change when one row has a given class.
    """
    count = len(truth)
    said = outcomes.predicted[:, None] == np.arange(outcomes.classes)
    hits, chosen, actual = (said * truth).sum(axis=0), said.sum(axis=0), truth.sum(axis=0)
    judged = chosen + actual >= 0.5 if outcomes.classes > 2 else np.array([False, True])
    share = judged / judged.sum()
    actual, both = np.maximum(actual, 1), np.maximum(chosen + actual, 1)
    slopes = {
        "accuracy": said / count,
        "precision": share * said / np.maximum(chosen, 1),
        "recall": share * (said - hits / actual) / actual,
        "f1": share * 2 * (said - hits / both) / both,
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


@dataclass(frozen=True)
class Coverage:
    """How well the labelled rows cover the current ones.

    Attributes
    ----------
    effective_rows
        The effective sample size of the labelled rows, weighted by the density ratio.
    uncovered
        The share of current rows with a far higher leverage than labelled rows have.
    """

    effective_rows: float
    uncovered: float


def coverage(terms: Term, labelled: Mask, current: Mask) -> Coverage:
    """Measure coverage with the least-squares density ratio (Kanamori and others, 2009)."""
    known, served = terms[labelled], terms[current]
    gram = (known.T @ known).astype(np.float64)
    inverse = np.linalg.inv(gram + np.eye(len(gram)) / ROW_INFORMATION)
    usual, found = (
        ((sample @ inverse) * sample).sum(axis=1)
        for sample in (rows[:: 1 + len(rows) // 2000] for rows in (known, served))
    )
    mean = served.mean(axis=0, dtype=np.float64)
    # A labelled row's leverage is taken as if it were left out, as the current ones are.
    limit = 2 * np.quantile(usual / np.maximum(1 - usual, 1e-9), 0.98)
    return Coverage(float(1 / (mean @ inverse @ mean)), float(np.mean(found > limit)))
