"""The checks that a backtest runs, each self-contained so that any worker can run it."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from tidegauge import api
from tidegauge.backtest import faults
from tidegauge.check_state import Sample
from tidegauge.config.settings import Settings
from tidegauge.dtypes import type_of, unnamed
from tidegauge.encoding.schema import align
from tidegauge.results import Result
from tidegauge.windows import Periods

SHIFTS = (0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0)
NULL_RATES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.3)

Fault = Callable[[pl.DataFrame, str, float, np.random.Generator], pl.DataFrame]


@dataclass(frozen=True, kw_only=True)
class Trial:
    """Two windows and how to check them."""

    reference: Sample
    current: Sample
    settings: Settings
    periods: Periods
    seed: int

    def run(self) -> Result:
        arguments = self.reference, self.current, self.settings
        return api.check(*arguments, seed=self.seed, periods=self.periods).result

    def drifts(self) -> bool:
        return self.run().status == "drift"

    def dealt(self, rng: np.random.Generator) -> Self:
        """The same rows with their periods dealt at random into the windows."""
        assert self.settings.time_column
        before, after = align(self.reference.frame, self.current.frame, self.settings)
        pooled = before.vstack(after)
        periods = self.periods.index(unnamed(pooled, self.settings.time_column))
        frames = faults.deal_periods(pooled, periods, periods[len(before) :].n_unique(), rng)
        reference, current = (Sample(frame=frame, seen=len(frame)) for frame in frames)
        return replace(self, reference=reference, current=current, seed=int(rng.integers(2**32)))

    def smallest_faults(self, columns: Sequence[str]) -> tuple[float | None, float]:
        """The least shift and null rate found in one of ``columns``; None if none has numbers."""
        rng, frame = np.random.default_rng(self.seed), self.current.frame
        numbers = [
            name
            for name in columns
            if type_of(frame.schema[name]) == "number" and unnamed(frame, name).n_unique() > 10
        ]
        return (
            self._smallest(faults.shift, rng.choice(numbers), SHIFTS) if numbers else None,
            self._smallest(faults.blank, rng.choice(columns), NULL_RATES),
        )

    def _smallest(self, fault: Fault, name: str, sizes: Sequence[float]) -> float:
        def found(size: float) -> bool:
            frame = fault(self.current.frame, name, size, np.random.default_rng(self.seed))
            return replace(self, current=replace(self.current, frame=frame)).drifts()

        return [*sizes, math.inf][bisect_left(sizes, True, key=found)]
