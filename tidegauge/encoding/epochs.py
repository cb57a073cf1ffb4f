"""Times kept as a count of seconds since 1970, or of their thousandths and so on."""

import polars as pl

TICKS = (1, 10**3, 10**6, 10**9)
UTC_TIME = pl.Datetime("us", "UTC")
SECONDS_A_YEAR = 31_556_952
_RECENT_SECONDS = 30 * SECONDS_A_YEAR, 70 * SECONDS_A_YEAR


def ticks_a_second(number: float) -> int | None:
    """The unit in which an epoch lies between 1973 and 2286, if there is one."""
    return next((ticks for ticks in TICKS if 10**8 <= number / ticks < 10**10), None)


def look_like_epochs(numbers: pl.Series) -> pl.Series:
    """Whether each number is a time from 2000 to 2040, in one of the units."""
    seconds = (pl.first().cast(pl.Float64) / ticks for ticks in TICKS)
    recent = pl.any_horizontal(each.is_between(*_RECENT_SECONDS) for each in seconds)
    return numbers.to_frame().select(recent).to_series()


def from_epoch(numbers: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Each number in the unit that its size implies, since a writer may change it one day."""
    whole = dtype.is_integer()
    numbers = numbers.cast(pl.Int64 if whole else pl.Float64)
    micros = (
        pl.when(numbers < 10**11)
        .then(numbers * 10**6)
        .when(numbers < 10**14)
        .then(numbers * 10**3)
        .when(numbers < 10**17)
        .then(numbers)
        .otherwise(numbers // 10**3)
    )
    return (micros if whole else micros.round()).cast(pl.Int64, strict=False).cast(UTC_TIME)
