"""The suite that follows from the schema and the reference.

Every column must be present and of its type. Those that the detectors cannot test must also keep
what they had: a key its uniqueness and format, a counter its course, a weekday its meaning.
"""

from collections.abc import Iterator

import polars as pl

from tidegauge.check_state import Samples
from tidegauge.dtypes import shape_of, type_of, unnamed
from tidegauge.encoding.rare import common_values
from tidegauge.schema import TYPE_NAMES, Column, numbers
from tidegauge.validation.invariants import Invariants
from tidegauge.validation.rules import Rule

_STRAY_SHARE = 0.05
"""The share of cells that may be unreadable, if the reference has such cells too."""


def derive_rules(samples: Samples) -> Iterator[Rule]:
    """The rules of each column in turn, the most basic first."""
    reference, current, invariants = (
        samples.reference.frame,
        samples.current.frame,
        Invariants(samples),
    )
    for name, column in sorted(samples.schema.columns.items()):
        if name in current:
            yield _type_rule(column, samples)
            if name in reference and name not in samples.settings.columns.ignore:
                yield from invariants.rules(column)
        elif name in reference and not (column.since and not reference[name].count()):
            problem = "is missing from the current window; restore it, or ignore the column"
            yield Rule(
                column=name, description="is present", problem=problem, test="exist", values=None
            )


def _type_rule(column: Column, samples: Samples) -> Rule:
    name, settings = column.name, samples.settings
    values, strays = unnamed(samples.current.frame, name), samples.current.strays.get(name)
    mostly, problem = 1 - _STRAY_SHARE * (name in samples.reference.strays), ""
    if strays is not None:
        problem = _describe_strays(column, strays.drop_nulls(), settings.store_values)
        if name in settings.columns.numeric and type_of(strays.dtype) == "text":
            # Words are declared to be nulls, but another unit is not.
            mostly = mostly if numbers.shared_unit(strays) else 1e-9
    checkable = strays is not None or type_of(values.dtype) in ("number", "text", "boolean", "time")
    holds = f" and holds {TYPE_NAMES[column.type]}" if checkable else ""
    return Rule(
        column=name,
        description=f"is present{holds}",
        problem=problem,
        test="be_of_type" if checkable else "exist",
        values=values,
        strays=strays,
        mostly=mostly,
    )


def _describe_strays(column: Column, strays: pl.Series, store_values: bool) -> str:
    expected, found, example = TYPE_NAMES[column.type], TYPE_NAMES[type_of(strays.dtype)], ""
    remedy = "fix the job that writes it, or declare its type under columns"
    if strays.dtype == pl.String:
        units = common_values(numbers.units(strays))
        if column.unit and len(units) and units[0] != column.unit:
            expected, found, remedy = f"numbers in {column.unit}", units[0], "convert them back"
            found = f"numbers in {found}"
        elif len(common := strays if store_values else common_values(strays)):
            example = f", such as {common[0][:40]!r}"
        else:
            example = f", shaped like {shape_of(str(strays.min())[:40])!r}"
    elif column.type == "vector" and strays.dtype.is_nested():
        expected, found = f"vectors of {column.size} numbers", "lists of another length"
    return (
        f"holds {expected} in the reference but {found} in {{rows}} of the current window's rows"
        f"{example}; {remedy}"
    )
