"""The column and pair scan: many small tests, of which the strongest is the statistic."""

from tidegauge.detectors.scan.detector import Hypothesis, Scan, ScanEvidence

__all__ = ["Hypothesis", "Scan", "ScanEvidence"]
