"""A Great Expectations rule in plain words. They come from the rule, never from the data."""

import textwrap
from typing import Any

from tidegauge.validation.engine import Rule

_SUBJECTS = {
    "table_row_count": "the number of rows",
    "table_column_count": "the number of columns",
    "table_columns": "the columns",
    "column": "the column",
    "column_values": "values",
    "column_value_lengths": "lengths",
    "column_distinct_values": "distinct values",
    "column_unique_value_count": "the number of distinct values",
    "column_min": "the minimum",
    "column_max": "the maximum",
    "column_stdev": "the standard deviation",
}
_VERBS = {"be in set": "be one of", "not be in set": "not be one of"}
_OBJECTS = ("value", "value_set", "regex", "regex_list", "type_", "column_set", "column_list")


def describe(rule: Rule) -> str:
    """What the rule demands, without its ``column``. A rule on several columns names them.

    >>> describe({"type": "expect_column_mean_to_be_between", "kwargs": {"max_value": 9}})
    'the mean must be at most 9'
    """
    given = {k: v for k, v in rule["kwargs"].items() if v is not None}
    noun, _, verb = rule["type"].removeprefix("expect_").partition("_to_")
    subject = _SUBJECTS.get(noun, "the " + noun.removeprefix("column_").replace("_", " "))
    verb = verb.replace("_", " ")
    if "column_A" in given:
        subject = f"`{given.pop('column_A')}` and `{given.pop('column_B', '')}`"
        if verb.startswith("be greater than"):
            subject, _, other = subject.partition(" and `")
            verb = f"be {'at least' if given.pop('or_equal', False) else 'above'} `{other}"
    elif "column_list" in given and not noun.startswith("table"):
        names = ", ".join(f"`{name}`" for name in given.pop("column_list"))
        subject = f"the sum of {names}" if noun.endswith("sum") else f"{names} together"
    if verb.endswith("between") and given.keys() & {"min_value", "max_value"}:
        verb = verb.removesuffix("between") + _range(given)
    words = [subject, "must", _VERBS.get(verb, verb)]
    words += [_short(given.pop(key)) for key in (*_OBJECTS, "sum_total") if key in given]
    if isinstance(mostly := given.pop("mostly", 1), float) and mostly < 1:
        words.append(f"in at least {100 * mostly:g}% of rows")
    rest = [f"{k} {v}" for k, v in given.items() if k not in ("column", "severity")]
    return " ".join(words) + (f" ({_short(rest)})" if rest else "")


def _range(given: dict[str, Any]) -> str:
    low, high = given.pop("min_value", None), given.pop("max_value", None)
    above = "above" if given.pop("strict_min", False) else "at least"
    below = "below" if given.pop("strict_max", False) else "at most"
    ends = ((above, low), (below, high))
    return " and ".join(f"{word} {end}" for word, end in ends if end is not None)


def _short(value: Any) -> str:
    text = ", ".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)
    return textwrap.shorten(text, 150)
