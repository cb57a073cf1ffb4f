"""``tidegauge test-alert``, ``ack``, ``accept`` and ``retire``"""

import sys
from contextlib import nullcontext
from typing import Annotated

from cyclopts import Parameter

from tidegauge.cli import COULD_NOT_CHECK
from tidegauge.cli.options import ConfigFile, Flag, MonitorName, Time
from tidegauge.cli.session import prefect_session
from tidegauge.cli.status import config_file, known_status
from tidegauge.config.environment import prepare_environment
from tidegauge.config.load import load_monitor
from tidegauge.errors import InputError
from tidegauge.monitor import acceptance, acknowledging
from tidegauge.monitor.alerts.delivery import attempt, resolve_pages
from tidegauge.monitor.alerts.message import trial_alert
from tidegauge.windows import format_duration, parse_duration


def test_alert(config: ConfigFile, /) -> int:
    """Send a test alert to each of a monitor's channels. Exits 2 if any delivery fails."""
    monitor = load_monitor(config)
    if not monitor.alerts:
        raise InputError(
            f"{config} has no alert channel; add one, such as alerts: [{{webhook: URL}}]"
        )
    prepare_environment(quiet=True)
    from tidegauge.tasks.routes import channel_routes

    alert, failed = trial_alert(monitor.name), False
    with prefect_session() if any(each.block for each in monitor.alerts) else nullcontext():
        for route in channel_routes(monitor):
            reason = attempt(route, alert)
            print(f"{route.name}: {f'failed: {reason}' if reason else 'sent'}", flush=True)
            failed |= bool(reason)
    return COULD_NOT_CHECK if failed else 0


def ack(
    config: MonitorName,
    /,
    *,
    duration: Annotated[str | None, Parameter(name="--for")] = None,
    undo: Flag = False,
) -> None:
    """Silence an open incident until it worsens or ends. Checks and retraining continue.

    Parameters
    ----------
    duration
        The longest time to silence it for, such as 3d or 12h.
    undo
        Send reminders about the incident again.
    """
    status = known_status(config)
    if undo:
        acknowledging.revoke(status.monitor)
        print(f"{status.monitor} is not silenced.")
        return
    length = None if duration is None else parse_duration(duration)
    if duration is not None and not length:
        raise InputError("--for must be above 0; to end a silence, use --undo")
    acknowledging.acknowledge(status.monitor, length)
    limit = f", for at most {format_duration(length)}" if length else ""
    print(
        f"{status.monitor}: {status.verdict.lower()} is silenced until it worsens or ends{limit}."
    )


def retire(config: MonitorName, /) -> None:
    """Hide a monitor from the status pages and metrics until its next check. Nothing is deleted."""
    status = known_status(config)
    acknowledging.retire(status.monitor)
    print(f"{status.monitor} is hidden until it is checked or scheduled again.")
    if status.deployed:
        print(f"To stop its checks: prefect deployment delete 'tidegauge/{status.monitor}'")


def accept(config: MonitorName, /, *, since: Time | None = None, undo: Flag = False) -> None:
    """Accept a drift: use the data since it began as the reference, and close the incident.

    Parameters
    ----------
    since
        When the new normal began. The default is the start of the first window with drift.
    undo
        Go back to the reference in the config.
    """
    monitor = load_monitor(config_file(config))
    if undo:
        acceptance.revoke(monitor)
        print(f"{monitor.name} uses the reference in its config.")
        return
    start = acceptance.accept(monitor, since)
    print(f"{monitor.name} now treats the data since {start:%Y-%m-%d %H:%M} UTC as normal.")
    print(acceptance.describe_reference(monitor, start))
    if faulty := acceptance.describe_faulty(monitor, start):
        print(faulty)
    for failure in resolve_pages(monitor):
        print(f"tidegauge: {failure}", file=sys.stderr)
