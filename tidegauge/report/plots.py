"""Plots as SVG paths in a box of 100 by 100, which the page stretches to any size.

Labels are placed by percentage and set as ordinary text, so they stay legible on a phone.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tidegauge.detectors.design import Floats
from tidegauge.report.formatting import number

SIDES = ("reference", "current")
_TICKS = 6
_TICK_ROOM = 14
_SHADES = 6


@dataclass(frozen=True)
class Tick:
    at: float
    label: str
    link: str = ""


@dataclass(frozen=True)
class Mark:
    """An SVG path with its CSS classes, tooltip and link."""

    style: str
    path: str
    title: str = ""
    link: str = ""


@dataclass(frozen=True, kw_only=True)
class Plot:
    """Marks with their axes. ``flags`` are labels above the plot."""

    caption: str
    marks: Sequence[Mark]
    x: Sequence[Tick] = ()
    y: Sequence[Tick] = ()
    flags: Sequence[Tick] = ()
    across: str = ""
    slanted: bool = False

    @property
    def grid(self) -> bool:
        """Whether to rule a line at each tick, which would only clutter a heat map."""
        return not any(mark.style.startswith("cells") for mark in self.marks)


@dataclass(frozen=True, kw_only=True)
class Bars:
    """The share of each window's rows that falls under each label."""

    caption: str
    rows: Sequence[tuple[str, float, float]]


@dataclass(frozen=True)
class Scale:
    """Maps ``low`` to 0 and ``high`` to 100: logarithmically past ``knee``, if there is one."""

    low: float
    high: float
    knee: float = 0.0

    @classmethod
    def around(cls, values: ArrayLike, margin: float = 0.06) -> Self:
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        pad = (high - low) * margin if high > low else abs(high) / 10 or 1
        return cls(low - pad, high + pad)

    def __call__(self, values: ArrayLike) -> Floats:
        low, high = self._warp([self.low, self.high])
        inside = np.clip(np.asarray(values, dtype=np.float64), self.low, self.high)
        return (self._warp(inside) - low) / (high - low) * 100

    def ticks(self, label: Callable[[float], str] | None = None) -> list[Tick]:
        """Round values, far enough apart to be read."""
        step = round_step((self.high - self.low) / _TICKS)
        if self.knee:
            top = math.log10(max(-self.low, self.high))
            powers = 10.0 ** np.arange(math.floor(math.log10(self.knee)), top + 1)
            values = np.concatenate([[0], powers[::-1], -powers[::-1]])
        else:
            values = (math.ceil(self.low / step) + np.arange(_TICKS + 1.0)) * step
        ticks: list[Tick] = []
        for value in values[(self.low <= values) & (values <= self.high)]:
            text = label(value) if label else number(value, step=None if self.knee else step)
            at, room = float(self(value)), max(_TICK_ROOM, 2.8 * len(text))
            if all(abs(at - tick.at) >= room for tick in ticks):
                ticks.append(Tick(at, text))
        return ticks

    def _warp(self, values: ArrayLike) -> Floats:
        floats = np.asarray(values, dtype=np.float64)
        return np.arcsinh(floats / self.knee) if self.knee else floats


def round_step(least: float) -> float:
    """The first of ..., 1, 2, 5, 10, ... that is at least ``least``.

    >>> round_step(0.3), round_step(100)
    (0.5, 100.0)
    """
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def steps(heights: Floats) -> str:
    """The outline of a histogram."""
    edges = np.linspace(0, 100, len(heights) + 1)[1:]
    tops = "".join(f"V{100 - y:.1f}H{x:.1f}" for x, y in zip(edges, heights, strict=True))
    return f"M0.0 100{tops}V100"


def stems(x: ArrayLike, low: ArrayLike, high: ArrayLike) -> str:
    """Draw vertical lines. One of zero length shows as a dot, which stays round at any size."""
    lines = np.column_stack(np.broadcast_arrays(x, low, high))
    return "".join(
        f"M{at:.1f} {100 - a:.1f}V{100 - b:.1f}"
        for at, a, b in lines.tolist()
        if math.isfinite(at + a + b)
    )


def dots(x: ArrayLike, y: ArrayLike) -> str:
    return stems(x, y, y)


def line(x: ArrayLike, y: ArrayLike) -> str:
    """A line through the points, which breaks where one is NaN."""
    path, is_drawing = "", False
    for at, height in np.column_stack([x, y]):
        if is_known := math.isfinite(height):
            path += f"{'L' if is_drawing else 'M'}{at:.1f} {100 - height:.1f}"
        is_drawing = is_known
    return path


def band(x: Floats, low: Floats, high: Floats) -> str:
    """A box from ``low`` to ``high`` around each ``x``, as wide as the usual step between them."""
    width = float(np.median(np.diff(x))) if len(x) > 1 else 2
    return "".join(
        f"M{at - width / 2:.2f} {100 - a:.1f}h{width:.2f}V{100 - b:.1f}h-{width:.2f}z"
        for at, a, b in np.column_stack([x, low, high]).tolist()
        if math.isfinite(a + b)
    )


def shaded(style: str, strengths: Floats) -> list[Mark]:
    """A grid of cells, bottom row first, as one path for each shade of a strength in [0, 1]."""
    high, wide = 100 / np.array(strengths.shape)
    shade = np.ceil(np.clip(strengths, 0, 1) * _SHADES)
    return [
        Mark(
            f"cells {style} shade{each}",
            "".join(
                f"M{column * wide:.2f} {100 - row * high:.2f}h{wide:.2f}v-{high:.2f}h-{wide:.2f}z"
                for row, column in np.argwhere(shade == each).tolist()
            ),
        )
        for each in range(1, _SHADES + 1)
    ]
