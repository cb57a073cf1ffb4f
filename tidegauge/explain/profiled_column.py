"""What happened in a column, from its metrics alone, when there are no earlier rows to show it."""

import math
from collections.abc import Mapping

from tidegauge.explain.diagnosis import LEAST_UNIT_FACTOR, RENAMED, Diagnosis, other_unit, sentinel
from tidegauge.explain.formatting import percents
from tidegauge.history import Departure
from tidegauge.history.metrics import from_arcsine


def describe_profiled(
    newest: Mapping[str, Departure], *, numeric: bool, rows: int
) -> Diagnosis | None:
    """``newest`` has the departures by their metrics' names. A plain shift or spread gives None."""
    size, other = newest.get("size"), newest.get("other_value")
    if "variety" in newest:
        return None
    if numeric and other and _shares(other)[0] < _shares(other)[1] / 3 and _is_beyond(newest):
        change = f"one value at an end of its range went from {percents(*_shares(other))} of rows"
        return sentinel(change, _gain(other))
    if size and size.question == "sudden" and _is_scaled(size, newest.get("spread")):
        return other_unit(
            "about {times} times as much as usual", math.exp(size.value - size.forecast)
        )
    if "absent" in newest and not newest.keys() & {"bulk", "location"}:
        moved = [_gain(each) for name in ("level", "new_values") if (each := newest.get(name))]
        return Diagnosis("renamed", RENAMED, max(moved, default=0.1))
    if newest.keys() & {"high", "low"} and "bulk" not in newest:
        return Diagnosis("outliers", "some values are far outside its past range", 1 / max(rows, 1))
    if decimals := newest.get("decimals"):
        change = f"its number of decimals went from {decimals.forecast:.1f} to {decimals.value:.1f}"
        return Diagnosis("rounding", change, 0.1)
    if newest.keys() & {"bulk", "location", "spread"}:
        return None
    if new := newest.get("new_values"):
        return Diagnosis("new_level", f"new values {percents(*_shares(new))}", _gain(new), False)
    if level := newest.get("level") or other:
        change = f"the share of one value went from {percents(*_shares(level))}"
        return Diagnosis("levels", change, _gain(level), False)
    return None


def _shares(departure: Departure) -> tuple[float, float]:
    return from_arcsine(departure.forecast), from_arcsine(departure.value)


def _gain(departure: Departure) -> float:
    was, now = _shares(departure)
    return abs(now - was)


def _is_beyond(newest: Mapping[str, Departure]) -> bool:
    return bool(newest.keys() & {"high", "low", "top", "bottom"})


def _is_scaled(size: Departure, spread: Departure | None) -> bool:
    """Whether the values grew or shrank about twofold or more, and their spread with them."""
    factor = size.value - size.forecast
    alike = spread and abs(spread.value - spread.forecast - factor) < 0.6 * abs(factor)
    return abs(factor) > math.log(10) or bool(alike and abs(factor) > math.log(LEAST_UNIT_FACTOR))
