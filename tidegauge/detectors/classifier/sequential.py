"""The sequential classifier test of Pandeva et al. (2022), which multiplies e-values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from tidegauge.detectors.classifier.c2st import C2ST
from tidegauge.detectors.classifier.progressive import HeldOutStage
from tidegauge.detectors.design import Design, Floats
from tidegauge.detectors.evidence import Evidence
from tidegauge.errors import InputError


@dataclass(frozen=True, kw_only=True)
class SequentialC2ST(C2ST):
    """Bets on each stage's labels with a classifier trained on the stages before it.

    The statistic is the log of the highest running product of e-values. By Ville's inequality its
    reciprocal is a p-value wherever one stops, so ``null_distribution`` holds the quantiles of
    that bound. The guarantee costs power: false alarms are well under alpha.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> SequentialC2ST().test(x, y + 1).pvalue
    0.001
    """

    def evaluate(self, pooled: Tensor, design: Design, **options: Any) -> Evidence:
        """Train and bet, stage by stage. Only rows may be the units."""
        if design.grouped:
            raise InputError(
                "sequential_c2st takes only rows as units; for periods or entities use "
                "ssl_c2st_m, ssl_c2st, c2st_m, c2st or ctt"
            )
        return super().evaluate(pooled, design, **options)

    def _combine(self, held_out: list[HeldOutStage], rng: np.random.Generator) -> Floats:
        wealth = np.cumsum([0, *map(_log_evalue, held_out)])
        permutations = len(held_out[0].design.permutations)
        bound = np.log(permutations / rng.permutation(np.arange(1, permutations)))
        return np.append(wealth.max(), bound)


def _log_evalue(stage: HeldOutStage) -> float:
    """The labels' likelihood over its mean across permutations, so of mean 1 without drift."""
    # The observed contrast takes two values, and scaling their gap to 1 sums the current logits.
    log_likelihoods = stage.compare(stage.logits) / np.ptp(stage.design.contrasts()[0])
    log_mean = np.logaddexp.reduce(log_likelihoods) - np.log(len(log_likelihoods))
    return float(log_likelihoods[0] - log_mean)
