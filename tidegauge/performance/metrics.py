"""A model's metrics, from the labels or from their probabilities."""

import numpy as np

from tidegauge.config.performance import METRICS
from tidegauge.detectors.design import Floats
from tidegauge.performance.outcomes import Outcomes

Metrics = dict[str, float]

ERRORS = METRICS["regression"]


def realized(outcomes: Outcomes) -> Metrics:
    """The metrics of the rows that have labels, as scikit-learn defines them.

    >>> realized(Outcomes(classes=0, predicted=np.zeros(3), actual=np.array([1, 7, np.nan])))
    {'mae': 4.0, 'rmse': 5.0}
    """
    labelled = outcomes if outcomes.labelled.all() else outcomes[outcomes.labelled]
    return expected(labelled, labelled.truth)


def expected(outcomes: Outcomes, truth: Floats) -> Metrics:
    """The metrics given ``outcomes.truth``, or its expected value. Undefined ones are left out.

    With more than two classes they are macro averages, and ROC AUC is one against the rest.
    """
    if not len(outcomes):
        return {}
    if not outcomes.classes:
        absolute, squared = truth.mean(axis=0)
        return {"mae": float(absolute), "rmse": float(np.sqrt(squared))}
    predicted, count = outcomes.predicted.astype(np.int64), outcomes.classes
    hits = np.bincount(predicted, truth[np.arange(len(truth)), predicted], count)
    chosen, actual = np.bincount(predicted, minlength=count), truth.sum(axis=0)
    judged = np.flatnonzero(chosen + actual >= 0.5) if count > 2 else np.array([1])
    metrics = {"accuracy": float(hits.sum() / len(truth))}
    if outcomes.scores is not None:
        mixed = (k for k in judged if 0 < actual[k] < len(truth))
        if areas := [_roc_auc(outcomes.scores[:, k], truth[:, k]) for k in mixed]:
            metrics["roc_auc"] = float(np.mean(areas))
    for name, total in {"f1": (chosen + actual) / 2, "precision": chosen, "recall": actual}.items():
        metrics[name] = float(np.mean(hits[judged] / np.maximum(total[judged], 1e-300)))
    return metrics


def values_of(windows: list[Metrics], metric: str) -> Floats:
    """Return one metric's values in the windows where it is defined."""
    return np.array([each[metric] for each in windows if metric in each])


def _roc_auc(scores: Floats, positive: Floats) -> float:
    """The chance that a positive row outscores a negative one, with ties counting half."""
    order = np.argsort(scores)
    starts = np.flatnonzero(np.diff(scores[order], prepend=-np.inf))
    ones = np.add.reduceat(positive[order], starts)
    zeros = np.diff(starts, append=len(scores)) - ones
    return float(ones @ (np.cumsum(zeros) - zeros / 2) / (ones.sum() * zeros.sum()))
