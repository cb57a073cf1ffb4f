"""Formatting levels, shares, numbers and dates with just enough digits to tell them apart."""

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
        if len({0, *(round(share, decimals + 2) for share in shares)}) == len({0, *shares}):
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
    return f"{number:,.0f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:,.{digits}g}"
