"""The backtest report: one HTML file with a monitor's page and all pages that it links to."""

from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import polars as pl
from markupsafe import Markup

from tidegauge.config.addresses import stamp
from tidegauge.report.environment import page
from tidegauge.report.monitor import Links, describe_monitor
from tidegauge.report.ranges import column_ranges
from tidegauge.results import Backtest, PastCheck, Result

_MOST_PANELS, _MOST_PICTURES = 800, 200
_MOST_COLUMNS, _MOST_PERIODS = 60, 400


@dataclass
class Details:
    """The reports and ranges that a backtest's page needs and its JSON lacks, by window end."""

    reports: dict[datetime, str] = field(default_factory=dict)
    ranges: dict[datetime, pl.DataFrame] = field(default_factory=dict)

    def add(self, result: Result, report: str, ranges: pl.DataFrame | None) -> Result:
        assert result.current.end
        self.reports[result.current.end] = report
        if ranges is not None:
            self.ranges[result.current.end] = ranges
        return result


def render_backtest(
    backtest: Backtest, details: Details | None = None, config: Path = Path("CONFIG")
) -> str:
    """Render a backtest as one page, with a panel for each window and column."""
    details, checks = details or Details(), backtest.checks
    alerts_first = sorted(checks, key=lambda each: (not each.alert, each.status == "no_drift"))
    if len(checks) > _MOST_PANELS:
        alerts_first = [each for each in alerts_first if each.alert or each.status != "no_drift"]
    opened = {check.as_of: check for check in alerts_first[:_MOST_PANELS]}
    pictured = [end for end in opened if details.reports.get(end)][:_MOST_PICTURES]
    ranges = _by_column(details, checks)
    anchors = {name: f"column-{number}" for number, name in enumerate(ranges)}
    links = Links(
        check=lambda check: f"#check-{stamp(check.as_of)}" * (check.as_of in opened),
        column=lambda name: f"#{anchors[name]}" if name in anchors else "",
    )
    context = describe_monitor(checks, backtest.timezone, links, list(ranges)) | {
        "backtest": backtest,
        "config": str(config),
        "opened": opened.values(),
        "pictures": {end: Markup(details.reports[end]) for end in pictured},
        "ranges": [(anchors[n], n, column_ranges(ranges[n], backtest.timezone)) for n in ranges],
    }
    return page(f"{backtest.monitor}: backtest", "backtest.html", context)


def _by_column(details: Details, checks: list[PastCheck]) -> dict[str, pl.DataFrame]:
    """Split the latest ranges by column. If there are too many, keep the causes first."""
    if not details.ranges:
        return {}
    ranges = pl.concat(details.ranges[end] for end in sorted(details.ranges)[-_MOST_PERIODS:])
    ranges = ranges.unique(["start", "column", "metric"], keep="last", maintain_order=True)
    causes = {name for check in checks for finding in check.findings for name in finding.columns}
    columns = sorted(ranges.partition_by("column"), key=lambda own: own["column"][0] not in causes)
    return {own["column"][0]: own for own in columns[:_MOST_COLUMNS]}
