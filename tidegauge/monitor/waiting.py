"""Warning when a monitor of data frames has lost its history, or is not building one."""

from tidegauge.config.check import Check
from tidegauge.history.timeline import FEWEST_PERIODS
from tidegauge.monitor import store
from tidegauge.results import Result
from tidegauge.windows import DAY

_LONGEST_WAIT = 14 * DAY  # Seven working days fit, with two weekends.


def with_wait_noted(result: Result, check: Check) -> Result:
    """Add a notice if the result lacks history although the monitor is no longer new."""
    if not result.awaits_history:
        return result
    outcomes = store.read_state(check.monitor.name).outcomes
    earlier = sorted(end for end in outcomes if end < check.as_of)
    patience = max(_LONGEST_WAIT, 2 * FEWEST_PERIODS * check.monitor.windows.period)
    if tested := [end for end in earlier if outcomes[end] & {"drift", "no_drift"}]:
        since = tested[-1]
        why = "The history was reset, perhaps by a config change or a long pause"
    elif earlier and check.as_of - earlier[0] >= patience:
        since = earlier[0]
        why = f"The history still has fewer than {FEWEST_PERIODS} recent periods with rows"
    else:
        return result
    notice = (
        f"{why}, so drift cannot be detected. To build the history, call tidegauge.check once "
        "with the last few weeks of rows"
    )
    notices = result.notices | {f"no history {since.isoformat()}": notice}
    return result.model_copy(update={"notices": notices})
