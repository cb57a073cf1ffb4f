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
    "expected": "raises no drift alert, and is left out of the history and the reference",
    "faulty": "is left out of the history and the reference",
    "ordinary": "is checked and added to the history as usual",
}


def mark(
    config: MonitorName,
    /,
    *,
    start: Annotated[Time, Parameter(name="--from")],
    end: Annotated[Time, Parameter(name="--to")],
    label: Annotated[Label, Parameter(name="--as")],
) -> None:
    """Leave a time range, past or future, out of a monitor's history and reference.

    Parameters
    ----------
    start
        The start of the range.
    end
        The end, which is excluded: 2025-03-31 marks up to and including 30 March. If it equals
        --from, the one period that contains that time is marked.
    label
        Use faulty for bad data. Use expected for a known event such as a sale, which also
        silences drift alerts in the range. Use ordinary to remove a mark.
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
    if (now := store.read_status(name)) and now.alerting and not now.acknowledged:
        ack = f"tidegauge ack {shlex.quote(name)}"
        print(f"The incident stays open until a check finds no problem. To silence it: {ack}")


def _is_config(given: str) -> bool:
    try:
        return bool(name_in(Path(given).expanduser()))
    except InputError:
        return False
