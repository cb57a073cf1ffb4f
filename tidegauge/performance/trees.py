"""Boosted trees that predict a regression's error sizes, including feature interactions."""

import numpy as np
import polars as pl

from tidegauge.detectors.design import Floats, Integers
from tidegauge.encoding.levels import factorise
from tidegauge.performance.periods import Periods

_MOST_ROWS, _FEWEST_ROWS, _LARGEST = 6000, 200, 0.9995


def boosted_sizes(
    columns: list[pl.Series], sizes: Floats, periods: Periods, seed: int
) -> Floats | None:
    """Each row's expected size, from trees that never saw its period. None if labels are few."""
    halves = _halves(periods, rng := np.random.default_rng(seed))
    if min(map(len, halves)) < _FEWEST_ROWS:
        return None
    from sklearn.ensemble import HistGradientBoostingRegressor

    inputs = np.array([as_numbers(column) for column in columns], np.float32).T
    inputs[~np.isfinite(inputs)] = np.nan
    expected = np.full((2, len(sizes)), np.nan)
    for found, half in zip(expected, halves, strict=True):
        trees = HistGradientBoostingRegressor(
            loss="poisson",
            max_iter=25,
            learning_rate=0.2,
            max_leaf_nodes=12,
            min_samples_leaf=20,
            max_features=0.5,
            max_bins=63,
            early_stopping=False,
            random_state=seed,
        )
        rows = rng.permutation(half)[:_MOST_ROWS]
        if not sizes[rows].any():
            return None
        ceiling = np.quantile(sizes[rows][sizes[rows] > 0], _LARGEST, method="lower")
        varied = np.isfinite(inputs[rows]).any(axis=0)
        trees.fit(inputs[rows][:, varied], np.minimum(sizes[rows], ceiling))
        others = np.setdiff1d(np.arange(len(sizes)), half, assume_unique=True)
        found[others] = trees.predict(inputs[others][:, varied])
    return np.nanmean(expected, axis=0)


def _halves(periods: Periods, rng: np.random.Generator) -> list[Integers]:
    """Split the rows in two by alternating periods. A merged period is split at random."""
    halves: list[list[Integers]] = [[], []]
    for k, (rows, windows) in enumerate(zip(periods.rows, periods.windows, strict=True)):
        parts = (
            np.array_split(rng.permutation(rows), 2)
            if windows > 1 or len(periods) < 4
            else (rows, rows[:0])
        )
        halves[k % 2].append(parts[0])
        halves[1 - k % 2].append(parts[1])
    return [np.concatenate(half) for half in halves]


def as_numbers(values: pl.Series) -> np.ndarray:
    """Convert a column for the trees. Levels are numbered from the most common."""
    if values.dtype.is_numeric():
        return values.cast(pl.Float32, strict=False).to_numpy()
    levels = factorise(values.alias("values"))[1]
    return np.argsort(np.argsort(-np.bincount(levels), kind="stable"))[levels]
