"""``tidegauge run`` and ``tidegauge backfill``"""

import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter
from rich.console import Console

from tidegauge.cli import COULD_NOT_CHECK
from tidegauge.cli.options import Flag
from tidegauge.cli.session import load_libraries, parse_time, prefect_session
from tidegauge.cli.summary import plain_text, print_result, progress
from tidegauge.config.check import Check
from tidegauge.config.load import load_monitor
from tidegauge.config.monitor import Monitor
from tidegauge.errors import TidegaugeError, TransientError
from tidegauge.tracking.backend import Backend
from tidegauge.windows import parse_duration

if TYPE_CHECKING:
    from tidegauge.flows.receipt import Receipt


def run(config: Path, /, *, as_of: str | None = None, json: Flag = False) -> int:
    """Check one window. Exits 0 for no drift, 1 for drift, 2 if it could not check or alert.

    Parameters
    ----------
    config
        The monitor's YAML file.
    as_of
        When the window ends: 2025-03-31 checks 30 March. By default the last complete window.
    json
        Print the result as JSON, and nothing else.
    """
    end = parse_time("--as-of", as_of) if as_of else None
    with redirect_stdout(sys.stderr), progress() as step:
        check = Check.of(config, end, scheduled=datetime.now(UTC))
        step("Starting Prefect")
        with ExitStack() as stack:
            try:
                stack.enter_context(prefect_session(load_libraries))
            except TransientError as error:
                from tidegauge.flows.failures import report_failure

                report_failure(check, str(error))
                raise
            receipt = run_flow(config, check.as_of, step)
    print_result(receipt.result, as_json=json)
    print_receipt(receipt, check.monitor, stderr=json)
    return COULD_NOT_CHECK if receipt.owed else receipt.result.exit_code


def backfill(
    config: Path,
    /,
    *,
    start: Annotated[str, Parameter(name="--from")],
    to: str,
    every: str | None = None,
) -> int:
    """Check past windows and log them to MLflow. Nobody is alerted and nothing retrains.

    Parameters
    ----------
    config
        The monitor's YAML file.
    start
        When the first window ends.
    to
        When the last window ends, at the latest.
    every
        The step between windows. By default windows.current.
    """
    monitor = load_monitor(config)
    first, last = parse_time("--from", start), parse_time("--to", to)
    ends = list(monitor.windows.ends(first, last, parse_duration(every) if every else None))
    console, failed = Console(highlight=False), False
    with prefect_session(load_libraries):
        for end in ends:
            try:
                with progress() as step:
                    receipt = run_flow(config, end, step, backfill=True)
                lines = [receipt.result.summary, *receipt.delays, *receipt.owed]
                failed |= bool(receipt.delays or receipt.owed)
            except TidegaugeError as error:
                lines, failed = [f"Failed: {error}"], True
            label = Check(monitor, end, config).label
            console.print(plain_text(f"{label}  {' '.join(lines)}"), soft_wrap=True)
    return COULD_NOT_CHECK if failed else 0


def run_flow(
    config: Path, as_of: datetime, step: Callable[[str], None], *, backfill: bool = False
) -> "Receipt":
    """Run the flow in this process. One that failed after its verdict still gives its receipt."""
    from tidegauge.flows.check import check_window
    from tidegauge.flows.progress import listening
    from tidegauge.flows.receipt import Unfinished

    try:
        with listening(step):
            return check_window(str(config.expanduser().absolute()), as_of, backfill)
    except Unfinished as error:
        return error.receipt


def print_receipt(receipt: "Receipt", monitor: Monitor, *, stderr: bool = False) -> None:
    """Say what was done about a result, and on stderr what was not."""
    done = receipt.done
    if receipt.result.alerting and not receipt.alerts and not receipt.undelivered:
        repeat = "this repeats one that was sent, and the cooldown has not passed"
        done.insert(0, f"No alert: {repeat if monitor.alerts else 'the config has no alerts'}.")
    if receipt.link and Backend.of(monitor.tracking).needs_ui:
        done.append("The link works while `tidegauge ui` is running.")
    console = Console(stderr=stderr, highlight=False)
    for line in [""] * bool(done and not stderr) + done:
        console.print(plain_text(line), soft_wrap=True)
    for line in receipt.delays + receipt.owed:
        print(f"tidegauge: {plain_text(line)}", file=sys.stderr)
