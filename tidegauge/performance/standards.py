"""A metric's baseline: its usual value in one window, and its normal variation."""

from dataclasses import dataclass

import numpy as np

from tidegauge.detectors.design import Floats
from tidegauge.performance.metrics import ERRORS, Metrics, realized, values_of
from tidegauge.performance.noise import sampling_noise
from tidegauge.performance.outcomes import Outcomes

_FEWEST_WINDOWS = 5


@dataclass(frozen=True, kw_only=True)
class Standard:
    """The baseline of one metric.

    Attributes
    ----------
    chance
        What a model with no skill would reach.
    spread, worst
        The standard deviation of ordinary windows, and the drop in the second worst of them.
    """

    metric: str
    usual: float
    chance: float
    spread: float
    worst: float

    def drop(self, value: float) -> float:
        """How much worse than usual a value is."""
        return value - self.usual if self.metric in ERRORS else self.usual - value

    def loss(self, value: float) -> float:
        """Return the share of skill lost.

        For a score, it is the share of the distance down to chance. For an error, it is half the
        share of the error that is new.
        """
        skill = 2 * value if self.metric in ERRORS else max(self.usual - self.chance, 0.1)
        return float(np.clip(self.drop(value) / max(skill, 1e-300), 0, 1))

    def spreads(self, value: float) -> float:
        """The drop in standard deviations."""
        return self.drop(value) / self.spread


def standards(
    reference: Outcomes, own: list[Metrics], recent: list[Metrics], rows: int, seed: int
) -> dict[str, Standard]:
    """Return each metric's baseline for windows of ``rows`` rows.

    It comes from the reference's ``own`` windows if there are enough, and the median is the usual
    value. A pooled metric would include past losses, and may be higher than that of single windows,
    as ROC AUC is when the base rate varies. A reference without times takes its spread from the
    differences between ``recent`` windows, which a lasting loss does not inflate.
    """
    noises, found = sampling_noise(reference, rows, seed), {}
    for metric, usual in realized(reference).items():
        values, others, sign = (
            values_of(own, metric),
            values_of(recent, metric),
            1 if metric in ERRORS else -1,
        )
        spread, worst = noises[metric] * np.sqrt(1 + rows / len(reference)), 0.0
        if len(values) >= _FEWEST_WINDOWS:
            usual = float(np.median(values))
            spread, worst = (
                max(spread, _spread(values - usual)),
                np.sort(sign * (values - usual))[-2],
            )
        elif len(others) >= _FEWEST_WINDOWS:
            steps = np.diff(others)
            spread, worst = max(spread, _spread(steps) / np.sqrt(2)), np.sort(sign * steps)[-2]
        chance = {"roc_auc": 0.5, "accuracy": 1 / max(reference.classes, 1)}.get(metric, 0)
        found[metric] = Standard(
            metric=metric, usual=usual, chance=chance, spread=float(spread), worst=float(worst)
        )
    return found


def _spread(deviations: Floats) -> float:
    """A robust standard deviation. From few windows it is uncertain, as in Student's t."""
    return float(np.quantile(np.abs(deviations), 0.7) / 1.04 * (1 + 4 / len(deviations)))
