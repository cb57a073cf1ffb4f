"""The template variables and charts of a check's report."""

from zoneinfo import ZoneInfo

import numpy as np
import yaml

from tidegauge.check_state import CheckState, Prepared
from tidegauge.detectors.design import Integers
from tidegauge.report import charts, evidence
from tidegauge.report.columns import BinnedColumn
from tidegauge.report.formatting import day
from tidegauge.report.parts import bin_most_changed
from tidegauge.report.performance import recent_windows, worst_first
from tidegauge.report.plots import Bars, Plot
from tidegauge.report.ranges import expected_range
from tidegauge.report.residuals import residual_tails
from tidegauge.results import TABLE_KINDS, Finding, Metric, Result, drift_findings, most_severe

_FINDINGS_DRAWN = 6
_COLUMNS_DRAWN = 60
_BINS, _PAIR_BINS, _SKETCH_BINS = 36, 24, 24


def describe(state: CheckState, timezone: str = "UTC") -> dict[str, object]:
    """The variables of ``check.html``."""
    prepared, names = state.prepared, _ranked(state.result)
    drawn = names[:_COLUMNS_DRAWN]
    rows = np.arange(len(prepared.order) if prepared else 0)
    return describe_findings(state, timezone) | {
        "columns": [bin_most_changed(prepared, n, _SKETCH_BINS, rows) for n in drawn if prepared],
        "ranked": names,
        "undrawn": names[_COLUMNS_DRAWN:],
        "chance": {n: evidence.null_distribution(e) for n, e in (state.evidence or {}).items()},
        "representation": evidence.representation(state),
        "settings": _settings(prepared) if prepared else "",
    }


def describe_findings(state: CheckState, timezone: str) -> dict[str, object]:
    """Return the variables that the brief form of ``check.html`` needs."""
    result, prepared = state.result, state.prepared
    timezone = prepared.periods.timezone if prepared and prepared.periods else timezone
    findings, model = drift_findings(result.findings), result.model
    return {
        "result": result,
        "timezone": timezone,
        "findings": findings,
        "model": model,
        "has_figures": any(metric != Metric() for metric in result.performance.values()),
        "recent": recent_windows(result, timezone),
        "segments": worst_first(result),
        "news": [each for each in result.notices.values() if not model or each != model.sentence],
        "unit": _unit(result),
        "cards": [(each, _charts(state, each)) for each in findings[:_FINDINGS_DRAWN]],
        "flagged": {name: each for each in reversed(findings) for name in _named(each, result)},
        "most_severe": most_severe(findings) if findings else None,
        "began": lambda finding: day(finding.since.astimezone(ZoneInfo(timezone))),
        "files": state.files,
    }


def _unit(result: Result) -> str:
    """What was permuted, as a noun that can be counted."""
    if result.unit == "period":
        return {"1d": "day", "1h": "hour", "7d": "week"}.get(result.period or "", "period")
    return "row" if result.unit == "row" else f"`{result.unit}` value"


def _settings(prepared: Prepared) -> str:
    """Return the settings that differ from the defaults, as YAML."""
    changed = prepared.settings.model_dump(mode="json", exclude_defaults=True)
    return yaml.safe_dump(changed, allow_unicode=True, sort_keys=False, default_flow_style=None)


def _named(finding: Finding, result: Result) -> list[str]:
    """A finding's columns, and the others that a joint one names in its sentence."""
    others = (name for name in result.columns if f"`{name}`" in finding.sentence)
    return [*finding.columns, *(others if finding.kind == "joint" else ())]


def _ranked(result: Result) -> list[str]:
    """Order the columns: those with a finding first, then the rest by p-value."""
    columns = result.columns
    found = [
        name for finding in result.findings for name in _named(finding, result) if name in columns
    ]
    rest = sorted(columns, key=lambda name: (columns[name].pvalue, -columns[name].effect))
    return list(dict.fromkeys(found + rest))


def _charts(state: CheckState, finding: Finding) -> list[Plot | Bars]:
    """The rows behind a finding, if they were tested, and its metric over time."""
    if state.prepared and finding.kind == "dependency":
        bars, outlying, rows = residual_tails(state, finding.columns[0])
        return [bars, *_over_time(state.prepared, [outlying], rows, nulls=False)]
    if finding.kind == "joint" and len(set(_named(finding, state.result))) > 1:
        together = evidence.representation(state)  # No one column's chart shows this change.
        return [together] if together else []
    tested = finding.columns and set(finding.columns) <= set(state.result.columns)
    drawn = _charts_of_rows(state.prepared, finding) if state.prepared and tested else []
    if not (state.assessment and finding.since) or finding.kind == "performance":
        return drawn
    columns = () if finding.kind in TABLE_KINDS else finding.columns
    leads = (group[0] for group in state.assessment.departures)
    lead = next(departure for departure in leads if departure.metric.columns == columns)
    return [*drawn, expected_range(lead, state.assessment.timeline)]


def _charts_of_rows(prepared: Prepared, finding: Finding) -> list[Plot | Bars]:
    segment = finding.segment
    within = prepared.segments.get(segment) if segment else None
    rows = np.arange(len(prepared.order)) if within is None else np.sort(within)
    pair = len(finding.columns) > 1
    bins = _PAIR_BINS if pair else _BINS
    columns = [bin_most_changed(prepared, name, bins, rows) for name in finding.columns[:2]]
    nulls = finding.kind == "nulls"
    drawn: list[Plot | Bars]
    if pair:
        drawn = [*charts.joint(columns[1], columns[0])]
    else:
        drawn = [charts.missingness(columns[0]) if nulls else charts.distribution(columns[0])]
    return drawn if finding.since else [*drawn, *_over_time(prepared, columns, rows, nulls=nulls)]


def _over_time(
    prepared: Prepared, columns: list[BinnedColumn], rows: Integers, *, nulls: bool
) -> list[Plot]:
    """The chart of those rows by period, if they have enough periods."""
    if not (prepared.periods and (time_column := prepared.settings.time_column)):
        return []
    times = prepared.raw[time_column].alias("").gather(prepared.order[rows])
    chart = charts.over_time(columns, times, prepared.periods, nulls=nulls)
    return [chart] if chart else []
