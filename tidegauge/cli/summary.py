"""Printing a check's result in the terminal."""

from collections.abc import Iterator

from rich.table import Column, Table

from tidegauge.cli.terminal import console, plain_text, say
from tidegauge.results import (
    METRIC_NAMES,
    TABLE_KINDS,
    Finding,
    Metric,
    Result,
    WindowSummary,
    drift_findings,
    format_metric,
)

_COLOURS = {"drift": "red", "no_drift": "green"}
_MOST_LINES = 12


def print_result(result: Result, *, as_json: bool) -> None:
    """Print the JSON and nothing else, or a summary to read."""
    if as_json:
        print(result.model_dump_json(indent=2))
        return
    colour = _COLOURS.get(result.status, "yellow")
    if result.model and (result.model.state == "unknown" or result.severity == "negligible"):
        colour = "red" if result.status == "drift" and result.alerting else "yellow"
    console.print(plain_text(result.summary, f"bold {colour}"), soft_wrap=True)
    say(*(f"Also: {problem}." for problem in result.problems[1:]))
    if any(metric != Metric() for metric in result.performance.values()):
        console.print("", _metrics(result))
    notes = dict.fromkeys([*result.notices.values(), *(result.model.notes if result.model else [])])
    say(*(note for note in notes if note not in result.summary))
    drifts = drift_findings(result.findings)
    features = [finding for finding in drifts if finding.role == "feature"]
    outputs = [finding for finding in drifts if finding.role != "feature"]
    for title, findings in (("Features", features), ("Predictions and targets", outputs)):
        if findings:
            console.print("", _findings(title, findings))
    facts = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for label, fact in _facts(result):
        facts.add_row(label, plain_text(fact))
    console.print("", facts)


def metric_cells(metric: Metric) -> list[str]:
    """A metric's reference, its estimate with the interval, and its realized value."""
    figures = metric.reference, metric.estimated, metric.realized
    cells = ["-" if figure is None else format_metric(figure) for figure in figures]
    if metric.interval:
        cells[1] += f" ({' to '.join(map(format_metric, metric.interval))})"
    return cells


def _metrics(result: Result) -> Table:
    assert result.model
    realized = f"Realized ({result.model.labelled:,} of {result.model.rows:,} rows)"
    table = Table("Model", "Reference", "Estimated (90%)", realized, box=None, pad_edge=False)
    for name, metric in result.performance.items():
        table.add_row(METRIC_NAMES[name], *metric_cells(metric))
    return table


def _harm(finding: Finding) -> str:
    """Describe how far a feature's drift moves the model's output, and the skill it costs."""
    if not (impact := finding.impact) or finding.kind in TABLE_KINDS:
        return ""
    return f"output {impact.output:.2f} SD" + f"\nskill -{impact.loss:.0%}" * bool(impact.loss)


def _findings(title: str, findings: list[Finding]) -> Table:
    figures = Column("Effect (95%)", no_wrap=True), Column("p", no_wrap=True)
    table = Table(Column(title, overflow="fold"), *figures, box=None, pad_edge=False)
    if has_impact := any(each.role == "feature" and _harm(each) for each in findings):
        table.add_column("On the model", no_wrap=True)
    for finding in findings[:_MOST_LINES]:
        low, high = finding.effect_interval
        effect = f"{finding.effect:.3f} ({low:.2f}-{high:.2f})"
        harm = [_harm(finding)] * has_impact
        table.add_row(plain_text(finding.sentence), effect, f"{finding.pvalue:.2g}", *harm)
    if len(findings) > _MOST_LINES:
        table.add_row(f"and {len(findings) - _MOST_LINES} more; --json lists them all")
    return table


def _facts(result: Result) -> Iterator[tuple[str, str]]:
    if result.model_version:
        yield "Version", result.model_version
    yield "Reference", _window(result.reference, result.unit)
    yield "Current", _window(result.current, result.unit)
    if result.unit == "period":
        yield "Unit", f"whole periods of {result.period} in {result.time_column}"
    elif result.unit == "row":
        yield "Unit", "rows, assumed to be independent"
    else:
        yield "Unit", f"all rows of one {result.unit}"
    if result.history:
        yield "History", f"{result.history.periods} periods; p is estimated from how much they vary"
    if result.detectors:
        pvalues = ", ".join(f"{name} {d.pvalue:.2g}" for name, d in result.detectors.items())
        floor = result.smallest_pvalue
        note = f"combined, never below {floor:.2g}" if floor else "each alone, not the verdict's p"
        yield "p-values", f"{pvalues} ({note})"
        for line, fact in enumerate(_devices(result)):
            yield "" if line else "Device", fact
    if result.examples:
        keyed = result.examples[0].key is not None
        rows = ", ".join(e.key or "null" if keyed else str(e.position) for e in result.examples[:5])
        yield "Unusual rows", rows if keyed else f"{rows} (counting from 0)"
    skipped = [f"{name}: {reason}" for name, reason in result.skipped.items()]
    if len(skipped) > _MOST_LINES:
        skipped[_MOST_LINES:] = [f"and {len(skipped) - _MOST_LINES} more"]
    for line, reason in enumerate(skipped):
        yield "" if line else "Left out", reason


def _devices(result: Result) -> Iterator[str]:
    """Yield where each detector ran, then the reason for each fallback to a slower path."""
    names: dict[str, list[str]] = {}
    for name, detector in result.detectors.items():
        halving = detector.details.get("halving")
        label = f"{name} (halving in {halving})" if halving else name
        names.setdefault(str(detector.details.get("device", "cpu")), []).append(label)
    if list(names) == ["cpu"]:
        yield "cpu"
    else:
        yield "; ".join(f"{device} for {', '.join(each)}" for device, each in names.items())
    details = (pair for each in result.detectors.values() for pair in each.details.items())
    yield from dict.fromkeys(str(reason) for key, reason in details if key.endswith("_fallback"))


def _window(window: WindowSummary, unit: str) -> str:
    parts = [f"{window.rows_seen:,} rows"]
    if window.rows_used and window.rows_used < window.rows_seen:
        parts.append(f"{window.rows_used:,} used")
    if window.units and unit != "row":
        noun = "period" if unit == "period" else "unit"
        parts.append(f"{window.units:,} {noun}{'s' * (window.units > 1)}")
    if window.start and window.end:
        parts.append(f"{window.start:%Y-%m-%d %H:%M} to {window.end:%Y-%m-%d %H:%M} UTC")
    return ", ".join(parts)
