"""The URLs of the status pages, for links in alerts."""

import os

from tidegauge.config.addresses import LOCAL_URL, URL_VARIABLE, check_path, monitor_path
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import without_login
from tidegauge.tracking.backend import is_local


def pages_url(monitor: Monitor) -> str | None:
    """Return the status pages' base URL, if known. With a local MLflow they are local too."""
    url = monitor.ui_url or without_login(os.environ.get(URL_VARIABLE, "").strip())
    return url.rstrip("/") or (LOCAL_URL if is_local(monitor.tracking) else None)


def monitor_url(monitor: Monitor) -> str | None:
    url = pages_url(monitor)
    return url and f"{url}/{monitor_path(monitor.name)}"


def check_url(check: Check) -> str | None:
    """The page with the check's report, or with the reason why it failed."""
    url = pages_url(check.monitor)
    return url and f"{url}/{check_path(check.monitor.name, check.as_of)}"
