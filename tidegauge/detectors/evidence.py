"""What a detector reports, and the one place where permutations become a p-value."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tidegauge.detectors.design import Design, Float32Array, Floats
from tidegauge.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from tidegauge.detectors.classifier.model import Classifier
    from tidegauge.detectors.pretraining.masked import MaskedAutoencoder

Details = dict[str, float | int | str]


def tail_probability(statistics: NDArray[np.floating], values: ArrayLike) -> Floats:
    """The share of ``statistics`` at least as large as each of ``values``, up to rounding.

    ``statistics`` includes the observed one, so its own share is never zero.

    Examples
    --------
    >>> float(tail_probability(np.array([3.0, 1.0, 2.0, 0.0]), 3.0))
    0.25
    """
    if not np.isfinite(statistics).all():
        raise InputError("a test statistic is not finite; rescale the columns with huge values")
    slack = 1e-9 * np.abs(statistics).max()
    below = np.searchsorted(np.sort(statistics), np.subtract(values, slack))
    return (len(statistics) - below) / len(statistics)


def rank_neg_log_p(statistics: NDArray[np.floating]) -> Floats:
    """Minus the log of each statistic's rank, plus credit for how far the largest stands out.

    With 29 permutations every detector has a largest, so ranks alone would tie.
    """
    statistics = statistics.astype(np.float64)
    neg_log_ps = -np.log(tail_probability(statistics, statistics))
    middle, second = np.median(statistics), np.partition(statistics, -2)[-2]
    lead = (statistics.max() - second) / max(second - middle, 1e-9)
    neg_log_ps[statistics.argmax()] += math.log1p(lead)
    return neg_log_ps


def step_down(scores: Sequence[NDArray[np.floating]], rest: NDArray[np.floating]) -> Float32Array:
    """Hypotheses' statistics as ``Evidence`` holds them, from their own scores, strongest first.

    Under each permutation, step k is the maximum of the k-th, all weaker ones and the ``rest``.
    """
    steps = np.maximum(np.maximum.accumulate(scores[::-1])[::-1], rest).astype(np.float32)
    steps[:, 0] = [score[0] for score in scores]
    return steps


@dataclass(frozen=True)
class Hypothesis:
    """One thing that may have changed. ``diffuse`` is a small shift in many variables.

    ``residual`` is about how well the variable's whole column follows from the others.
    """

    test: Literal["nulls", "values", "pair", "diffuse", "residual"]
    variables: tuple[int, ...]
    segment: int | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Evidence:
    """The outcome of one two-sample test.

    Attributes
    ----------
    statistic
        Larger is more evidence of a difference.
    pvalue
        (1 + permutations at least as extreme) / (1 + permutations), if ``is_permuted``.
    null_distribution
        The statistic under each of the design's other permutations, in their order. Empty if the
        p-value comes from a bound instead, as the sequential test's does.
    details
        What was actually used, such as the bandwidth, rows and device.
    weight
        The test's share of alpha, relative to the tests that it is combined with.
    hypotheses
        What may have changed, strongest first, if the test can say. Each has its observed
        statistic, then the test's statistic under each other permutation had the stronger
        hypotheses been left out, so that one huge change does not hide the next.
    components
        If the statistic joins others, those that a history may judge alone: the classifier's, by
        name, and each hypothesis's own. Each is under every permutation, the observed first.
    autoencoder
        The model whose residuals were tested, if any, on the CPU.
    classifier
        The model that the test trained, if any: a module on the CPU that gives each row a score in
        [0, 1]. Higher is more like the current window, and 0.5 is neither, whatever their sizes.
    scores
        The classifier's score of each pooled row. All but the first stage's are held out.
    losses
        The classifier's cross-entropy at each fine-tuning step.
    """

    statistic: float
    pvalue: float
    null_distribution: Floats = field(repr=False)
    details: Details = field(default_factory=dict)
    weight: float = field(default=1, repr=False)
    hypotheses: dict[Hypothesis, Float32Array] = field(default_factory=dict, repr=False)
    components: Mapping[str | Hypothesis, NDArray[np.floating]] = field(
        default_factory=dict, repr=False
    )
    autoencoder: MaskedAutoencoder | None = field(default=None, repr=False)
    classifier: Classifier | None = field(default=None, repr=False)
    scores: Float32Array = field(default_factory=lambda: np.empty(0, np.float32), repr=False)
    losses: Float32Array = field(default_factory=lambda: np.empty(0, np.float32), repr=False)

    @classmethod
    def from_statistics(cls, statistics: NDArray[np.floating], **fields: Any) -> Self:
        """Build from the statistic of every permutation, the observed one first."""
        return cls(
            statistic=float(statistics[0]),
            pvalue=float(tail_probability(statistics, statistics[0])),
            null_distribution=statistics[1:].astype(np.float64),
            **fields,
        )

    @property
    def is_permuted(self) -> bool:
        """True if the p-value is the statistic's rank among the design's permutations."""
        return len(self.null_distribution) > 0

    @property
    def statistics(self) -> Floats:
        """The statistic of every permutation, the observed one first."""
        return np.append(self.statistic, self.null_distribution)


def details_of(design: Design, rows: Tensor) -> Details:
    """The details that every test reports: how many rows it used, and on which device."""
    return {"rows": len(design.rows), "device": str(rows.device)}


def first_with_classifier(evidence: Iterable[Evidence]) -> Evidence | None:
    """Of several classifiers, a check explains, draws and logs the first."""
    return next((each for each in evidence if each.classifier), None)
