"""Validating the current window against a suite derived from the schema, and the user's own.

A monitor's check has Great Expectations evaluate both. Elsewhere Polars evaluates the derived
suite, since importing Great Expectations takes longer than most comparisons.
"""

from dataclasses import dataclass, field

from tidegauge.check_state import Sample, Samples
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InsufficientData, InvalidData, UncheckableData
from tidegauge.results import Expectation
from tidegauge.validation.derived import derive_rules
from tidegauge.validation.own import check_own, with_expected_columns
from tidegauge.validation.rules import in_great_expectations, in_polars
from tidegauge.windows import FEWEST_ROWS

__all__ = ["Suite", "Validated", "validate", "with_expected_columns"]


@dataclass(frozen=True)
class Suite:
    """A monitor's own rules, and its current window with the ignored columns that they need."""

    monitor: Monitor
    current: Sample


@dataclass(frozen=True)
class Validated:
    """Every rule with its outcome, what is wrong, and whether the other columns can be tested."""

    expectations: list[Expectation]
    error: UncheckableData | None
    broken: frozenset[str] = frozenset()
    testable: bool = False
    notices: dict[str, str] = field(default_factory=dict)


def validate(samples: Samples, suite: Suite | None = None) -> Validated:
    """Run the derived suite, and the user's if there is one."""
    enough = len(samples.current.frame) >= FEWEST_ROWS
    expectations = [Expectation(description=f"at least {FEWEST_ROWS} rows", passed=enough)]
    if problems := _too_few_rows(samples):  # Data that has not arrived would fail every rule.
        return Validated(expectations, InsufficientData(*problems))
    rules = list(derive_rules(samples))
    failed: dict[str, str] = {}
    for rule, outcome in zip(
        rules, (in_great_expectations if suite else in_polars)(rules), strict=True
    ):
        expectations.append(
            Expectation(description=rule.description, column=rule.column, passed=outcome.passed)
        )
        if not outcome.passed:
            problem = rule.problem.replace("{rows}", f"{outcome.unexpected_rows or 0:,}", 1)
            failed.setdefault(rule.column, f"`{rule.column}` {problem}")
    problems = [*failed.values(), *(samples.scored.problems if samples.scored else [])]
    notices: dict[str, str] = {}
    if suite:
        with suite.monitor.secrets.hidden():
            own, more, notices = check_own(suite.current, suite.monitor)
        expectations, problems = expectations + own, problems + more
    testable = failed.keys().isdisjoint([samples.time_column, samples.schema.unit])
    error = InvalidData(*problems) if problems else None
    return Validated(expectations, error, frozenset(failed), testable, notices)


def _too_few_rows(samples: Samples) -> list[str]:
    """The current window comes first, as rows that have not arrived are the likelier cause."""
    reference, current = samples.reference, samples.current
    is_empty = not (len(current.frame) or len(reference.frame) or samples.profiles_only)
    if is_empty and current.window and reference.window:
        return [
            "the current window has 0 rows, and so has the reference; check that new rows are "
            "arriving, and that the date of the check is right"
        ]
    return [
        f"the {name} window has {len(sample.frame)} rows and {FEWEST_ROWS} are needed; "
        + (
            f"check that the data arrived, or widen windows.{name}"
            if sample.window
            else "give it more"
        )
        for name, sample in (("current", current), ("reference", reference))
        if len(sample.frame) < FEWEST_ROWS and not (name == "reference" and samples.profiles_only)
    ]
