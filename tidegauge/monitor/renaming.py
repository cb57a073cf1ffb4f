"""Noticing that a config has a new name, so that its incident and history go with it."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tidegauge.config.inheritance import read_layers
from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import without_login
from tidegauge.monitor import store
from tidegauge.monitor.acknowledging import retire
from tidegauge.monitor.alerts.delivery import resolve_pages
from tidegauge.monitor.alerts.message import notice_about
from tidegauge.monitor.alerts.routing import routes_of
from tidegauge.reading.windows import settings_digest
from tidegauge.status import MonitorStatus


def follow_rename(monitor: Monitor, config: Path | None, *, place: Path | None = None) -> None:
    """Store the monitor's fingerprint. If it was renamed, move its state to the new name.

    ``place`` is where the monitor's workers find ``config``, if not where it is here.
    """
    own = _fingerprint(monitor)
    if (
        not config
        or store.read_fingerprint(monitor.name) == own
        or not _is_named_in(config, monitor)
    ):
        return
    _look_for_old_name(monitor, config, (place or config).expanduser().absolute(), own)
    with store.editing_state(monitor.name) as state:
        state.fingerprint = own


def _fingerprint(monitor: Monitor) -> str:
    """The same for two monitors that read the same rows in the same windows."""
    source = monitor.source
    place = source.path, source.query, source.url and without_login(source.url.get_secret_value())
    given = settings_digest(monitor), place, monitor.windows.model_dump_json(exclude={"delay"})
    return hashlib.sha256(repr(given).encode()).hexdigest()[:16]


def _look_for_old_name(monitor: Monitor, config: Path, place: Path, own: str) -> None:
    """Take over from the one monitor that had this config and read the same data, if any."""
    others = [each for each in store.other_monitors(monitor.name) if not each[0].retired]
    same = [old for old, mark in others if mark == own and _has_lost_config(old, config, place)]
    stranded = [old for old, _ in others if old.config == str(place) and old.alerting]
    if len(same) == 1:
        _take_over(monitor, same[0])
    elif stranded:
        names = ", ".join(old.monitor for old in stranded)
        text = (
            f"Its config file used to name {names}, which has an open incident. The source, "
            f"columns or windows differ too, so {monitor.name} starts as a new monitor. That "
            "incident gets no recovery alert unless the old monitor is still checked; see "
            "tidegauge status."
        )
        with store.editing_state(monitor.name) as state:
            state.tell(notice_about(monitor, "a new monitor", text))


def _is_named_in(config: Path, monitor: Monitor) -> bool:
    """False if the name comes from a variable, or the file has changed since it was loaded."""
    with suppress(OSError, ValueError):
        return str(read_layers(config).settings.get("name")) == monitor.name
    return False


def _has_lost_config(old: MonitorStatus, config: Path, place: Path) -> bool:
    """Whether its file is this one, or is gone from the same folder."""
    file = old.config and Path(old.config)
    if file and file.parent == place.parent:
        with suppress(OSError):
            return file == place or not config.expanduser().with_name(file.name).exists()
    return False


def _take_over(monitor: Monitor, old: MonitorStatus) -> None:
    if not store.carry_over(old.monitor, monitor.name):
        return
    text = f"It was named {old.monitor}. Its history and any open incident carry on."
    if old.deployed:
        text += f" Delete the Prefect deployment tidegauge/{old.monitor}, and its automations."
    has_pager = any(route.pages for route in routes_of(monitor, send_to_block=lambda *_: None))
    with store.editing_state(monitor.name) as state:
        state.tell(notice_about(monitor, "renamed", text))
        if has_pager and state.incident:  # A page has the monitor's name, so it is opened anew.
            state.incident = replace(state.incident, channels=0, acknowledgement=None)
    with store.editing_state(old.monitor) as state:
        state.incident = None
    retire(old.monitor)
    if resolve_pages(monitor.model_copy(update={"name": old.monitor})):
        text = (
            f"Its PagerDuty incident under the name {old.monitor} is still open. Resolve that by "
            "hand."
        )
        with store.editing_state(monitor.name) as state:
            state.tell(notice_about(monitor, "a PagerDuty incident is still open", text))
