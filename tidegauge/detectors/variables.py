"""Columns reduced to small integer codes, and functions of those codes.

Code 0 is null. Every function here takes the pooled count of each code, never a window's.
The counts may be those of one variable, or a table of variables x codes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats, Integers
from tidegauge.detectors.lazy import torch

Codes = NDArray[np.uint8]
Scale = Literal["continuous", "discrete", "nominal"]
"""Codes stand for ranges, for ordered values that often repeat, or for unordered levels."""

NULL = 0
MOST_CODES = 256


@dataclass(frozen=True, kw_only=True, eq=False)
class Variables:
    """Codes as variables x pooled rows, with each variable's scale and the name of its column.

    Each of ``segments`` lists some of the pooled rows.
    """

    codes: Codes
    scales: list[Scale]
    columns: list[str]
    segments: Sequence[Integers] = ()

    @classmethod
    def by_rank(cls, pooled: NDArray[np.floating]) -> Self:
        """Code each column of finite numbers by its distinct values, or else by its quantiles."""
        quantiles = torch.special.ndtr(torch.linspace(-4, 4, 127)).numpy()
        codes = np.empty(pooled.shape[::-1], np.uint8)
        scales: list[Scale] = []
        for v, values in enumerate(pooled.T):
            cuts = np.unique(values)
            discrete = len(cuts) < min(MOST_CODES, len(values) / 2)
            if not discrete:
                cuts = np.unique(np.quantile(values, quantiles, method="lower"))
            codes[v] = np.searchsorted(cuts, values) + 1
            scales.append("discrete" if discrete else "continuous")
        return cls(codes=codes, scales=scales, columns=list(map(str, range(len(codes)))))


def normal_scores(counts: NDArray[np.number]) -> Floats:
    """The standard normal quantile at the middle of each code's ranks; zero for null."""
    values, scores = counts[..., 1:].astype(np.float64), np.zeros(counts.shape)
    ranks = np.cumsum(values, axis=-1) - values / 2 + 0.5
    scores[..., 1:] = _normal_quantiles(ranks / (values.sum(axis=-1, keepdims=True) + 1))
    return scores


def standardised(table: Floats, counts: NDArray[np.number]) -> Floats:
    """Functions of the code, one a column, made mean 0 and variance 1 over the pooled rows.

    They are centred among the rows with a value and are zero for null, so that more nulls alone
    move none of them. A constant one becomes zeros.
    """
    rows = counts[..., None, :]
    filled, total = (np.maximum(each.sum(-1, keepdims=True), 1) for each in (rows[..., 1:], rows))
    centred = table - rows[..., 1:] @ table[..., 1:, :] / filled
    centred[..., NULL, :] = 0
    spread = np.sqrt(rows @ centred**2 / total)
    return centred / np.where(spread > 1e-9, spread, np.inf)


def coarsen(
    counts: NDArray[np.number], scale: Scale | NDArray[np.str_], max_groups: int
) -> Integers:
    """Map each code to one of at most ``max_groups`` groups, of which group 0 is null alone.

    Levels keep their own group by frequency. Ordered codes merge with their neighbours, more
    finely in the tails, and a value that many rows share stays apart.
    """
    groups = np.zeros(counts.shape, dtype=np.int64)
    seen, nominal = counts[..., 1:] > 0, np.asarray(scale) == "nominal"
    groups[..., 1:] = np.maximum(np.cumsum(seen, axis=-1), 1)
    commonest = np.argsort(-counts[nominal, 1:], kind="stable")
    groups[nominal, 1:] = 1 + np.argsort(commonest)
    merged = ~nominal & (seen.sum(axis=-1) >= max_groups)
    filled = counts[merged, 1:].sum(axis=1, keepdims=True)
    reach = np.abs(_normal_quantiles(3 / (filled + 6.0))).clip(1, 3.5)
    steps = (normal_scores(counts[merged])[:, 1:] / reach + 1) / 2 * (max_groups - 3)
    ranges = np.floor(steps).clip(-1, max_groups - 3)
    groups[merged, 1:] = np.cumsum(np.diff(ranges, prepend=-2) > 0, axis=1)
    return np.minimum(groups, max_groups - 1)


def _normal_quantiles(shares: Floats) -> Floats:
    return torch.special.ndtri(torch.from_numpy(shares)).numpy()
