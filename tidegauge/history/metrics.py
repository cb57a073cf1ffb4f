"""Metrics: time series made from profiles, on variance-stabilised scales."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tidegauge.detectors.design import Floats

MetricName = Literal[
    "empty", "rows", "gap", "repeated", "stale",
    "nulls", "variety", "new_values", "other_value", "absent", "level",
    "location", "bulk", "size", "spread", "top", "bottom", "high", "low", "decimals",
    "correlation", "agreement",
]  # fmt: skip

SHARES = ("stale", "nulls", "new_values", "other_value", "level")
"""The metrics that are followed on the scale of ``arcsine``."""
TIE_SCALE = 0.98
"""A correlation r is tracked as ``arcsin(TIE_SCALE * r)``, as the arcsine is too steep at 1."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Metric:
    """One series, with NaN for the periods in which it has no value.

    Attributes
    ----------
    noise
        The standard error of each value, were the period's rows independent.
    least
        The smallest fall and rise that can be reported. Infinity means never in that direction.
    segment
        The name of a column and the hash of its value, if the metric is of those rows alone.
    pools
        False if the rows of many periods together give a higher value than those of any one.
    centre, unit
        A value ``v`` of a location stands for the number ``centre + unit * sinh(v)``.
    """

    name: MetricName
    columns: tuple[str, ...]
    values: Floats
    noise: Floats
    least: tuple[float, float]
    segment: tuple[str, int] | None = None
    pools: bool = True
    centre: float = 0
    unit: float = 1

    def in_units(self, values: Floats) -> Floats:
        """Convert values from this metric's scale back to shares, numbers or counts."""
        if self.name in SHARES:
            return np.sin(np.clip(values, 0, np.pi) / 2) ** 2
        if self.name in ("location", "bulk", "top", "bottom"):
            return self.centre + self.unit * np.sinh(values)
        if self.name in ("correlation", "agreement"):
            return np.sin(values) / TIE_SCALE
        if self.name == "variety":
            return np.exp(np.minimum(values, 0))
        return np.exp(values) if self.name in ("rows", "size", "spread") else values


def arcsine(shares: Floats) -> Floats:
    """Transform shares so that each has a standard error of 1 / sqrt(n), for n rows."""
    return 2 * np.arcsin(np.sqrt(np.clip(shares, 0, 1)))


def from_arcsine(value: float) -> float:
    return math.sin(min(max(value, 0), math.pi) / 2) ** 2


def from_tie_scale(value: float) -> float:
    return math.sin(value) / TIE_SCALE
