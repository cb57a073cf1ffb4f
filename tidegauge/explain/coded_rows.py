"""The pooled rows, coded by the variable or the pair that a hypothesis is about."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import polars as pl

from tidegauge.check_state import Prepared
from tidegauge.detectors import Hypothesis
from tidegauge.detectors.design import Mask
from tidegauge.detectors.scan.pairs import GROUPS
from tidegauge.detectors.variables import Codes, Scale, coarsen


@dataclass(frozen=True)
class CodedRows:
    """A code for each pooled row, 0 for null. ``within`` marks the rows of the segment tested."""

    codes: Codes
    scale: Scale | Literal["joint"]
    within: Mask
    reference_rows: int

    @classmethod
    def of(cls, hypothesis: Hypothesis, prepared: Prepared) -> Self:
        """A variable's codes, or a code for each combination of a pair's groups."""
        within = np.full(len(prepared.order), hypothesis.segment is None)
        if hypothesis.segment is not None:
            within[list(prepared.segments.values())[hypothesis.segment]] = True
        variables, first = prepared.encoding.variables, hypothesis.variables[0]
        n = prepared.reference_rows
        if hypothesis.test != "pair":
            return cls(prepared.codes[first], variables[first].scale, within, n)
        a, b = (
            coarsen(np.array(variables[v].counts), variables[v].scale, GROUPS)[prepared.codes[v]]
            for v in hypothesis.variables
        )
        return cls((a * GROUPS + b).astype(np.uint8), "joint", within, n)

    def split(self, values: pl.Series | Codes) -> tuple[pl.Series, pl.Series]:
        """The segment's part of a pooled column, in the reference and in the current window."""
        kept, n = pl.Series(values).filter(self.within), self.within[: self.reference_rows].sum()
        return kept[:n], kept[n:]
