"""Rates with intervals, and Markdown tables, for every benchmark."""

import math
from collections.abc import Iterable, Sequence

ALPHA = 0.05


def interval(hits: int, trials: int) -> tuple[float, float]:
    """Wilson's 95% interval for a binomial share."""
    z = 1.96
    centre = (hits + z**2 / 2) / (trials + z**2)
    half = z * math.sqrt(hits * (trials - hits) / trials + z**2 / 4) / (trials + z**2)
    return max(centre - half, 0), min(centre + half, 1)


def rate(outcomes: Iterable[bool]) -> str:
    """The share of true outcomes with its interval, such as ``0.80 (0.71-0.87)``."""
    seen = list(outcomes)
    low, high = interval(sum(seen), len(seen))
    return f"{sum(seen) / len(seen):.2f} ({low:.2f}-{high:.2f})"


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("|", " | ".join(map(str, header)), "|\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)
