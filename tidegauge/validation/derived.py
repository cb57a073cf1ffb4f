"""The suite that follows from the reference: enough rows, its columns, and their types."""

from typing import NamedTuple

import polars as pl

from tidegauge.check_state import Sample
from tidegauge.config.settings import Columns, Settings
from tidegauge.dtypes import DataType, match_names, type_of
from tidegauge.encoding.schema import align
from tidegauge.errors import InvalidData
from tidegauge.preparation import FEWEST_ROWS
from tidegauge.results import Expectation
from tidegauge.validation.engine import Rule, evaluate, evaluate_counts

_TYPES: dict[DataType, tuple[str, str]] = {
    "number": ("float64", "numbers"),
    "text": ("str", "text"),
    "boolean": ("bool", "true or false"),
    "time": ("datetime64[us]", "timestamps"),
}
_ANOTHER_TYPE = "category"
_Case = tuple[DataType, DataType | None]


class _Kinds(NamedTuple):
    """What a column should and does hold, once harmless differences are undone."""

    expected: DataType
    found: DataType | None
    problem: str = ""


def check_derived(
    reference: Sample, current: Sample, columns: Columns
) -> tuple[list[Expectation], list[str]]:
    """Each rule's outcome, and the problems with the columns in the words that compare uses."""
    theirs = match_names(reference.frame.columns, current.frame.columns)
    names = sorted(reference.frame.columns)
    kinds = [
        _kinds(
            reference.frame[name],
            current.frame[theirs[name]].alias(name) if name in theirs else None,
            columns,
        )
        for name in names
    ]
    passed = _evaluate({(kind.expected, kind.found) for kind in kinds})
    enough = {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": FEWEST_ROWS}}
    [count] = evaluate_counts([enough], len(current.frame))
    expectations = [Expectation(description=f"at least {FEWEST_ROWS} rows", passed=count.passed)]
    problems = []
    for name, (expected, found, problem) in zip(names, kinds, strict=True):
        holds = f" and holds {_TYPES[expected][1]}" if expected in _TYPES else ""
        expectations.append(
            Expectation(
                description=f"is present{holds}", column=name, passed=passed[expected, found]
            )
        )
        if not passed[expected, found]:
            problems.append(problem)
    return expectations, problems


def _evaluate(cases: set[_Case]) -> dict[_Case, bool]:
    """Whether each passes. Types need no rows, so an empty column stands for all of its case."""
    import pandas as pd

    named = {f"{expected} as {found}": (expected, found) for expected, found in cases}
    columns = {
        name: pd.Series(dtype=_TYPES[found][0] if found in _TYPES else _ANOTHER_TYPE)
        for name, (_, found) in named.items()
        if found
    }
    rules = [_rule(name, expected) for name, (expected, _) in named.items()]
    outcomes = evaluate(rules, pd.DataFrame(columns))
    return {case: each.passed for case, each in zip(named.values(), outcomes, strict=True)}


def _rule(column: str, kind: DataType) -> Rule:
    if kind not in _TYPES:
        return {"type": "expect_column_to_exist", "kwargs": {"column": column}}
    kwargs = {"column": column, "type_": _TYPES[kind][0].partition("[")[0]}
    return {"type": "expect_column_values_to_be_of_type", "kwargs": kwargs}


def _kinds(before: pl.Series, after: pl.Series | None, columns: Columns) -> _Kinds:
    name, declared_numeric = before.name, before.name in columns.numeric
    if after is not None and after.dtype == before.dtype and not declared_numeric:
        return _Kinds(type_of(before.dtype), type_of(after.dtype))
    declared = {
        part: (name,) for part in ("numeric", "categorical") if name in getattr(columns, part)
    }
    frames = before.to_frame(), pl.DataFrame() if after is None else after.to_frame()
    try:
        agreed = type_of(align(*frames, Settings(columns=Columns.parse(declared)))[0].dtypes[0])
    except InvalidData as error:
        expected = "number" if declared_numeric else type_of(before.dtype)
        return _Kinds(expected, None if after is None else type_of(after.dtype), str(error))
    return _Kinds(agreed, agreed)
