"""Charts of what changed: one column, a pair of columns, and either over time."""

from collections.abc import Callable

import numpy as np
import polars as pl

from tidegauge.detectors.design import Floats
from tidegauge.report.columns import BinnedColumn
from tidegauge.report.formatting import percent, period_label
from tidegauge.report.plots import SIDES, Bars, Mark, Plot, Scale, Tick, dots, shaded, stems, steps
from tidegauge.windows import DAY, Periods

_MOST_PERIODS = 90
_FEWEST_PERIODS = 3
_GAP_SLOTS = 3
_BAR_PAIR = ([0, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 0])


def distribution(column: BinnedColumn) -> Plot | Bars:
    """Each window's histogram, or its share of each level."""
    if column.scale:
        return sketch(column)
    labels = [*column.labels, "(missing)"]
    rows = zip(labels, *column.shares.tolist(), strict=True)
    caption = "Share of rows" + f" by {column.part}" * bool(column.part)
    return Bars(caption=caption, rows=[row for row in rows if row[1] or row[2]])


def sketch(column: BinnedColumn) -> Plot:
    """Overlay both windows' histograms, in a form that stays legible when it is very small."""
    shares = column.shares[:, :-1]
    if not column.scale:  # Pairs of bars, the last for missing values if there are any.
        shares = column.shares if column.missing.any() else shares
        shares = np.stack([np.kron(s, bar) for s, bar in zip(shares, _BAR_PAIR, strict=True)])
    heights = shares / (shares.max() or 1) * 96
    stretched = " (log scale)" if column.scale and column.scale.knee else ""
    return Plot(
        caption="Distribution" + f" of {column.part}" * bool(column.part) + stretched,
        marks=[Mark(f"area {side}", steps(h)) for side, h in zip(SIDES, heights, strict=True)],
        x=column.ticks,
    )


def missingness(column: BinnedColumn) -> Bars:
    before, after = column.missing
    rows = [("(missing)", before, after), ("has a value", 1 - before, 1 - after)]
    return Bars(caption="Share of rows", rows=rows)


def joint(across: BinnedColumn, up: BinnedColumn) -> list[Plot]:
    """Draw a heat map of two columns for each window."""
    if up.scale and not across.scale:  # Names are easier to read down the side.
        across, up = up, across
    shape = up.bins + 1, across.bins + 1
    cells = np.split(up.codes * shape[1] + across.codes, [up.split])
    grids = [np.bincount(c, minlength=np.prod(shape)).reshape(shape)[:-1, :-1] for c in cells]
    shares = np.array([grid / max(grid.sum(), 1) for grid in grids])
    # Cells rarer than one row of the smaller window would show only in the larger.
    shares[shares < 0.5 / max(min(grid.sum() for grid in grids), 1)] = 0
    strengths = np.sqrt(shares / (shares.max() or 1))
    return [
        Plot(
            caption=f"`{up.name}` in the {side}" + " window" * (side == "current"),
            marks=shaded(side, strength),
            x=across.ticks,
            y=up.ticks,
            across=across.name,
            slanted=not across.scale,
        )
        for side, strength in zip(SIDES, strengths, strict=True)
    ]


def over_time(
    columns: list[BinnedColumn], times: pl.Series, periods: Periods, *, nulls: bool
) -> Plot | None:
    """Plot one value per period: a median with its spread, a share, or a pair's correlation."""
    first, last = columns[0], columns[-1]
    value, other = pl.col("value"), pl.col("other")
    label: Callable[[float], str] | None = None
    spread: dict[str, pl.Expr] = {}
    if len(columns) > 1:
        if not (first.scale and last.scale):
            return None
        both = value.is_not_null() & other.is_not_null()
        caption = "Their rank correlation"
        middle = pl.corr(value.filter(both), other.filter(both), method="spearman")
    elif nulls:
        caption, middle, label = "Share missing", value.is_null().mean(), percent
    elif not first.scale:
        level, name = first.most_grown()
        caption, middle, label = f"Share of {name}", value.eq_missing(level).mean(), percent
    else:
        value = value.clip(first.scale.low, first.scale.high)
        caption, middle = "Median and middle 80%", value.median()
        spread = {"low": value.quantile(0.1), "high": value.quantile(0.9)}

    rows = pl.DataFrame(
        {
            "period": periods.index(times),
            "current": np.arange(len(times)) >= first.split,
            "value": pl.Series(first.values, nan_to_null=True),
            "other": pl.Series(last.values, nan_to_null=True),
        }
    ).drop_nulls("period")
    merged = rows["period"].n_unique() // _MOST_PERIODS + 1
    points = (
        rows.group_by((pl.col("period") // merged).alias("slot"), "current")
        .agg(start=pl.col("period").min(), middle=middle, **spread)
        .sort("slot", "current")
    )
    figures = points.select("middle", *spread).cast(pl.Float64).to_numpy()
    if np.isfinite(figures[:, 0]).sum() < _FEWEST_PERIODS:
        return None
    slots = points["slot"].diff().fill_null(0).clip(upper_bound=_GAP_SLOTS).cum_sum().to_numpy()
    x = Scale.around(slots, 0.03)(slots)
    scale = Scale.around(np.append(figures, 0) if label else figures)
    y = scale(figures)
    marks = []
    for side, own in zip(SIDES, (~points["current"], points["current"]), strict=True):
        at = own.to_numpy()
        if spread:
            marks.append(Mark(f"stem {side}", stems(x[at], y[at, 1], y[at, 2])))
        marks.append(Mark(f"dot {side}", dots(x[at], y[at, 0])))
    return Plot(
        caption=f"{caption}, {'by day' if merged * periods.length == DAY else 'over time'}",
        marks=marks,
        x=period_ticks(periods, points["start"].to_list(), x),
        y=scale.ticks(label),
    )


def period_ticks(periods: Periods, numbers: list[int], x: Floats) -> list[Tick]:
    """The first, middle and last of the periods that are drawn at ``x``."""
    ends = np.abs(x[:, None] - [0, 50, 100]).argmin(axis=0)
    starts = {float(x[i]): periods.start(numbers[i]) for i in np.unique(ends)}
    return [
        Tick(at, period_label(start, periods.length, periods.timezone))
        for at, start in starts.items()
    ]
