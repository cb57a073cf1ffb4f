"""The problems of the Compress Then Test paper. Each draws two samples of ``rows`` rows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import Pair

Problem = Callable[[int, np.random.Generator], Pair]


def gaussians(
    rows: int, rng: np.random.Generator, *, columns: int = 10, gap: float = 0.048
) -> Pair:
    """Standard normals whose means are ``gap`` apart."""
    reference, current = rng.standard_normal((2, rows, columns))
    current[:, 0] += gap
    return reference, current


def blobs(rows: int, rng: np.random.Generator, *, ratio: float = 1.4) -> Pair:
    """A 3 x 3 grid of normals, 10 apart: round, or with variances in the given ratio."""
    reference, current = rng.standard_normal((2, rows, 2))
    correlation = (ratio - 1) / (ratio + 1)
    current[:, 1] = correlation * current[:, 0] + np.sqrt(1 - correlation**2) * current[:, 1]
    centres = 10 * rng.integers(3, size=(2, rows, 2))
    return reference + centres[0], current + centres[1]


def pooled_mnist(data: Path, *, share: float = 0.46) -> Problem:
    """Digits averaged down to 7 x 7; even ones make up a half, then ``share``."""
    with np.load(data / "mnist.npz") as mnist:
        pixels = mnist["images"].reshape(-1, 7, 4, 7, 4).mean((2, 4)).reshape(-1, 49) / 255
        return partial(_mixtures, pixels, mnist["labels"] % 2 == 0, share)


def higgs(data: Path, *, share: float = 0.4) -> Problem:
    """The 28 standardised features; signal makes up a half, then ``share``."""
    import polars as pl

    table = pl.read_parquet(data / "higgs.parquet")
    features = table.drop("label").to_numpy()
    features = (features - features.mean(0)) / features.std(0)
    return partial(_mixtures, features, table["label"].to_numpy() == 1, share)


def _mixtures(
    table: np.ndarray, marked: np.ndarray, share: float, rows: int, rng: np.random.Generator
) -> Pair:
    """Rows drawn with replacement, so that the table is the population and any size can be had."""
    reference, current = (
        rng.choice(table, rows, p=np.where(marked, p / marked.sum(), (1 - p) / (~marked).sum()))
        for p in (0.5, share)
    )
    return reference, current
