"""``tidegauge.check``: running a monitor on a data frame, from the caller's own code."""

import logging
import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import partial
from pathlib import Path
from typing import Any

from tidegauge.config.check import Check
from tidegauge.config.load import load_monitor, parse_monitor
from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import without_login
from tidegauge.errors import InputError
from tidegauge.monitor.alerts.routing import routes_of
from tidegauge.monitor.checking import run_check
from tidegauge.monitor.host import Host
from tidegauge.monitor.receipt import Receipt
from tidegauge.reading import Batch
from tidegauge.windows import to_utc

_LOG = logging.getLogger("tidegauge")


def check(
    config: str | os.PathLike[str] | Mapping[str, Any],
    frame: Any,
    *,
    as_of: datetime | date | str | None = None,
    backfill: bool = False,
    run_url: str | None = None,
) -> Receipt:
    """Check one window of a frame as ``tidegauge run`` would: with history, alerts and MLflow.

    It needs no Prefect server. Inside a Prefect flow or task, it uses that run's server.

    Parameters
    ----------
    config
        A monitor's YAML file, or the same settings as a mapping. ``source`` may be left out.
    frame
        A Polars or pandas frame with the window's rows, and perhaps earlier ones.
    as_of
        When the window ends: 2025-03-31 checks 30 March. By default the last complete window,
        which the frame must then hold.
    backfill
        Store and log the result, but send no alert and start no retraining.
    run_url
        The URL of the caller's run, for a link on the status pages. In Prefect it is automatic.

    Raises
    ------
    TidegaugeError
        The check failed, or an alert was not delivered. Drift is a result, not an error.

    Examples
    --------
    >>> import polars as pl
    >>> day = pl.DataFrame({"at": [datetime(2025, 3, 30)] * 50, "price": range(50)})
    >>> check({"name": "prices", "time_column": "at"}, day, as_of="2025-03-31").result.verdict
    'Too little history'
    """
    if isinstance(config, Mapping):
        path, monitor = None, parse_monitor(config)
    else:
        monitor = load_monitor(path := _path(config))
    if not hasattr(type(frame), "columns"):
        raise InputError(f"frame is a {type(frame).__name__}; give a Polars or pandas frame")
    if run_url and not run_url.startswith(("http://", "https://")):
        raise InputError("run_url is not a web address; begin it with https://")
    windows = monitor.windows
    end = windows.latest(datetime.now(UTC)) if as_of is None else _moment(as_of, windows.timezone)
    this = Check(monitor, end, path, run_url and without_login(run_url), from_frame=True)
    if "prefect" in sys.modules and _is_in_prefect():
        from tidegauge.flows.host import current_run_url, prefect_host

        this, host = replace(this, run_url=this.run_url or current_run_url()), prefect_host(monitor)
    else:
        host = _plain_host(monitor)
    batch = Batch(frame, is_dated=as_of is not None)
    receipt = run_check(this, host, backfill=backfill, batch=batch)
    _warn(this, receipt)
    return receipt.settled()


def _warn(this: Check, receipt: Receipt) -> None:
    """Log delays and a missing history.

    If the store is lost after each call, only this shows it.
    """
    if receipt.result.awaits_history:
        hint = "If the history never grows, set TIDEGAUGE_DATABASE_URL to a lasting database."
        _LOG.warning("%s: %s %s", this.title, receipt.result.summary, hint)
    for delay in receipt.delays:
        _LOG.warning("%s: %s", this.title, delay)


def _is_in_prefect() -> bool:
    from tidegauge.flows.host import is_in_run

    return is_in_run()


def _plain_host(monitor: Monitor) -> Host:
    needs = [f"alerts.{k} (block)" for k, each in enumerate(monitor.alerts) if each.block]
    needs += [key for key in ("retrain", "dask") if getattr(monitor, key)]
    if needs:
        raise InputError(
            f"{monitor.name}: only a Prefect flow or task can use {' and '.join(needs)}; call "
            "tidegauge.check inside one, or remove that from the config (webhook and notify "
            "channels work anywhere)"
        )
    return Host(routes=partial(routes_of, send_to_block=lambda *_: None))  # It has no block.


def _path(config: Any) -> Path:
    if not isinstance(config, str | os.PathLike):
        raise InputError(
            f"config is a {type(config).__name__}; give a YAML file's path or a mapping, and then "
            "the frame"
        )
    return Path(config).expanduser().absolute()


def _moment(given: object, timezone: str) -> datetime:
    """Convert to a plain UTC datetime, since pandas and Airflow times do arithmetic differently."""
    try:
        moment = datetime.fromisoformat(given) if isinstance(given, str) else given
        if isinstance(moment, date):
            moment = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
            return to_utc(datetime.fromisoformat(moment.isoformat()), timezone)
    except (ValueError, OverflowError):
        pass
    raise InputError(f"as_of is {given!r}; give a datetime, a date, or text such as 2025-03-31")
