"""What the page about one check shows, and how much of it."""

from dataclasses import dataclass

import numpy as np
import yaml
from numpy.typing import NDArray

from tidegauge.check_state import CheckState, Prepared
from tidegauge.report import evidence, pictures, words
from tidegauge.report.columns import Column, cut
from tidegauge.report.embedded import leading_part
from tidegauge.report.plots import Bars, Plot
from tidegauge.results import Finding, Result

Rows = NDArray[np.int64] | None

_FINDINGS_DRAWN = 6
_COLUMNS_DRAWN = 60
_BINS, _PAIR_BINS, _SKETCH_BINS = 36, 24, 24


@dataclass(frozen=True)
class Card:
    """A finding with its pictures."""

    finding: Finding
    pictures: list[Plot | Bars]


@dataclass(frozen=True)
class Line:
    """A column's line in the table of all of them."""

    name: str
    sketch: Plot
    summary: tuple[str, str, str]


def describe(state: CheckState, timezone: str = "UTC") -> dict[str, object]:
    """The variables of ``check.html``."""
    result, prepared = state.result, state.prepared
    names = _ranked(result)
    return {
        "result": result,
        "headline": words.headline(result),
        "advice": words.advice(result),
        "timezone": prepared.periods.timezone if prepared and prepared.periods else timezone,
        "unit": _unit(result),
        "cards": [
            Card(finding, _pictures(state, finding))
            for finding in result.findings[:_FINDINGS_DRAWN]
        ],
        "lines": [_line(prepared, name) for name in names[:_COLUMNS_DRAWN] if prepared],
        "undrawn": names[_COLUMNS_DRAWN:],
        "flagged": {name: each for each in reversed(result.findings) for name in each.columns},
        "chance": {n: evidence.null_distribution(e) for n, e in (state.evidence or {}).items()},
        "representation": evidence.representation(state),
        "settings": _settings(prepared) if prepared else "",
    }


def _unit(result: Result) -> str:
    """What was permuted, as a noun that can be counted."""
    if result.unit == "period":
        return {"1d": "day", "1h": "hour", "7d": "week"}.get(result.period or "", "period")
    return "row" if result.unit == "row" else f"`{result.unit}` value"


def _settings(prepared: Prepared) -> str:
    """Those that differ from the defaults, as they would stand in a config."""
    changed = prepared.settings.model_dump(mode="json", exclude_defaults=True)
    return yaml.safe_dump(changed, allow_unicode=True, sort_keys=False, default_flow_style=None)


def _ranked(result: Result) -> list[str]:
    """Columns with a finding, then the rest from the most suspect."""
    columns = result.columns
    found = [name for finding in result.findings for name in finding.columns if name in columns]
    rest = sorted(columns, key=lambda name: (columns[name].pvalue, -columns[name].effect))
    return list(dict.fromkeys(found + rest))


def _column(prepared: Prepared, name: str, bins: int, rows: Rows = None) -> Column:
    values, split = prepared.values(name), prepared.reference_rows
    if rows is not None:
        values, split = values.alias("").gather(rows), int(np.sum(rows < split))
    if values.dtype.is_nested():
        return leading_part(prepared, name, slice(None) if rows is None else rows, split)
    return cut(name, values, split, bins=bins)


def _line(prepared: Prepared, name: str) -> Line:
    column = _column(prepared, name, _SKETCH_BINS)
    return Line(name, pictures.sketch(column), column.summary())


def _pictures(state: CheckState, finding: Finding) -> list[Plot | Bars]:
    if not (prepared := state.prepared) or not finding.columns:
        return []
    rows = np.sort(prepared.segments[finding.segment]) if finding.segment else None
    pair = len(finding.columns) > 1
    bins = _PAIR_BINS if pair else _BINS
    columns = [_column(prepared, name, bins, rows) for name in finding.columns[:2]]
    nulls = finding.kind == "nulls"
    drawn: list[Plot | Bars | None]
    if pair:
        drawn = [*pictures.joint(columns[1], columns[0])]
    else:
        drawn = [pictures.missingness(columns[0]) if nulls else pictures.distribution(columns[0])]
    if prepared.periods and (time_column := prepared.settings.time_column):
        times = prepared.raw[time_column].alias("").gather(prepared.order)
        times = times if rows is None else times.gather(rows)
        drawn.append(pictures.over_time(columns, times, prepared.periods, nulls=nulls))
    return [picture for picture in drawn if picture]
