"""The sequential classifier test of Pandeva et al. (2022), which multiplies e-values."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from tidegauge.detectors.classifier.c2st import C2ST
from tidegauge.detectors.design import Design, Floats
from tidegauge.detectors.evidence import Evidence
from tidegauge.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from tidegauge.detectors.classifier.progressive import HeldOutStage


@dataclass(frozen=True, kw_only=True)
class SequentialC2ST(C2ST):
    """Bets on each stage's labels with a classifier trained on the stages before it.

    This is E-C2ST (Pandeva, Bakker, Naesseth and Forré 2022), as appendix C.6 of the SSL-C2ST paper
    describes it, but with each e-value normalised over the permutations of its stage.

    The statistic is the log of the highest running product of e-values, which starts at 1. By
    Ville's inequality that product's reciprocal is a p-value wherever one stops. It is no rank
    among permutations, so ``null_distribution`` is empty. The guarantee costs power: false alarms
    are well under alpha.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> SequentialC2ST().test(x, y + 1).pvalue < 1e-6
    True
    """

    def evaluate(self, pooled: Tensor, design: Design, **options: Any) -> Evidence:
        """Train and bet, stage by stage. Only rows may be the units."""
        if design.grouped:
            raise InputError(
                "sequential_c2st takes only rows as units; for periods or entities use "
                "ssl_c2st_m, ssl_c2st, c2st_m, c2st or ctt"
            )
        evidence = super().evaluate(pooled, design, **options)
        return replace(evidence, pvalue=max(math.exp(-evidence.statistic), sys.float_info.min))

    @property
    def _adds_unsplit_tests(self) -> bool:
        return False

    def _combine(self, held_out: list[HeldOutStage], rng: np.random.Generator) -> Floats:
        """The observed statistic alone."""
        return np.cumsum([0.0, *map(_log_evalue, held_out)]).max(keepdims=True)


def _log_evalue(stage: HeldOutStage) -> float:
    """The labels' likelihood over its mean across permutations, so of mean 1 without drift."""
    # The observed contrast takes two values, and scaling their gap to 1 sums the current logits.
    log_likelihoods = stage.compare(stage.logits) / np.ptp(stage.design.contrasts()[0])
    log_mean = np.logaddexp.reduce(log_likelihoods) - np.log(len(log_likelihoods))
    return float(log_likelihoods[0] - log_mean)
