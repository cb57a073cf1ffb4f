"""``tidegauge mark``"""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tidegauge.cli.options import MonitorName, Time
from tidegauge.cli.status import known_status
from tidegauge.config.load import load_monitor
from tidegauge.config.names import name_in
from tidegauge.errors import InputError
from tidegauge.history import Label, Mark
from tidegauge.monitor import store
from tidegauge.windows import Periods, Window, shift, to_utc

_OUTCOMES = {
    "expected": "raises no drift alert, and stays out of the history and the reference",
    "faulty": "stays out of the history and the reference",
    "ordinary": "is judged and learned from like any other",
}


def mark(
    config: MonitorName,
    /,
    *,
    start: Annotated[Time, Parameter(name="--from")],
    end: Annotated[Time, Parameter(name="--to")],
    label: Annotated[Label, Parameter(name="--as")],
) -> None:
    """Keep a stretch of time, past or future, out of a monitor's history and reference.

    Parameters
    ----------
    start
        When it begins.
    end
        When it ends: 2025-03-31 leaves 31 March unmarked. Equal times mark one period.
    label
        An expected stretch, such as a sale, also raises no drift alert. Ordinary undoes a mark.
    """
    if _is_config(config):
        monitor = load_monitor(config)
        name, zone, period = monitor.name, monitor.windows.timezone, monitor.windows.period
    else:
        status = known_status(config)
        name, zone, period = status.monitor, status.timezone, status.period
    start, end = to_utc(start, zone), to_utc(end, zone)
    if end < start:
        raise InputError("--to is before --from; swap them")
    if end == start:
        start = Periods(length=period, timezone=zone).floor(start)
        end = shift(start, period, zone)
    store.add_mark(name, Mark(start, end, label))
    print(f"{name}: {Window(((start, end),)).label(zone)} {_OUTCOMES[label]}.")
    if (now := store.read_status(name)) and now.alerting:
        ack = f"tidegauge ack {shlex.quote(name)}"
        print(f"Its incident stays open until an ordinary window. To silence it: {ack}")


def _is_config(given: str) -> bool:
    try:
        return bool(name_in(Path(given).expanduser()))
    except InputError:
        return False
