"""Storing a check's report and expected ranges for the status pages."""

from tidegauge import report, tracking
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.monitor import store


def keep_report(check: Check, state: CheckState, *, backfill: bool = False) -> str:
    """Render the check's report, store it with the columns' expected ranges, and return it.

    A quiet check stores no report: its page is rendered from the result on request. A backfill does
    not replace the report of a live check, since an alert may link to it.
    """
    name, end, timezone = check.monitor.name, check.as_of, check.monitor.windows.timezone

    def draw() -> str:
        if tracking.is_brief(state.result, check.monitor):
            return ""
        return report.render(state, reproduce=check.command, timezone=timezone)

    if backfill and not all(run.backfill for run in store.read_checks(name, first=end, last=end)):
        return draw()
    store.save_report(name, end, "")  # If rendering fails, show no outdated report.
    store.save_report(name, end, page := draw())
    ranges = state.assessment.ranges if state.assessment else None
    if ranges is not None and len(ranges):
        store.save_ranges(name, ranges, check.window.start)
    return page
