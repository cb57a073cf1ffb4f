"""Faults put into a window on purpose."""

import numpy as np
import polars as pl

from tidegauge.dtypes import plain, unnamed


def shift(frame: pl.DataFrame, name: str, size: float, rng: np.random.Generator) -> pl.DataFrame:
    """Raise a column by ``size`` standard deviations, on the grid of values that it already has."""
    values = plain(unnamed(frame, name)).cast(pl.Float64).to_numpy()
    return with_numbers(frame, name, values + size * np.std(values[np.isfinite(values)]), rng)


def with_numbers(
    frame: pl.DataFrame, name: str, values: np.ndarray, rng: np.random.Generator
) -> pl.DataFrame:
    """Replace a column, rounded at random to the values that it has, or past them in like steps.

    Values between those that a column ever takes would give the change away, however small.
    """
    old = plain(unnamed(frame, name)).cast(pl.Float64).to_numpy()
    grid = np.unique(old[np.isfinite(old)])
    step = max(np.median(np.diff(grid)), np.ptp(grid) / 1000) if len(grid) > 1 else 1
    beyond = step * np.arange(1, 5000)
    grid = np.concatenate([grid[0] - beyond[::-1], grid, grid[-1] + beyond])
    places = np.interp(values, grid, np.arange(len(grid))) + rng.random(len(values))
    rounded = grid[np.nan_to_num(places).astype(int).clip(max=len(grid) - 1)]
    rounded = np.where(np.isnan(values), np.nan, rounded)
    return frame.with_columns(pl.Series(name, rounded, nan_to_null=True))


def blank(frame: pl.DataFrame, name: str, size: float, rng: np.random.Generator) -> pl.DataFrame:
    """Make a column null in a share ``size`` of the rows."""
    spared = pl.Series(rng.random(len(frame)) >= size)
    return frame.with_columns(pl.when(spared).then(unnamed(frame, name)).alias(name))
