"""``tidegauge backtest``."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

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
                spread=map_ if monitor.dask else None,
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
    zone = ZoneInfo(outcome.timezone)
    for title in (f"Ending ({outcome.timezone})", "p", "Effect", "Action"):
        table.add_column(title, no_wrap=True)
    table.add_column("Top cause", overflow="fold")
    for check in outcome.checks:
        cause = check.findings[0].sentence if check.findings else ""
        table.add_row(
            f"{check.as_of.astimezone(zone):%Y-%m-%d %H:%M}",
            f"{check.pvalue:.2g}" if check.pvalue else "",
            f"{check.effect:.3f}" if check.pvalue else "",
            ", ".join(filter(None, [check.alert, "retrain" * check.retrain])),
            plain_text(cause if check.pvalue else check.summary),
            style="dim" if check.status == "no_drift" else "",
        )
    return table


def _advice(outcome: Backtest) -> Iterator[str]:
    from tidegauge.backtest.trials import NULL_RATES, SHIFTS

    statuses = Counter(check.status.replace("_", " ") for check in outcome.checks)
    tally = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    yield f"Checks: {len(outcome.checks)} ({tally})."
    retrainings = f" Retrainings: {outcome.retrainings}." if outcome.retrainings else ""
    yield f"Alerts: {outcome.alerts}.{retrainings}"
    if outcome.trials:
        yield (
            f"False alarms with periods dealt at random: {outcome.false_alarms} of "
            f"{outcome.trials}, at alpha {outcome.alpha:g}."
        )
        shift, nulls = outcome.smallest_shift, outcome.smallest_null_rate
        yield "Smallest fault in one column that is caught four times in five:"
        yield "  shift, in standard deviations: " + (
            f"{shift:g}" if shift else f"none up to {SHIFTS[-1]:g}"
        )
        yield "  new nulls, as a share of rows: " + (
            f"{100 * nulls:g}%" if nulls else f"none up to {NULL_RATES[-1]:.0%}"
        )
    if outcome.min_effect:
        yield (
            f"To keep drift alerts to {outcome.alerts_per_month:g} a month, as in these "
            f"{(outcome.end - outcome.start).days} days, set min_effect: {outcome.min_effect:g}"
        )
