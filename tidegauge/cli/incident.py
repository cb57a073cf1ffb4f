"""``tidegauge test-alert`` and ``tidegauge accept``"""

from contextlib import nullcontext

from tidegauge.cli import COULD_NOT_CHECK
from tidegauge.cli.options import ConfigFile, Flag, Time
from tidegauge.cli.session import prefect_session
from tidegauge.config.environment import prepare_environment
from tidegauge.config.load import load_monitor
from tidegauge.errors import InputError
from tidegauge.monitor import acceptance
from tidegauge.monitor.alerts.delivery import attempt
from tidegauge.monitor.alerts.message import trial_alert


def test_alert(config: ConfigFile, /) -> int:
    """Send a test alert to each of a monitor's channels. Exits 2 if one does not get it."""
    monitor = load_monitor(config)
    if not monitor.alerts:
        raise InputError(f"{config} has no channel; add one, such as alerts: [{{webhook: URL}}]")
    prepare_environment(quiet=True)
    from tidegauge.tasks.routes import channel_routes

    alert, failed = trial_alert(monitor.name), False
    with prefect_session() if any(each.block for each in monitor.alerts) else nullcontext():
        for route in channel_routes(monitor):
            reason = attempt(route, alert)
            print(f"{route.name}: {f'failed: {reason}' if reason else 'sent'}", flush=True)
            failed |= bool(reason)
    return COULD_NOT_CHECK if failed else 0


def accept(config: ConfigFile, /, *, since: Time | None = None, undo: Flag = False) -> None:
    """Take the data since a drift as the new reference, and close its incident.

    Parameters
    ----------
    since
        When the new normal began. By default the start of the drift's first window.
    undo
        Go back to the reference in the config.
    """
    monitor = load_monitor(config)
    if undo:
        acceptance.revoke(monitor)
        print(f"{monitor.name} uses the reference in its config.")
        return
    start = acceptance.accept(monitor, since)
    print(
        f"{monitor.name} takes the rows since {start:%Y-%m-%d %H:%M} UTC as normal. From its next "
        "window the reference is the latest rows, until the accepted ones fill it."
    )
