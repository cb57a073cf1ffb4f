"""``tidegauge backtest``."""

from collections import Counter
from collections.abc import Iterator

from rich.table import Table

from tidegauge import backtest as replay
from tidegauge.backtest.trials import NULL_RATES, SHIFTS
from tidegauge.cli.options import (
    AsJson,
    ConfigFile,
    FirstEnd,
    LastEnd,
    ReportFile,
    refuse_overwriting,
)
from tidegauge.cli.summary import metric_cells
from tidegauge.cli.terminal import console, plain_text, progress, say
from tidegauge.config.inheritance import read_layers
from tidegauge.config.load import load_monitor
from tidegauge.flows.cluster import connected
from tidegauge.monitor import store
from tidegauge.report import Details, render_backtest
from tidegauge.report.course import Course
from tidegauge.report.performance import metric_name
from tidegauge.results import Backtest, Metric, PastCheck
from tidegauge.windows import as_typed


def backtest(
    config: ConfigFile,
    /,
    *,
    first: FirstEnd,
    last: LastEnd,
    alerts_per_month: float = 1,
    trials: int = 100,
    json: AsJson = False,
    report: ReportFile = None,
) -> None:
    """Replay a monitor over past windows. Nothing is sent, logged or retrained.

    Parameters
    ----------
    alerts_per_month
        How many alerts a month you can accept. The backtest suggests a min_effect for it.
    trials
        How many windows without drift get injected faults, to find the smallest fault that is
        detected. At most ten are used, and 0 skips this step.
    """
    monitor, details = load_monitor(config), Details()
    labels = monitor.performance.labels if monitor.performance else None
    inputs = monitor.source, monitor.reference, labels, monitor.validation.suite
    refuse_overwriting(report, *read_layers(config).files, *inputs)
    with progress() as step, monitor.secrets.hidden(), connected(monitor) as cluster:
        outcome = replay.backtest(
            monitor,
            first,
            last,
            alerts_per_month=alerts_per_month,
            trials=trials,
            marks=store.read_marks(monitor.name),
            details=details if report else None,
            spread=cluster.map if cluster else None,
            progress=step,
        )
    if report:
        report.write_text(render_backtest(outcome, details, config), encoding="utf-8")
    if json:
        print(outcome.model_dump_json(indent=2))
    else:
        console.print(_timeline(outcome), "")
        if course := Course.of(outcome.checks):
            console.print(_model(outcome, course.metric), "")
        say(*_advice(outcome, course), _how_to_repeat(outcome))


def _timeline(outcome: Backtest) -> Table:
    table = Table(box=None, pad_edge=False)
    for title in (f"Window ({outcome.timezone})", "p", "Effect", "Action"):
        table.add_column(title, no_wrap=True)
    table.add_column("Top cause", overflow="fold")
    for check in outcome.checks:
        causes = (
            "the model is worse" if finding.kind == "performance" else finding.sentence
            for finding in check.findings
        )
        table.add_row(
            check.label(outcome.timezone),
            f"{check.pvalue:.2g}" if check.pvalue else "",
            f"{check.effect:.3f}" if check.pvalue else "",
            _action(check),
            plain_text(next(causes, "") if check.pvalue else check.summary),
            style="dim" if check.status == "no_drift" else "",
        )
    return table


def _model(outcome: Backtest, metric: str) -> Table:
    titles = metric_name(metric), "Reference", "Estimated (90%)", "Realized", "Model", "Action"
    table = Table(*titles, box=None, pad_edge=False)
    for check in outcome.checks:
        state = check.model.state if check.model else ""
        cells = metric_cells(check.performance.get(metric, Metric()))
        table.add_row(
            check.label(outcome.timezone),
            *cells,
            state,
            _action(check),
            style="dim" * (state == "healthy"),
        )
    return table


def _how_to_repeat(outcome: Backtest) -> str:
    """Explain how to rerun a window: tables show its days, but commands take its end."""
    check = next((each for each in outcome.checks if each.alert), outcome.checks[-1])
    label, end = check.label(outcome.timezone), as_typed(check.as_of, outcome.timezone)
    return f"To check a window again, give its end: for {label} that is --as-of {end}"


def _action(check: PastCheck) -> str:
    return ", ".join(filter(None, [check.alert, "retrain" * check.retrain]))


def _advice(outcome: Backtest, course: Course | None) -> Iterator[str]:
    statuses = Counter(check.status.replace("_", " ") for check in outcome.checks)
    tally = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    yield f"Checks: {len(outcome.checks)} ({tally})."
    retrainings = f" Retrainings: {outcome.retrainings}." if outcome.retrainings else ""
    yield f"Alerts: {outcome.alerts}.{retrainings}"
    if course:
        unjudged = f", and could not be judged in {course.unjudged}" * bool(course.unjudged)
        yield f"The model was judged worse in {course.worse.sum():.0f} of the checks{unjudged}."
        yield course.misses
    if outcome.trials:
        trouble = "drift or loss" if course else "drift"
        false_alarms = f"{outcome.false_alarms} of {outcome.trials} tested windows"
        yield f"False alarms, if none of the {trouble} was real: {false_alarms}."
        shift, nulls = outcome.smallest_shift, outcome.smallest_null_rate
        least_shift = f"{shift:g}" if shift else f"none up to {SHIFTS[-1]:g}"
        least_nulls = f"{100 * nulls:g}%" if nulls else f"none up to {NULL_RATES[-1]:.0%}"
        yield "Smallest fault in one column that was detected in 80% of the trials:"
        yield f"  shift, in standard deviations: {least_shift}"
        yield f"  new nulls, as a share of rows: {least_nulls}"
    if outcome.min_effect:
        alerts = "alerts" if course else "drift alerts"
        yield (
            f"To keep {alerts} to {outcome.alerts_per_month:g} a month, based on these "
            f"{(outcome.end - outcome.start).days} days, set min_effect: {outcome.min_effect:g}"
        )
        yield from ["min_effect does not silence alerts about a worse model."] * bool(course)
