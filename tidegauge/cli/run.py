"""``tidegauge run`` and ``tidegauge backfill``

The monitor layer is imported late, so that a temporary Prefect server can start meanwhile.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from tidegauge.cli import COULD_NOT_CHECK
from tidegauge.cli.options import AsJson, ConfigFile, FirstEnd, LastEnd, Time
from tidegauge.cli.session import prefect_session
from tidegauge.cli.summary import print_result
from tidegauge.cli.terminal import progress, say
from tidegauge.config.check import Check
from tidegauge.config.load import load_monitor
from tidegauge.config.monitor import Monitor
from tidegauge.errors import TidegaugeError
from tidegauge.windows import parse_duration

if TYPE_CHECKING:
    from tidegauge.monitor.receipt import Receipt

_STOPPED = "The check was stopped by SIGTERM. The next run checks this window again."


def run(config: ConfigFile, /, *, as_of: Time | None = None, json: AsJson = False) -> int:
    """Check one window. Exits 0 for no drift, 1 for drift, 2 if it could not check or alert.

    Parameters
    ----------
    as_of
        The end of the window: 2025-03-31 checks 30 March. By default any missed windows are
        checked first, and then the last complete one.
    """
    with redirect_stdout(sys.stderr):
        check = Check.of(config, as_of, scheduled=datetime.now(UTC))
        check.monitor.require_source()
        with _reported(check, has_prefect=False), progress() as step:
            step("Starting Prefect")
            session = prefect_session()
        with session, _reported(check, has_prefect=True):
            receipt = run_flow(config, as_of and check.as_of)
    print_result(receipt.result, as_json=json)
    print_receipt(receipt, check.monitor, stderr=json)
    return COULD_NOT_CHECK if receipt.owed else receipt.result.exit_code


def backfill(
    config: ConfigFile, /, *, first: FirstEnd, last: LastEnd, every: str | None = None
) -> int:
    """Check past windows and log them to MLflow. Nobody is alerted and nothing retrains.

    Parameters
    ----------
    every
        The time between windows, such as 7d. The default is the config's windows.current.
    """
    monitor = load_monitor(config)
    monitor.require_source()
    ends = list(monitor.windows.ends(first, last, parse_duration(every) if every else None))
    failed = False
    with prefect_session():
        for end in ends:
            try:
                receipt = run_flow(config, end, backfill=True)
                lines = [receipt.result.summary, *receipt.delays, *receipt.owed]
                failed |= bool(receipt.delays or receipt.owed)
            except TidegaugeError as error:
                lines, failed = [f"Failed: {error}"], True
            say(f"{Check(monitor, end, config).label}  {' '.join(lines)}")
    return COULD_NOT_CHECK if failed else 0


@contextmanager
def _reported(check: Check, *, has_prefect: bool) -> Iterator[None]:
    """Alert on any error that stops the run outside its check. Ctrl-C alerts nobody."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        from tidegauge.monitor import failures
        from tidegauge.monitor.host import Host

        host = Host(routes=failures.routes_without_prefect)
        if has_prefect:
            from tidegauge.tasks.routes import all_routes

            host = Host(routes=all_routes)
        if not isinstance(error, Exception):  # SIGTERM, or a panic in Polars.
            reason = _STOPPED if isinstance(error, SystemExit) else failures.reason_of(error)
            failures.report_failure(check, reason, host)
        with failures.reporting(check, host):
            raise


def run_flow(config: Path, as_of: datetime | None, *, backfill: bool = False) -> Receipt:
    """Run the flow in this process. One that failed after its verdict still gives its receipt."""
    from tidegauge.flows.check import check_window
    from tidegauge.flows.progress import listener
    from tidegauge.monitor.receipt import Unfinished

    try:
        with progress() as step:
            listener.set(step)
            return check_window(str(config.expanduser().absolute()), as_of, backfill)
    except Unfinished as error:
        return error.receipt


def print_receipt(receipt: Receipt, monitor: Monitor, *, stderr: bool = False) -> None:
    """Say what was done about a result, and on stderr what was not."""
    from tidegauge.monitor.alerts.delivery import why_silent
    from tidegauge.monitor.links import check_url
    from tidegauge.tracking.backend import is_local

    done = receipt.done
    if receipt.result.alerting and not receipt.alerts and not receipt.undelivered:
        done.insert(0, f"No alert: {why_silent(monitor, receipt.result)}.")
    if (end := receipt.result.current.end) and (page := check_url(Check(monitor, end))):
        done.append(f"Report: {page}")
    if receipt.link and is_local(monitor.tracking):
        done.append("The links work while `tidegauge ui` is running.")
    say(*[""] * bool(done and not stderr), *done, stderr=stderr)
    say(*(f"tidegauge: {line}" for line in receipt.delays + receipt.owed), stderr=True)
