"""The status pages. Their links are relative, so that they work below any path of a proxy."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

import polars as pl

from tidegauge.config.addresses import check_path, monitor_path, stamp
from tidegauge.report.environment import TEMPLATES, page
from tidegauge.report.monitor import Links, describe_monitor
from tidegauge.report.ranges import column_ranges
from tidegauge.results import PastCheck, Result, WindowSummary
from tidegauge.status import MonitorStatus


def overview(statuses: Sequence[MonitorStatus], *, mlflow: str | None = None) -> str:
    urgent = sum(each.needs_attention for each in statuses)
    context = {"statuses": statuses, "urgent": urgent, "mlflow": mlflow, "refresh": True}
    return _page(f"({urgent}) " * bool(urgent) + "Monitors", "overview.html", "./", context)


def monitor(
    status: MonitorStatus,
    checks: Sequence[PastCheck],
    ranged: Sequence[str],
    *,
    before: datetime | None,
    has_earlier: bool,
) -> str:
    """The page of a monitor's latest checks, or of those that end ``before`` a time."""
    name, paged = status.monitor, {"before": stamp(before)} if before else {}
    path, known = f"../{monitor_path(name)}", set(ranged)
    links = Links(
        check=lambda check: f"../{check_path(name, check.as_of)}",
        column=lambda column: (
            f"{path}/column?{urlencode({'name': column} | paged)}" * (column in known)
        ),
    )
    context = describe_monitor(checks, status.timezone, links, ranged) if checks else {"checks": []}
    earlier = f"{path}?before={stamp(checks[0].as_of)}" if has_earlier else None
    context["latest_window"] = WindowSummary(start=status.window_start, end=status.window_end)
    context |= {"status": status, "earlier": earlier, "latest": path if before else None}
    return _page(f"{name}: {status.verdict}", "status.html", "../", context)


def column(status: MonitorStatus, name: str, ranges: pl.DataFrame) -> str:
    context = {"status": status, "column": name, "plots": column_ranges(ranges, status.timezone)}
    return _page(f"{status.monitor}: {name}", "column.html", "../../", context)


def check(
    status: MonitorStatus,
    shown: PastCheck,
    report: str,
    *,
    other_runs: Sequence[tuple[datetime | None, bool, Result | str | None]],
    previous_end: datetime | None,
    next_end: datetime | None,
) -> str:
    """Render a check's ``report`` under a navigation bar, or else say why it has no report."""
    context: dict[str, Any] = {"status": status, "check": shown, "other_runs": other_runs}
    context |= {"previous_end": previous_end, "next_end": next_end}
    title = f"{status.monitor}: {shown.verdict}"
    if not report:
        return _page(title, "unreported.html", "../../../", context)
    bar = TEMPLATES.get_template("check_bar.html").render(_with_root(context, "../../../"))
    return report.replace("<body>", f"<body>{bar}", 1)


def message(title: str, text: str, root: str, *, asks_for_token: bool = False) -> str:
    context = {"text": text, "asks_for_token": asks_for_token}
    return _page(title, "message.html", root, context)


def _page(title: str, body: str, root: str, context: dict[str, Any]) -> str:
    return page(title, body, _with_root(context, root))


def _with_root(context: dict[str, Any], root: str) -> dict[str, Any]:
    return context | {"root": root, "now": datetime.now(UTC)}
