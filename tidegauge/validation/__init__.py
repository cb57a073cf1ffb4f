"""Is the current window fit to test? Great Expectations decides, on two suites.

The derived suite asks only for what the reference implies and a test needs, so that no ordinary
shift fails it. The user's suite may ask for anything.
"""

from dataclasses import dataclass

from tidegauge.check_state import Sample
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InsufficientData, InvalidData, UncheckableData
from tidegauge.preparation import require_rows
from tidegauge.results import Expectation
from tidegauge.validation.derived import check_derived
from tidegauge.validation.own import check_own, with_expected_columns

__all__ = ["Validated", "validate", "with_expected_columns"]


@dataclass(frozen=True)
class Validated:
    """Every rule with its outcome, and the reason not to test the windows if there is one."""

    expectations: list[Expectation]
    error: UncheckableData | None


def validate(
    reference: Sample, current: Sample, monitor: Monitor, *, unignored: Sample | None = None
) -> Validated:
    """Run both suites. ``unignored`` is the current window with the columns the user's needs."""
    derived, problems = check_derived(reference, current, monitor.columns)
    try:
        require_rows(reference, current)
    except InsufficientData as error:  # Data that has not arrived would fail every other rule.
        return Validated(derived, error)
    own, more = check_own(unignored or current, monitor)
    return Validated(derived + own, InvalidData(*problems, *more) if problems or more else None)
