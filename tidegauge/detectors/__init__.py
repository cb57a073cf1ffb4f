"""Two-sample tests on numeric arrays. This package needs only torch, NumPy and numba."""

from typing import TYPE_CHECKING, Any

from tidegauge.detectors.classifier.c2st import C2ST, C2STM, SSLC2ST, SSLC2STM
from tidegauge.detectors.classifier.published import PublishedSSLC2STM
from tidegauge.detectors.classifier.sequential import SequentialC2ST
from tidegauge.detectors.classifier.settings import FineTuning
from tidegauge.detectors.contract import Detector
from tidegauge.detectors.evidence import Evidence, Hypothesis
from tidegauge.detectors.kernel.ctt import CTT, AggregatedCTT, LowRankCTT
from tidegauge.detectors.kernel.deep_mmd import MMDD
from tidegauge.detectors.kernel.mmd import MMD, MMDFuse
from tidegauge.detectors.pretraining.settings import Pretraining
from tidegauge.detectors.scan.detector import Scan

if TYPE_CHECKING:
    from tidegauge.detectors.pretraining.autoencoder import Autoencoder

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
    "Detector",
    "Evidence",
    "FineTuning",
    "Hypothesis",
    "LowRankCTT",
    "MMDFuse",
    "Pretraining",
    "PublishedSSLC2STM",
    "Scan",
    "SequentialC2ST",
]


def __getattr__(name: str) -> Any:
    """``Autoencoder`` is a torch module, so it is imported when it is first used."""
    if name != "Autoencoder":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from tidegauge.detectors.pretraining.autoencoder import Autoencoder

    return Autoencoder
