"""The suite that follows from the reference: enough rows, its columns, and their types."""

import polars as pl

from tidegauge.config.settings import Columns, Settings
from tidegauge.encoding.schema import Kind, align, kind_of, match_names
from tidegauge.errors import InvalidData
from tidegauge.preparation import FEWEST_ROWS
from tidegauge.results import Expectation
from tidegauge.validation.engine import Rule, evaluate, evaluate_counts
from tidegauge.workings import Sample

_TYPES: dict[Kind, tuple[str, str]] = {
    "number": ("float64", "numbers"),
    "text": ("str", "text"),
    "boolean": ("bool", "true or false"),
    "time": ("datetime64[us]", "timestamps"),
}
_ANOTHER_TYPE = "category"


def check_derived(
    reference: Sample, current: Sample, columns: Columns
) -> tuple[list[Expectation], list[str]]:
    """Each rule's outcome, and the problems with the columns in the words that compare uses."""
    import pandas as pd

    theirs = match_names(reference.frame.columns, current.frame.columns)
    rules, descriptions, reasons, found = [], [], [], {}
    for name in sorted(reference.frame.columns):
        after = current.frame[theirs[name]].alias(name) if name in theirs else None
        expected, kind, reason = _kinds(reference.frame[name], after, columns)
        dtype, words = _TYPES.get(expected, (None, None))
        # Numbered, since the library reads meaning into some names.
        rules.append(_rule(str(len(rules)), dtype))
        descriptions.append((name, "is present" + (f" and holds {words}" if words else "")))
        reasons.append(reason)
        if kind:
            dtype = _TYPES[kind][0] if kind in _TYPES else _ANOTHER_TYPE
            found[rules[-1]["kwargs"]["column"]] = pd.Series(dtype=dtype)
    outcomes = evaluate(rules, pd.DataFrame(found))
    enough = {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": FEWEST_ROWS}}
    [count] = evaluate_counts([enough], len(current.frame))
    expectations = [Expectation(description=f"at least {FEWEST_ROWS} rows", passed=count.passed)]
    expectations += [
        Expectation(description=description, column=name, passed=outcome.passed)
        for (name, description), outcome in zip(descriptions, outcomes, strict=True)
    ]
    problems = [why for why, outcome in zip(reasons, outcomes, strict=True) if not outcome.passed]
    return expectations, problems


def _rule(column: str, dtype: str | None) -> Rule:
    if dtype is None:
        return {"type": "expect_column_to_exist", "kwargs": {"column": column}}
    kwargs = {"column": column, "type_": dtype.partition("[")[0]}
    return {"type": "expect_column_values_to_be_of_type", "kwargs": kwargs}


def _kinds(
    before: pl.Series, after: pl.Series | None, columns: Columns
) -> tuple[Kind, Kind | None, str]:
    """The kinds expected and found, once harmless differences are undone, and why they differ."""
    name, declared_numeric = before.name, before.name in columns.numeric
    if after is not None and after.dtype == before.dtype and not declared_numeric:
        return kind_of(before.dtype), kind_of(after.dtype), ""
    declared = {part: (name,) for part, names in columns if part != "key" and name in names}
    declared.pop("ignore", None)
    frames = before.to_frame(), pl.DataFrame() if after is None else after.to_frame()
    try:
        agreed = kind_of(align(*frames, Settings(columns=Columns(**declared)))[0].dtypes[0])
    except InvalidData as error:
        expected = "number" if declared_numeric else kind_of(before.dtype)
        return expected, None if after is None else kind_of(after.dtype), str(error)
    return agreed, agreed, ""
