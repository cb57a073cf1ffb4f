"""Keeping what the status pages show of a check."""

from tidegauge import report
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.monitor import store


def keep_report(check: Check, state: CheckState) -> str:
    """Store the check's report and its columns' expected ranges. Gives the report."""
    name, ranges = check.monitor.name, state.assessment and state.assessment.ranges
    store.save_report(name, check.as_of, "")  # Should drawing fail, an earlier run's must not show.
    page = report.render(state, reproduce=check.command, timezone=check.monitor.windows.timezone)
    store.save_report(name, check.as_of, page)
    if ranges is not None and len(ranges):
        store.save_ranges(name, ranges, check.window.start)
    return page
