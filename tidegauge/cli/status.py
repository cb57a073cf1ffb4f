"""``tidegauge status``. It imports little, so that it answers at once."""

import json as json_format
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from cyclopts import Parameter

from tidegauge.cli.escaping import printable
from tidegauge.config.names import Nameless, name_in
from tidegauge.errors import InputError
from tidegauge.monitor.statuses import read_status, read_statuses
from tidegauge.status import MonitorStatus, ago, most_urgent_first


def status(
    *configs: str, json: Annotated[bool, Parameter(negative=(), show_default=False)] = False
) -> None:
    """Show the status of each monitor, the most urgent first.

    Parameters
    ----------
    configs
        The config files or names of the monitors to show. By default all are shown.
    json
        Print JSON, and nothing else.
    """
    statuses = _named(configs) if configs else read_statuses()
    if json:
        listed = [
            {"monitor": each.monitor} | each.model_dump(mode="json", exclude={"recent", "tone"})
            for each in statuses
        ]
        print(json_format.dumps({"monitors": listed}, indent=2))
    elif statuses:
        print("\n".join(_table(statuses)))
    else:
        print("No monitor has been checked or scheduled yet.")


def known_status(given: str) -> MonitorStatus:
    """Return the status of the monitor with this config or name. Raise if it is not stored."""
    status = _look_up(given, {})
    if not (status.recent or status.config or status.retired):
        raise InputError(f"{status.monitor} has been neither checked nor scheduled yet")
    return status


def config_file(given: str) -> Path:
    """Return the config that was given, or else the one that the monitor of this name last used."""
    if (path := Path(given).expanduser()).is_file():
        return path
    status = known_status(given)
    with suppress(InputError):
        if status.config and name_in(Path(status.config)) == status.monitor:
            return Path(status.config)
    raise InputError(f"the config of {status.monitor} was not found; give its path, not its name")


def _look_up(given: str, known: dict[str, MonitorStatus]) -> MonitorStatus:
    """Treat ``given`` as a config file, or else as a name. A config may not have run yet."""
    try:
        name = name_in(Path(given).expanduser())
    except InputError as error:
        name = unicodedata.normalize("NFC", given)
        if found := known.get(name) or read_status(name):
            return found
        if Path(given).suffix.lower() in (".yaml", ".yml") or Path(given).is_file():
            raise error from None
        raise InputError(
            f"the store has no monitor named {name!r}; `tidegauge status` lists them, and "
            "TIDEGAUGE_HOME or TIDEGAUGE_DATABASE_URL chooses the store"
        ) from None
    return known.get(name) or read_status(name) or MonitorStatus(monitor=name)


def _named(configs: tuple[str, ...]) -> list[MonitorStatus]:
    """Return these monitors' statuses. Skip files of shared defaults, which a glob may match."""
    known, found, nameless = {each.monitor: each for each in read_statuses()}, {}, []
    for given in configs:
        try:
            status = _look_up(given, known)
            found[status.monitor] = status
        except Nameless as error:
            nameless.append(error)
    if not found:
        raise nameless[0]
    return most_urgent_first(list(found.values()))


def _table(statuses: list[MonitorStatus]) -> Iterator[str]:
    """Yield a line for each monitor, followed by its problem if it has one."""
    rows = [("Monitor", "State", "Since", "Last check", "Next check"), *map(_cells, statuses)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, each in zip(rows, [None, *statuses], strict=True):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
        if each and each.alerting and each.cause:
            yield "  " + printable(each.cause)
        if each and each.unsent_alerts:
            yield f"  Alerts not yet delivered: {each.unsent_alerts}"


def _cells(each: MonitorStatus) -> tuple[str, ...]:
    now, zone = datetime.now(UTC), ZoneInfo(each.timezone)
    since = f"{each.since.astimezone(zone):%Y-%m-%d %H:%M}" if each.since else ""
    last = ago(each.last_check, now) if each.last_check else ""
    due = ago(each.next_check, now) if each.next_check else "no schedule"
    if each.overdue:
        due = f"OVERDUE, due {due}" if each.next_check else "OVERDUE"
    return (
        each.monitor,
        each.verdict + ", acknowledged" * each.acknowledged + ", retired" * each.retired,
        since.removesuffix(" 00:00"),
        last + f", for {each.old_window}" * bool(each.old_window),
        due,
    )
