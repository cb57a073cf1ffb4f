"""Charts of a metric against its expected range in each period."""

import math

import numpy as np
import polars as pl

from tidegauge.history import Departure, Timeline
from tidegauge.history.metrics import SHARES, TIE_SCALE, Metric
from tidegauge.report.charts import period_ticks
from tidegauge.report.formatting import moment, number, percent
from tidegauge.report.plots import Mark, Plot, Scale, Tick, band, dots, round_step, stems

_PAST_PERIODS, _MOST_PERIODS = 42, 120
_FARTHEST = 4
_CAPTIONS = {
    "stale": "Share of rows that copy an earlier period",
    "nulls": "Share missing",
    "new_values": "Share of new values",
    "other_value": "Share of the most common unusual value",
    "level": "Share of the value that moved most",
    "location": "Typical value",
    "bulk": "Typical value",
    "top": "Highest fifth",
    "bottom": "Lowest fifth",
    "rows": "Rows",
    "size": "Typical size",
    "spread": "Spread",
    "correlation": "Strength of their correlation",
    "agreement": "Strength of their agreement",
    "decimals": "Usual number of decimals",
    "variety": "Chance that two values differ",
    **dict.fromkeys(("empty", "gap"), "Longest share of the period without a row"),
    "repeated": "Repeated rows",
    "absent": "Evidence that a usual value is absent",
    "high": "How extreme the highest value is",
    "low": "How extreme the lowest value is",
}
_PERCENTAGES = (*SHARES, "variety", "empty", "gap")
_UNITLESS = ("repeated", "absent", "high", "low")


def expected_range(departure: Departure, timeline: Timeline) -> Plot:
    """Plot a metric from some weeks before it left its range. Bars show the expected ranges."""
    metric = departure.metric
    course = departure.course.filter(departure.course["period"] >= departure.since - _PAST_PERIODS)
    numbers, values, low, high = course.tail(_MOST_PERIODS).to_numpy().T
    shown = np.concatenate([values, low, high]).clip(*_bounds(metric))
    scale = Scale.around(shown[np.isfinite(shown)])
    x, y, away = Scale.around(numbers, 0.03)(numbers), scale(values), numbers >= departure.since
    averaged = ", averaged over several periods" * (departure.question != "sudden")
    return Plot(
        caption=f"{_CAPTIONS[metric.name]}{averaged}, and its expected range",
        marks=[
            Mark("stem chance", stems(x, scale(low), scale(high))),
            Mark("dot reference", dots(x[~away], y[~away])),
            Mark("dot current", dots(x[away], y[away])),
        ],
        x=period_ticks(timeline.periods, numbers.astype(int).tolist(), x),
        y=() if metric.name in _UNITLESS else _ticks_in_units(metric, scale),
    )


def column_ranges(ranges: pl.DataFrame, timezone: str) -> list[Plot]:
    """A chart for each metric in one column's ``expected_ranges``, all on one time axis."""
    starts = ranges["start"].unique().sort().to_list()
    seconds = np.array([start.timestamp() for start in starts])
    axis = Scale.around(seconds, 0.01)
    ends = np.unique(np.abs(axis(seconds)[:, None] - [0, 50, 100]).argmin(axis=0))
    ticks = [Tick(float(axis(seconds[k])), moment(starts[k], timezone)) for k in ends]
    return [
        _column_range(name, own.sort("start"), axis, ticks)
        for (name,), own in ranges.group_by("metric", maintain_order=True)
    ]


def _column_range(name: str, ranges: pl.DataFrame, axis: Scale, ticks: list[Tick]) -> Plot:
    """Plot one metric. Draw extreme values at the edge, so that they do not flatten the rest."""
    values, low, high = ranges.select("value", "low", "high").to_numpy().T
    x, away = axis(ranges["start"].dt.epoch("s").to_numpy()), ranges["departed"].to_numpy()
    is_share = name in _PERCENTAGES
    # A new monitor's first ranges are very wide.
    ends = [
        np.nanquantile(each, q) for each, q in ((low, 0.1), (high, 0.9)) if np.isfinite(each).any()
    ]
    usual = np.concatenate([values[~away] if not away.all() else values, ends])
    room = np.inf if is_share else _FARTHEST * np.ptp(usual) or np.inf
    drawn = values.clip(usual.min() - room, usual.max() + room)
    scale = Scale.around(np.concatenate([usual, drawn]))
    if is_share:
        scale = Scale(max(scale.low, 0), min(max(scale.high, 0.01), 1))
    low, high = np.where(
        np.isnan([low, high]) & np.isfinite([high, low]), [[-np.inf], [np.inf]], [low, high]
    )
    caption = "Share of the most common value" if name == "level" else _CAPTIONS[name]
    if (drawn != values).any():
        caption += f"; points at the edge reach {number(values[np.abs(drawn - values).argmax()])}"
    return Plot(
        caption=caption,
        marks=[
            Mark("band chance", band(x, scale(low), scale(high))),
            Mark("dot small reference", dots(x[~away], scale(values[~away]))),
            Mark("dot current", dots(x[away], scale(values[away]))),
        ],
        x=ticks,
        y=scale.ticks(percent if is_share else None),
    )


def _ticks_in_units(metric: Metric, scale: Scale) -> list[Tick]:
    """Return ticks at round values of the metric's own unit, spaced about evenly."""
    grid = np.linspace(scale.low, scale.high, 101)
    units, ticks = metric.in_units(grid), list[Tick]()
    for place in range(10, 100, 20):
        if (reach := units[place + 10] - units[place - 10]) > 0:
            step = round_step(reach / 4)
            value = round(units[place] / step) * step
            label = percent(value) if metric.name in _PERCENTAGES else number(value, step=step)
            at = float(np.interp(value, units, np.arange(101))) if value > units[0] else 0
            if units[0] <= value <= units[-1] and (not ticks or at - ticks[-1].at > 12):
                ticks.append(Tick(at, label))
    return ticks


def _bounds(metric: Metric) -> tuple[float, float]:
    """Return the lowest and highest possible value of a metric. Its range may exceed them."""
    if metric.name in SHARES:
        return 0, math.pi
    if metric.name == "decimals":
        return 0, math.inf
    if metric.name in ("correlation", "agreement"):
        return -math.asin(TIE_SCALE), math.asin(TIE_SCALE)
    return {"empty": (0, 1), "gap": (0, 1), "variety": (-math.inf, 0)}.get(
        metric.name, (-math.inf, math.inf)
    )
