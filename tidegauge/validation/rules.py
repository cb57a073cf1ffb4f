"""A derived rule, and the two engines that evaluate it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from tidegauge.dtypes import type_of
from tidegauge.validation.engine import Outcome, evaluate

if TYPE_CHECKING:
    import pandas as pd

Test = Literal["exist", "be_of_type", "be_between", "be_in_set", "not_match_regex"]

_BATCH = 50
_TYPED_ROWS = 100


@dataclass(frozen=True, kw_only=True)
class Rule:
    """An expectation of one column of the current window.

    Attributes
    ----------
    values
        The column, or a measure of each of its cells, such as the length. None if it is missing.
    strays
        The cells that could not be read in the column's type.
    problem
        What to tell if it fails. ``{rows}`` stands for the number of rows that do.
    mostly
        The share of the values that must pass.
    """

    column: str
    description: str
    problem: str
    test: Test
    values: pl.Series | None
    strays: pl.Series | None = None
    arguments: dict[str, Any] = field(default_factory=dict)
    mostly: float = 1

    @property
    def needs_all_rows(self) -> bool:
        """False if the rule is only about the column's presence or type, which all cells share."""
        return bool(self.arguments) or self.strays is not None


def unexpected(test: Test, values: pl.Series, arguments: dict[str, Any]) -> pl.Series:
    """Whether each value fails the test. As in Great Expectations, a null does not count."""
    if test == "be_in_set":
        return ~values.is_in(arguments["value_set"])
    if test == "not_match_regex":
        return values.str.contains(arguments["regex"])
    return ~values.is_between(arguments["min_value"], arguments["max_value"])


def in_polars(rules: Sequence[Rule]) -> list[Outcome]:
    outcomes = []
    for rule in rules:
        failing, counted = 0, 0 if rule.values is None else rule.values.count()
        if rule.strays is not None:
            failing, counted = rule.strays.count(), counted + rule.strays.count()
        elif rule.values is not None and rule.arguments:
            failing = int(unexpected(rule.test, rule.values, rule.arguments).sum())
        passed = rule.values is not None and (not failing or 1 - failing / counted >= rule.mostly)
        outcomes.append(Outcome(passed=passed, evaluated=True, unexpected_rows=failing))
    return outcomes


def in_great_expectations(rules: Sequence[Rule]) -> list[Outcome]:
    """In batches, since the library goes through every column for each expectation."""
    outcomes: dict[int, Outcome] = {}
    for needs_all in (False, True):
        group = [k for k, rule in enumerate(rules) if rule.needs_all_rows == needs_all]
        for first in range(0, len(group), _BATCH):
            batch = group[first : first + _BATCH]
            outcomes |= zip(batch, _evaluate([rules[k] for k in batch]), strict=True)
    return [outcomes[k] for k in range(len(rules))]


def _evaluate(rules: Sequence[Rule]) -> list[Outcome]:
    import pandas as pd

    columns, saved = {}, []
    for position, rule in enumerate(rules):
        name, test = str(position), f"expect_column_values_to_{rule.test}"
        arguments = {"column": name, **rule.arguments, "mostly": rule.mostly}
        if rule.values is not None:
            values = rule.values if rule.needs_all_rows else rule.values.head(_TYPED_ROWS)
            if rule.test == "be_of_type":
                columns[name], arguments["type_"] = _cells(values, rule.strays)
            else:
                columns[name] = (values if rule.arguments else values.is_null()).to_pandas()
        if rule.test == "exist":
            test, arguments = "expect_column_to_exist", {"column": name}
        saved.append({"type": test, "kwargs": arguments})
    return evaluate(saved, pd.DataFrame(columns, copy=False))


def _cells(values: pl.Series, strays: pl.Series | None) -> tuple["pd.Series", str]:
    """A column for pandas, with the name of its type. A stray cell stays as unparsed bytes."""
    import pandas as pd

    kind = type_of(values.dtype)
    if kind == "time":
        values = values.dt.epoch("s")
    values = values.cast(pl.Float64) if kind in ("number", "time", "boolean") else values
    expected = "list" if values.dtype.is_nested() else "str" if kind == "text" else "float"
    if strays is None:
        return values.to_pandas(), expected
    pairs = zip(values.to_list(), strays.to_list(), strict=True)
    cells = [cell if stray is None else str(stray).encode() for cell, stray in pairs]
    return pd.Series(cells, dtype=object), expected
