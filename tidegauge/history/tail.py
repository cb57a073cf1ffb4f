"""The tail model, which turns a distance from the forecast into a p-value.

Forecast errors on real data have heavy tails, so their probability is modelled as a power law. The
limits are set so that the p-values are conservative.
"""

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors import Evidence, Hypothesis
from tidegauge.detectors.combining import Verdict
from tidegauge.history.timeline import FEWEST_PERIODS

_POWER, _USUAL_ALPHA, _SMALLEST = 4, 0.05, 1e-12
_REACH, _REACHES = 6, {"blend": 4, "ridge": 7, "network": 7, "classifier": 6}
"""Limits on ``reach`` that normal days of real tables seldom exceed. A blend's range is smaller."""
_FORMULA_REACH, _DEPENDENCY_REACH = 8, 12
_RESIDUAL_UNIT = 2
"""The smallest unit, in -log p. If no past row has a large residual, there is no tail to use."""
_FEWEST_ROWS = 200
"""With fewer rows, one group booking or holiday can break any dependency but an exact formula."""


def strictness(alpha: float) -> float:
    """Return the factor by which the limits widen at this false alarm rate."""
    return (_USUAL_ALPHA / alpha) ** (1 / _POWER)


def tail_pvalue(score: float, alpha: float) -> float:
    """The p-value of a miss that is ``score`` times its limit at ``alpha``.

    >>> tail_pvalue(1, 0.05), tail_pvalue(2, 0.05), tail_pvalue(0.1, 0.05)
    (0.05, 0.003125, 1.0)
    """
    return float(np.clip(alpha / np.clip(score, 1e-3, 1e6) ** _POWER, _SMALLEST, 1))


def calibrate(evidence: dict[str, Evidence], rows: int, inflation: float, alpha: float) -> Verdict:
    """Turn each detector's statistic into a tail p-value, scaled by its permutation distribution.

    A permutation rank would have a floor, and would flag the latest periods just for being the
    latest. ``rows`` is the size of the current window.
    """
    wider, pvalues, hypotheses = strictness(alpha) * inflation, [1.0], {}
    for each in evidence.values():
        scores = {part: _score(each, part, rows) for part in each.components}
        strongest = max(scores.values(), default=reach(each.statistics) / _REACH)
        pvalues.append(pvalue := tail_pvalue(strongest / wider, alpha))
        for hypothesis, statistics in each.hypotheses.items():
            if hypothesis in scores:
                hypotheses[hypothesis] = tail_pvalue(scores[hypothesis] / wider, alpha)
            else:
                pvalue = max(pvalue, tail_pvalue(reach(statistics) / _REACH / wider, alpha))
                hypotheses[hypothesis] = pvalue
    return Verdict(pvalue=min(pvalues), hypotheses=hypotheses)


def _score(evidence: Evidence, part: str | Hypothesis, rows: int) -> float:
    """Return a component's reach divided by its limit. Residuals have their own limits."""
    statistics, autoencoder = evidence.components[part], evidence.autoencoder
    if isinstance(part, str):
        return reach(statistics) / _REACHES[part]
    if autoencoder and autoencoder.is_exact(part.variables[0]):
        return reach(statistics, _RESIDUAL_UNIT) / _FORMULA_REACH
    return reach(statistics, _RESIDUAL_UNIT) / _DEPENDENCY_REACH if rows >= _FEWEST_ROWS else 0


def reach(statistics: NDArray[np.floating], least_unit: float = 1e-12) -> float:
    """Return how far the observed statistic is above the permutations' median, in tail units."""
    if len(statistics) <= FEWEST_PERIODS:
        return 0
    usual, high = np.quantile(statistics[1:], [0.5, 0.96])
    unit = max(high - usual, 1e-6 * abs(statistics[0])) * (1 + 8 / len(statistics))
    return float((statistics[0] - usual) / max(unit, least_unit))
