"""The metrics of one column, from its part of each period's profile."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tidegauge.detectors.design import Floats
from tidegauge.history import summaries as parts
from tidegauge.history.medians import median, quantiles
from tidegauge.history.metrics import Metric, MetricName, arcsine
from tidegauge.history.profiles import Profile
from tidegauge.history.summaries import FEWEST_CELLS
from tidegauge.schema import Column

USUAL_STRETCH = 42
"""How many periods decide what is usual for a table."""
_MAIN_LEVELS, _SCALING_PERIODS = 12, 91


class Stack:
    """The profiles' arrays as periods x columns, with the columns in one order.

    The first ``periods`` rows are the history's, and the rest are the reference's.
    """

    def __init__(self, history: Sequence[Profile | None], periods: int, names: list[str]) -> None:
        self.periods, self.names, shape = periods, names, (len(history), len(names))
        self.rows = np.array([p.rows if p else 0 for p in history], float)
        # A group booking is many equal rows, but only one event.
        copies = np.array([p.copies if p else np.nan for p in history])
        usual = np.median(copies[self.rows > 0][:USUAL_STRETCH])
        self.clumping = np.sqrt(np.maximum(copies / usual, 1))
        self.summary = np.full((*shape, parts.MEANS + parts.BLOCKS), np.nan)
        self.levels, self.counts = np.zeros((2, *shape, parts.LEVELS), np.int64)
        place = {name: k for k, name in enumerate(names)}
        for times, alike in with_same_names(history):
            own, here = common_places(alike[0].names.tolist(), place)
            cells = np.ix_(times, here)
            self.summary[cells] = np.array([p.summary for p in alike])[:, own]
            self.levels[cells] = np.array([p.levels for p in alike])[:, own]
            self.counts[cells] = np.array([p.counts for p in alike])[:, own]


def with_same_names(history: Sequence[Profile | None]) -> list[tuple[list[int], list[Profile]]]:
    """The positions and the profiles of each set of periods that have the same columns."""
    sets: dict[tuple[int, bytes], tuple[list[int], list[Profile]]] = {}
    for t, profile in enumerate(history):
        if profile:
            times, alike = sets.setdefault((len(profile.names), profile.names.tobytes()), ([], []))
            times.append(t)
            alike.append(profile)
    return list(sets.values())


def common_places(names: list[str], place: dict[str, int]) -> tuple[list[int], list[int]]:
    """Return the positions of the shared names in ``names``, and in ``place``."""
    own = [k for k, name in enumerate(names) if name in place]
    return own, [place[names[k]] for k in own]


def _spreads(summary: Floats) -> tuple[float, float]:
    """Rough standard deviations of a column's numbers: within periods, and between them."""
    means = summary[:, parts.MEANS :]
    between = np.subtract(*quantiles(means[:, parts.BLOCKS // 2], [0.8, 0.2]))
    return median(means[:, -1] - means[:, 0]) / 2.8, between / 1.7


def is_level(summary: Floats) -> bool:
    """Whether a column's periods differ far less than its rows do."""
    within, between = _spreads(summary)
    return not between > within / 2


class ColumnMetrics:
    """Computes the metrics of one column from a ``Stack``."""

    def __init__(self, column: Column, stack: Stack, place: int) -> None:
        self.column, self.rows, self.summary = column, stack.rows, stack.summary[:, place]
        self.levels, self.counts = stack.levels[:, place], stack.counts[:, place]
        self.periods, filled = stack.periods, self.summary[:, parts.FILLED]
        self.filled = np.where(filled >= FEWEST_CELLS, filled, np.nan)
        self.noise, self.clumping = 1 / np.sqrt(self.filled), stack.clumping
        # Scales come from the first periods, so that a fault that lasts does not become the usual.
        self.first = np.flatnonzero(np.isfinite(self.filled))[:_SCALING_PERIODS]

    def all(self, *, levels: bool = True) -> Iterator[Metric]:
        column, collision = self.column, self.summary[:, parts.COLLISION]
        nulls = arcsine(1 - self.summary[:, parts.FILLED] / self.rows)
        # Before its first value the column did not exist. That is a schema change, not nulls.
        nulls[: np.argmax(self.summary[: self.periods, parts.FILLED] > 0)] = np.nan
        yield self._metric("nulls", nulls, (0.6, 0.15), noise=0.75 / np.sqrt(self.rows))
        known = collision[np.isfinite(collision)]
        if not len(known) or (column.reason and column.role not in ("key", "free_text")):
            return
        # A column such as a holiday flag has one value per period. A change in it is normal,
        # unless it has never changed before.
        steady = np.mean(known == 1) > 0.8 and len(np.unique(self.levels[collision == 1, 0])) > 1
        if not steady and column.role != "period_constant":
            variety = np.log(1 - collision + 1 / self.filled)
            noise = np.sqrt(1 / (self.filled * median(1 - collision) + 0.5)) / 2
            yield self._metric("variety", variety, (1.2, np.inf), noise=noise)
            if levels and column.type in ("number", "text", "boolean"):
                yield from self._of_levels()
            if column.type == "number" and not column.reason:
                yield from self._of_numbers()

    def _of_levels(self) -> Iterator[Metric]:
        listed, judged = self.counts > 0, np.isfinite(self.filled)
        shares = self.counts / self.filled[:, None]
        periods, hashes = np.nonzero(listed)[0], self.levels[listed]
        order = np.argsort(hashes, kind="stable")
        distinct, firsts, lives = np.unique(hashes[order], return_index=True, return_counts=True)
        level, earlier = np.empty((2, len(hashes)), int)
        level[order] = np.repeat(np.arange(len(distinct)), lives)
        earlier[order] = np.arange(len(hashes)) - np.repeat(firsts, lives)
        early = np.bincount(level, np.isin(periods, self.first[:USUAL_STRETCH]))
        lasting = (lives >= judged.sum() / 2) | (early >= len(self.first[:USUAL_STRETCH]) / 2)
        mass = np.bincount(level, shares[listed]) * lasting
        measured = self.column.type == "number" and len(distinct) > _MAIN_LEVELS
        least = (0.25 if measured else 0.01) * np.maximum(lives, judged.sum() / 2)
        main = [k for k in np.argsort(-mass)[:_MAIN_LEVELS] if mass[k] > least[k]]

        # A value is new until three periods have had it, so that a recurring fault alerts again.
        new = earlier < np.minimum(np.cumsum(judged)[periods] // 7, 3)
        novelty = np.bincount(periods, shares[listed] * new, len(shares)) / shares.sum(axis=1)
        novelty[np.cumsum(judged) < 7] = np.nan
        noise = np.maximum(self.noise, 0.1 * (self.counts[:, -1] > 0))
        noise *= 2 if self.column.type == "number" else 1  # A count often takes a new value.
        if not measured:  # A continuous measurement takes new values in every season.
            yield self._metric("new_values", arcsine(novelty), (np.inf, 0.25), noise=0.75 * noise)
        others = np.where(np.isin(self.levels, distinct[main]), 0 * shares, shares).max(axis=1)
        yield self._metric("other_value", arcsine(others), (np.inf, 0.25))
        absent = np.where(judged, 0.0, np.nan)
        for code in distinct[main].tolist():
            share = np.sum(shares * (self.levels == code), axis=1)
            at_most = np.maximum(share, shares[:, -1])  # It may have just missed the list.
            yield self._metric("level", arcsine(at_most), (0.15, 0.15))
            missed = (share == 0) * np.sqrt(self.filled * median(share[self.first])) / self.clumping
            absent = np.maximum(absent, missed * (self.counts[:, -1] == 0))
        yield self._metric("absent", absent, (np.inf, 2.8), noise=np.zeros(len(absent)))

    def _of_numbers(self) -> Iterator[Metric]:
        summary, means, first = self.summary, self.summary[:, parts.MEANS :], self.first
        middle, usual = means[:, parts.BLOCKS // 2], median(means[first])
        yield self._metric("decimals", summary[:, parts.DECIMALS], (0.9, 0.6), noise=self.noise / 2)
        # Periods may differ more than their rows do, and a column may be zero in most periods.
        centre, spread = usual[parts.BLOCKS // 2], np.hypot(*_spreads(summary[first]))
        if not spread > 0:
            return
        scaled = np.arcsinh((means - centre) / spread)
        location = scaled.mean(axis=1)
        unit = max(spread, 1) if not median(summary[first, parts.DECIMALS]) > 0 else spread
        placed = partial(self._metric, centre=centre, unit=spread)
        yield placed("location", location, (0.15, 0.15), noise=0.75 * self.noise)
        # The same with bounded tails, so that one odd day in a whole file cannot move it far.
        ends, usual_ends = (np.diff(each)[..., [0, -1]] for each in (scaled, median(scaled[first])))
        excess = (ends - usual_ends - 0.3).clip(0) @ [-1, 1] / parts.BLOCKS
        yield placed("bulk", location - excess, (0.15, 0.15), noise=0.75 * self.noise)
        extremes: dict[MetricName, Floats] = {
            "high": middle + summary[:, parts.HIGH] - centre,
            "low": centre - middle + summary[:, parts.LOW],
        }
        for name, extreme in extremes.items():
            reach = np.log(extreme.clip(0) / unit + 3)
            yield self._metric(name, reach, (np.inf, 1.5), noise=np.zeros(len(reach)))
        if median(summary[first, parts.COLLISION]) < 0.4:  # Else a few rows decide these.
            yield placed("top", scaled[:, -1], (np.inf, 0.5), noise=0.5 * self.noise)
            yield placed("bottom", scaled[:, 0], (0.5, np.inf), noise=0.5 * self.noise)
            # Around zero, a shift changes the size too, and most of all that of the inner blocks.
            signed = abs(centre) < spread and usual[0] < 0 < usual[-1]
            sizes = np.abs(means if signed else means[:, 1:-1]).mean(axis=1)
            typical = median(sizes[first])
            noise = self.noise * min(spread / typical, 1.5)
            yield self._metric("size", np.log(sizes), (2.6, 0.6 if signed else 0.3), noise=noise)
            inner = np.log(means[:, -2] - means[:, 1] + (usual[-2] - usual[1]) / 10)
            pools = is_level(summary[first])
            yield self._metric("spread", inner, (0.3, 0.3), noise=1.3 * self.noise, pools=pools)

    def _metric(
        self,
        name: MetricName,
        values: Floats,
        least: tuple[float, float],
        noise: Floats | None = None,
        **fields: Any,
    ) -> Metric:
        noise = (self.noise if noise is None else noise) * self.clumping
        columns = (self.column.name,)
        return Metric(name=name, columns=columns, values=values, noise=noise, least=least, **fields)
