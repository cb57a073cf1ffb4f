"""The checks that a backtest runs, each self-contained so that any worker can run it."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tidegauge import pipeline, report
from tidegauge.backtest import faults
from tidegauge.check_state import Samples
from tidegauge.dtypes import type_of, unnamed
from tidegauge.reading.timelines import with_current
from tidegauge.results import Result
from tidegauge.validation import Suite

SHIFTS = (0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0)
NULL_RATES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.3)

Fault = Callable[[pl.DataFrame, str, float, np.random.Generator], pl.DataFrame]


@dataclass(frozen=True)
class Trial:
    """Two windows to check, with the user's rules if there are any."""

    samples: Samples
    suite: Suite | None = None

    def run(self) -> Result:
        return pipeline.check(self.samples, suite=self.suite).result

    def illustrated(self) -> tuple[Result, str, pl.DataFrame | None]:
        """The result, the findings as part of a page, and the window's expected ranges."""
        state = pipeline.check(self.samples, suite=self.suite)
        result, ranges = state.result, state.assessment.ranges if state.assessment else None
        timezone = self.samples.periods.timezone
        brief = "" if result.status == "no_drift" else report.render_brief(state, timezone)
        current = pl.col("start") >= result.current.start
        return result, brief, None if ranges is None else ranges.filter(current)

    def reseeded(self, rng: np.random.Generator) -> "Trial":
        """For planting faults, which leave the model's outputs as they are."""
        return Trial(replace(self.samples, seed=int(rng.integers(2**32)), scored=None))

    def smallest_faults(self, columns: Sequence[str]) -> tuple[float | None, float]:
        """The least shift and null rate found in one of ``columns``; None if none has numbers."""
        rng, frame = np.random.default_rng(self.samples.seed), self.samples.current.frame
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
            rng = np.random.default_rng(self.samples.seed)
            faulty = with_current(self.samples, fault(self.samples.current.frame, name, size, rng))
            return Trial(faulty).run().status != "no_drift"

        return [*sizes, math.inf][bisect_left(sizes, True, key=found)]
