"""Where the status pages are, and the path of each below that address."""

from datetime import UTC, datetime
from urllib.parse import quote

from tidegauge.config.ports import LOOPBACK

URL_VARIABLE = "TIDEGAUGE_UI_URL"
PAGES_PORT = 5080
LOCAL_URL = f"http://{LOOPBACK}:{PAGES_PORT}"
STAMP = "%Y%m%dT%H%M%SZ"  # Chat programs read :00: as an emoji.


def stamp(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):{STAMP}}"


def monitor_path(name: str) -> str:
    return f"monitors/{quote(name, safe='')}"


def check_path(name: str, window_end: datetime) -> str:
    """The page of the check whose window ends then.

    >>> check_path("web orders", datetime(2025, 3, 31, tzinfo=UTC))
    'monitors/web%20orders/checks/20250331T000000Z'
    """
    return f"{monitor_path(name)}/checks/{stamp(window_end)}"
