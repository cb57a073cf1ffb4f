"""The sentence for a change in one column, which names the part that changed if there is one."""

import re

import numpy as np

from tidegauge.check_state import Prepared
from tidegauge.detectors import Hypothesis
from tidegauge.detectors.variables import NULL
from tidegauge.encoding.columns import Number
from tidegauge.encoding.lists import Lists, as_tags
from tidegauge.encoding.vectors import Vector
from tidegauge.explain import sentences
from tidegauge.explain.coded_rows import CodedRows
from tidegauge.explain.formatting import percents
from tidegauge.explain.numbers import describe_numbers

_PARTS_NAMED = 4


def describe_column(
    prepared: Prepared, cause: Hypothesis, effects: dict[Hypothesis, float]
) -> sentences.Described:
    """Describe a cause, given the effect of every change found in the same column and segment."""
    variables = prepared.encoding.variables
    column = prepared.encoding.column(variables[cause.variables[0]].name)
    named = [h for h in effects if not variables[h.variables[0]].is_component]
    named.sort(key=lambda hypothesis: hypothesis.variables)
    main = [h for h in named if effects[h] >= 0.8 * max(effects.values())]
    one_element = isinstance(column, Vector) and len({h.variables for h in main}) == 1
    label = ""
    if one_element or isinstance(column, Lists):  # Their plainest parts come first.
        cause, label = main[0], variables[main[0].variables[0]].label
    coded = CodedRows.of(cause, prepared)
    nulls = [np.mean(window.to_numpy() == NULL) for window in coded.split(coded.codes)]
    subject = f"`{column.name}`" + f", {label} (from 0)" * one_element
    if cause.test == "nulls" or 1 in nulls:
        return "nulls", f"{subject}: nulls {percents(*nulls)}"
    if "tag" in label:
        kind, text = sentences.describe_tags(*coded.split(as_tags(prepared.values(column.name))))
    elif label:
        subject += "" if one_element else f", {label} of each list"
        kind, text = describe_numbers(*coded.split(prepared.values(column.name, label)))
    elif isinstance(column, Number):
        windows = coded.split(prepared.values(column.name))
        kind, text = describe_numbers(*windows, dated=column.dated)
        if column.origin:
            subject += f" in seconds after `{column.origin}`"
            text = re.sub(r"(value )?-?inf", "a placeholder date", text)
    elif column.kind == "category":
        kind, text = sentences.describe_levels(*coded.split(prepared.values(column.name)))
    else:
        trends = [_trend(prepared, h.variables[0], coded) for h in named if h.test == "values"]
        if len(trends) > _PARTS_NAMED:
            trends[_PARTS_NAMED:] = [f"and {len(trends) - _PARTS_NAMED} more"]
        kind, text = "shift", "its content changed" + f" ({', '.join(trends)})" * bool(trends)
    return kind, f"{subject}: {text}"


def _trend(prepared: Prepared, variable: int, coded: CodedRows) -> str:
    windows = (codes.to_numpy() for codes in coded.split(prepared.codes[variable]))
    before, after = (np.mean(codes, where=codes != NULL) for codes in windows)
    return f"{prepared.encoding.variables[variable].label} {'up' if after > before else 'down'}"
