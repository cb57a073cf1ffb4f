"""``tidegauge backtest``."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.console import Console
from rich.table import Table

from tidegauge.cli.options import Flag, ReportFile
from tidegauge.cli.session import parse_time
from tidegauge.cli.summary import plain_text, progress
from tidegauge.results import Backtest


def backtest(
    config: Path,
    /,
    *,
    start: Annotated[str, Parameter(name="--from")],
    to: str,
    alerts_per_month: float = 1,
    trials: int = 100,
    json: Flag = False,
    report: ReportFile = None,
) -> None:
    """Replay a monitor over past windows. Nothing is sent, logged or retrained.

    Parameters
    ----------
    config
        The monitor's YAML file.
    start
        When the first window ends.
    to
        When the last window ends, at the latest.
    alerts_per_month
        The budget for which to suggest a min_effect.
    trials
        How many times to deal the periods at random, to measure false alarms.
    json
        Print the backtest as JSON, and nothing else.
    report
        Write an HTML page to this file.
    """
    first, last = parse_time("--from", start), parse_time("--to", to)
    with progress() as step:
        from tidegauge import backtest as replay
        from tidegauge.config.load import load_monitor
        from tidegauge.flows.cluster import spread

        monitor = load_monitor(config)
        with monitor.secrets.hidden(), spread(monitor) as map_:
            outcome = replay.backtest(
                monitor,
                first,
                last,
                alerts_per_month=alerts_per_month,
                trials=trials,
                spread=map_,
                progress=step,
            )
        if report:
            from tidegauge.report import render_backtest

            report.write_text(render_backtest(outcome), encoding="utf-8")
    if json:
        print(outcome.model_dump_json(indent=2))
    else:
        console = Console(highlight=False)
        console.print(_timeline(outcome), "")
        for line in _advice(outcome):
            console.print(plain_text(line))


def _timeline(outcome: Backtest) -> Table:
    table = Table(box=None, pad_edge=False)
    for title in ("Ending (UTC)", "p", "Effect", "Action"):
        table.add_column(title, no_wrap=True)
    table.add_column("Top cause", overflow="fold")
    for check in outcome.checks:
        cause = check.findings[0].sentence if check.findings else ""
        table.add_row(
            f"{check.as_of:%Y-%m-%d %H:%M}",
            f"{check.pvalue:.2g}" if check.pvalue else "",
            f"{check.effect:.3f}" if check.pvalue else "",
            ", ".join(filter(None, [check.alert, "retrain" * check.retrain])),
            plain_text(cause if check.pvalue else check.summary),
            style="dim" if check.status == "no_drift" else "",
        )
    return table


def _advice(outcome: Backtest) -> list[str]:
    statuses = Counter(check.status.replace("_", " ") for check in outcome.checks)
    tally = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    lines = [
        f"Checks: {len(outcome.checks)} ({tally}).",
        f"Alerts: {outcome.alerts}. Retrainings: {outcome.retrainings}.",
    ]
    if outcome.trials:
        shift, nulls = outcome.smallest_shift, outcome.smallest_null_rate
        lines += [
            f"False alarms with periods dealt at random: {outcome.false_alarms} of "
            f"{outcome.trials}, at alpha {outcome.alpha:g}.",
            "Smallest faults caught four times in five: "
            + (f"a shift of {shift:g} standard deviations" if shift else "no shift that was tried")
            + (f", {100 * nulls:g}% new nulls." if nulls else ", no null rate that was tried."),
        ]
    budget = f"For at most {outcome.alerts_per_month:g} drift alerts a month"
    if outcome.min_effect is not None:
        lines.append(f"{budget}, set min_effect: {outcome.min_effect:g}")
    return lines
