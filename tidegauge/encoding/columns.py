"""How one column becomes codes for the scan and features for the joint detectors.

Each is fitted on pooled values, and in a way that their order cannot affect.
"""

import math
import zlib
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field
from scipy.special import ndtr

from tidegauge.detectors.design import Floats, Integers
from tidegauge.detectors.jit import jit
from tidegauge.detectors.variables import (
    MOST_CODES,
    NULL,
    Codes,
    Scale,
    normal_scores,
    standardised,
)
from tidegauge.encoding.levels import factorise
from tidegauge.encoding.rare import COMMON_ROWS, cuts_before

# Quantiles evenly spaced on the normal scale resolve the tails as well as the middle.
_QUANTILES = ndtr(np.linspace(-4, 4, 127))
_REPEATED_VALUES = 60
_MOST_MERGED = 3
NAMED_LEVELS = 127
_ONE_HOT_LEVELS = 8


class Variable(BaseModel):
    """One row of codes: a column, or the part of one that ``label`` names.

    ``counts`` holds how many pooled rows had each code, null first.
    """

    model_config = ConfigDict(frozen=True)

    name: str
    label: str = ""
    counts: list[int] = []

    @property
    def is_component(self) -> bool:
        """True for a principal component or the residual, whose values tell a reader nothing."""
        return self.label.startswith(("component", "residual"))

    @property
    def family(self) -> str:
        """A family shares one column's part of alpha. A vector's elements form their own."""
        return f"{self.name}[]" if self.label.startswith("element") else self.name

    def _value_features(self, counts: Floats) -> Floats:
        raise NotImplementedError

    def table(self) -> Floats:
        """Codes x features: what the joint detectors see of a row with that code."""
        counts = np.array(self.counts, dtype=np.float64)
        table = self._value_features(counts)
        if counts[NULL]:
            table = np.column_stack([table, np.arange(len(counts)) == NULL])
        return table - counts @ table / counts.sum()

    def with_counts(self, codes: Codes, size: int) -> Self:
        """This variable with the counts of ``codes``, which run from 0 to ``size``."""
        return self.model_copy(update={"counts": _count(codes, size + 1).tolist()})


class Number(Variable):
    """Numbers by rank, which tames heavy tails. Code k covers ``(cuts[k - 2], cuts[k - 1]]``.

    Cuts lie at quantiles and around much repeated values, which make the column ``discrete``.
    A timestamp is first turned into seconds after the column named in ``origin`` or, if ``dated``,
    into a year with its fraction. ``placeholders`` are the years that stand for no real moment.
    """

    kind: Literal["number"] = "number"
    cuts: list[float]
    discrete: bool
    origin: str | None = None
    placeholders: list[float] = []
    dated: bool = False

    @classmethod
    def fit(
        cls, name: str, values: pl.Series, *, coarse: bool = False, **fields: Any
    ) -> tuple[Self, Codes]:
        floats = values.cast(pl.Float64).to_numpy()
        ordered = np.sort(floats)
        ordered = ordered[: np.searchsorted(ordered, np.nan)]
        firsts = _run_starts(ordered)
        if values.dtype == pl.Float64:
            # 17 * 0.1, 1.7, and 1.7 once stored in 32 bits are one value. Where rounding merges
            # many more than that, the digits that it drops are real.
            rounded = _run_starts(pl.Series(ordered).cast(pl.Float32).to_numpy())
            firsts = rounded if len(firsts) <= _MOST_MERGED * len(rounded) else firsts
        if coarse:
            tied, after = True, _quartile_ends(firsts, len(ordered))
        elif len(firsts) < min(MOST_CODES, len(ordered) / 2):
            tied, after = True, np.arange(len(firsts))
        else:
            rows = np.diff(firsts, append=len(ordered))
            repeated = np.flatnonzero(rows > max(4, len(ordered) / 1000))
            repeated = repeated[np.argsort(-rows[repeated], kind="stable")[:_REPEATED_VALUES]]
            quantiles = np.searchsorted(firsts, _QUANTILES * len(ordered), side="right") - 1
            tied, after = len(repeated) > 0, np.r_[quantiles, repeated, repeated - 1]
        after = after[(after >= 0) & (after < len(firsts) - 1)]
        cuts = cuts_before(ordered, firsts[after + 1]).tolist()
        column = cls(name=name, cuts=cuts, discrete=tied, **fields)
        codes = column.encode(pl.Series(floats))
        return column.with_counts(codes, len(cuts) + 1), codes

    @property
    def scale(self) -> Scale:
        return "discrete" if self.discrete else "continuous"

    def encode(self, values: pl.Series) -> Codes:
        cuts = np.full(MOST_CODES, np.inf)
        cuts[: len(self.cuts)] = self.cuts
        return _locate(values.cast(pl.Float64).to_numpy(), cuts)

    def _value_features(self, counts: Floats) -> Floats:
        return standardised(normal_scores(counts)[:, None], counts)


class Category(Variable):
    """The commonest levels by name, unless they are rare, and the rest hashed into buckets.

    With ``nulls_only``, every value is the one level.
    """

    scale: ClassVar[Scale] = "nominal"
    kind: Literal["category"] = "category"
    levels: list[str]
    buckets: int
    nulls_only: bool = False

    @classmethod
    def fit(cls, name: str, values: pl.Series, **fields: Any) -> tuple[Self, Codes]:
        distinct, index = factorise(values)
        rows = np.bincount(index)[1:]
        named = np.argsort(-rows, kind="stable")[: min(np.sum(rows >= COMMON_ROWS), NAMED_LEVELS)]
        buckets = min(math.ceil((len(distinct) - len(named)) / COMMON_ROWS), NAMED_LEVELS)
        column = cls(name=name, levels=distinct.gather(named).to_list(), buckets=buckets, **fields)
        codes = column._codes(distinct, index)
        return column.with_counts(codes, len(column.levels) + column.buckets), codes

    def encode(self, values: pl.Series) -> Codes:
        return self._codes(*factorise(values))

    def _codes(self, distinct: pl.Series, index: Integers) -> Codes:
        named = {level: code for code, level in enumerate(self.levels, 1)}
        codes = [named.get(level) or self._bucket(level) for level in distinct.to_list()]
        return np.array([NULL, *codes], dtype=np.uint8).take(index, mode="clip")

    def _bucket(self, level: str) -> int:
        """With no buckets, a level that fitting never saw counts as the rarest that it did."""
        if not self.buckets:
            return len(self.levels)
        return len(self.levels) + 1 + zlib.crc32(level.encode()) % self.buckets

    def _value_features(self, counts: Floats) -> Floats:
        # Two levels lie as far apart as two typical numbers do.
        one_hot = np.eye(len(counts))[:, 1 : _ONE_HOT_LEVELS + 1]
        if len(self.levels) + self.buckets == 2:
            return math.sqrt(2) * one_hot[:, :1]
        if len(self.levels) + self.buckets <= _ONE_HOT_LEVELS:
            return one_hot
        rarity = standardised(normal_scores(counts)[:, None], counts)
        return np.column_stack([one_hot, rarity / 2])


Part = Annotated[Number | Category, Field(discriminator="kind")]


class Composite(BaseModel):
    """A column that is encoded as several variables, its ``parts``."""

    model_config = ConfigDict(frozen=True)

    name: str
    parts: list[Part] = []

    def measure(self, values: pl.Series) -> dict[str, pl.Series]:
        """The value of each part in each row, by the part's label."""
        raise NotImplementedError

    def fit_parts(self, measured: dict[str, pl.Series]) -> tuple[Self, Codes]:
        fits = [
            (Category if values.dtype == pl.String else Number).fit(self.name, values, label=label)
            for label, values in measured.items()
        ]
        parts, codes = zip(*fits, strict=True)
        return self.model_copy(update={"parts": list(parts)}), np.stack(codes)

    def encode(self, values: pl.Series) -> Codes:
        measured = zip(self.parts, self.measure(values).values(), strict=True)
        return np.stack([part.encode(each) for part, each in measured])


def _quartile_ends(firsts: Integers, rows: int) -> Integers:
    """The last distinct value of each range: near a quartile, and an eighth of the rows apart."""
    after, start = [], 0
    for quartile in np.arange(1, 4) * rows / 4 if rows else ():
        nearest = np.abs(firsts - quartile).argmin()
        if start + rows / 8 <= firsts[nearest] <= rows * 7 / 8:
            after.append(nearest - 1)
            start = firsts[nearest]
    return np.array(after, dtype=np.int64)


def _run_starts(ordered: NDArray[np.floating]) -> NDArray[np.intp]:
    """The first row of each distinct value."""
    return np.flatnonzero(np.append(True, ordered[1:] > ordered[:-1])[: len(ordered)])


@jit
def _count(codes: Codes, size: int) -> Integers:
    counts = np.zeros(MOST_CODES, np.int64)
    for code in codes:
        counts[code] += 1
    return counts[:size]


@jit
def _locate(values: Floats, cuts: Floats) -> NDArray[np.uint8]:
    """A binary search without branches, several times as fast as NumPy's on shuffled values."""
    codes = np.empty(len(values), dtype=np.uint8)
    for row, value in enumerate(values):
        below = np.uint64(0)  # Unsigned, since numba checks a signed index for being negative.
        for step in (128, 64, 32, 16, 8, 4, 2, 1):
            below += np.uint64(step * (cuts[below + np.uint64(step - 1)] < value))
        codes[row] = NULL if np.isnan(value) else below + np.uint64(1)
    return codes
