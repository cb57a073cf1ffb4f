"""Levels, shares, numbers and dates, as short as still tells them apart."""

import math

import numpy as np

from tidegauge.encoding.epochs import SECONDS_A_YEAR

_LONGEST_LEVEL = 60


def quoted(level: str) -> str:
    """A level cut to a length that fits a sentence, in quotes if it would be hard to see."""
    short = level if len(level) <= _LONGEST_LEVEL else level[:_LONGEST_LEVEL] + "..."
    return short if short and short == short.strip() and short.isprintable() else repr(short)


def percents(*shares: float) -> str:
    """Shares with as few decimals as tell them apart, and apart from zero."""
    for decimals in range(5):
        texts = [f"{share:.{decimals}%}" if share else "0%" for share in shares]
        rounded = [round(share, decimals + 2) for share in shares]
        if len(set(rounded)) == len(shares) and np.count_nonzero(rounded) == np.count_nonzero(
            shares
        ):
            break
    return " to ".join(texts)


def dates(*years: float) -> list[str]:
    """Years with their fractions as days in UTC, with the time if that tells them apart."""
    moments = (np.subtract(years, 1970) * SECONDS_A_YEAR).round().astype("datetime64[s]")
    days = moments.astype("datetime64[D]")
    return list(map(str, days if len(set(days)) == len(set(moments)) else moments))


def figures(*numbers: float) -> list[str]:
    """Numbers with three significant digits, or as many more as tell them apart."""
    for digits in range(3, 16):
        texts = [_figure(number, digits) for number in numbers]
        if len(set(texts)) == len(set(numbers)):
            break
    return texts


def _figure(number: float, digits: int) -> str:
    if not math.isfinite(number) or not 1e-4 <= abs(number) < 1e15:
        return f"{number:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(abs(number))), 0)
    text = f"{number:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text
