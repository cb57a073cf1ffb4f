"""Generated mixed tables of any size, for timing."""

import numpy as np
import polars as pl


def mixed(rows: int, columns: int, seed: int) -> pl.DataFrame:
    """Of every ten columns: five floats (two heavy-tailed, one with nulls), two integers, two
    categories and a flag. The floats share a common factor."""
    rng = np.random.default_rng(seed)
    factor = rng.normal(size=rows)

    def number():
        return rng.normal(size=rows) + factor

    def levels(count):
        names = pl.Series([f"level {k}" for k in range(count)])
        return names.gather(rng.zipf(1.5, rows) % count)

    makers = [
        number,
        lambda: levels(6),
        lambda: rng.poisson(4, rows),
        lambda: np.exp(number()),
        lambda: pl.Series(np.where(rng.random(rows) < 0.05, np.nan, number()), nan_to_null=True),
        lambda: levels(200),
        lambda: rng.random(rows) < 0.3,
        lambda: rng.standard_t(2, rows),
        lambda: rng.integers(100_000, size=rows),
        number,
    ]
    return pl.DataFrame({f"c{k}": makers[k % 10]() for k in range(columns)})
