"""One p-value from all detectors, valid although they share their data.

Each detector's statistic is turned into about -log p under every permutation, and the log of its
weight is added. The largest is the combined statistic, and its rank among the same permutations is
the p-value.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats
from tidegauge.detectors.evidence import Evidence, tail_share
from tidegauge.detectors.scan import ScanEvidence

# Most faults touch one column or one pair, where the scan is far stronger than a joint test.
_SCAN_WEIGHT = 6


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The combined p-value, and others adjusted for everything that was tested.

    Attributes
    ----------
    hypotheses
        One for each of the scan's hypotheses, in its order.
    """

    pvalue: float
    hypotheses: list[float]


def decide(evidence: dict[str, Evidence]) -> Verdict:
    """Combine detectors that were run on one design."""
    scan = next((e for e in evidence.values() if isinstance(e, ScanEvidence)), None)
    neg_log_ps = [_neg_log_p(e.statistics) for e in evidence.values() if e is not scan]
    joint = np.max(neg_log_ps, axis=0, initial=0)
    if scan is None:
        return Verdict(pvalue=float(tail_share(joint, joint[0])), hypotheses=[])

    def pvalue(statistics: NDArray[np.floating], *, alone: bool) -> float:
        own = _neg_log_p(statistics) + math.log(_SCAN_WEIGHT)
        combined = np.maximum(own, joint)
        combined[0] = own[0] if alone else combined[0]
        return float(tail_share(combined, combined[0]))

    overall = pvalue(scan.statistics, alone=False)
    steps = zip(scan.strengths, scan.remainders, strict=True)
    adjusted = [pvalue(np.append(strength, rest[1:]), alone=True) for strength, rest in steps]
    return Verdict(pvalue=overall, hypotheses=np.maximum.accumulate(adjusted).tolist())


def _neg_log_p(statistics: NDArray[np.floating]) -> Floats:
    """Minus the log of each statistic's rank, plus credit for how far the largest stands out.

    With 29 permutations every detector has a largest, so ranks alone would tie.
    """
    statistics = statistics.astype(np.float64)
    neg_log_ps = -np.log(tail_share(statistics, statistics))
    middle, second = np.median(statistics), np.partition(statistics, -2)[-2]
    lead = (statistics.max() - second) / max(second - middle, 1e-9)
    neg_log_ps[statistics.argmax()] += math.log1p(lead)
    return neg_log_ps
