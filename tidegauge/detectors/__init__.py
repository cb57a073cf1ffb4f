"""Two-sample tests on numeric arrays. This package needs only torch, NumPy and numba."""

from tidegauge.detectors.contract import Detector
from tidegauge.detectors.evidence import Evidence

__all__ = ["Detector", "Evidence"]
