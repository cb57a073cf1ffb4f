"""Two-sample tests on numeric arrays. This package needs only torch, NumPy and numba."""

from tidegauge.detectors.autoencoder import Autoencoder, Pretraining
from tidegauge.detectors.c2st import C2ST, C2STM, SSLC2ST, SSLC2STM, ClassifierEvidence
from tidegauge.detectors.contract import Detector
from tidegauge.detectors.ctt import CTT, AggregatedCTT, LowRankCTT
from tidegauge.detectors.deep_mmd import MMDD
from tidegauge.detectors.evidence import Evidence
from tidegauge.detectors.mmd import MMD, MMDFuse
from tidegauge.detectors.network import FineTuning
from tidegauge.detectors.sequential import SequentialC2ST

__all__ = [
    "C2ST",
    "C2STM",
    "CTT",
    "MMD",
    "MMDD",
    "SSLC2ST",
    "SSLC2STM",
    "AggregatedCTT",
    "Autoencoder",
    "ClassifierEvidence",
    "Detector",
    "Evidence",
    "FineTuning",
    "LowRankCTT",
    "MMDFuse",
    "Pretraining",
    "SequentialC2ST",
]
