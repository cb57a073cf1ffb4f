"""The user's own expectations."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from tidegauge.check_state import Sample
from tidegauge.config.base import nearest
from tidegauge.config.monitor import Monitor
from tidegauge.config.operations import Validation
from tidegauge.errors import InputError
from tidegauge.results import FAILED_RULE, Expectation
from tidegauge.validation.engine import Outcome, Rule, build, evaluate
from tidegauge.validation.wording import describe

_SEVERITIES = ("critical", "warning", "info")
_NOT_ARGUMENTS = ("type", "kwargs", "severity", "meta", "id", "notes", "description")


def with_expected_columns(monitor: Monitor) -> Monitor | None:
    """A monitor that also reads the ignored columns that the rules need, if there are any."""
    ignore = monitor.columns.ignore
    needed = _needed(ignore, _rules(monitor.validation).values())
    if not needed:
        return None
    columns = monitor.columns.model_copy(update={"ignore": tuple(set(ignore) - set(needed))})
    return monitor.model_copy(update={"columns": columns})


def check_own(
    current: Sample, monitor: Monitor
) -> tuple[list[Expectation], list[str], dict[str, str]]:
    """Each rule's outcome, a problem for each critical failure, and a notice for each warning."""
    rules = [_checked(key, rule) for key, rule in _rules(monitor.validation).items()]
    if not rules:
        return [], [], {}
    import pandas as pd

    counts = [rule for rule in rules if rule["type"].startswith("expect_table_row_count")]
    others = [rule for rule in rules if rule not in counts]
    names = _needed(current.frame.columns, others)
    frame = pl.DataFrame([current.stored.get(n, current.frame[n]).alias(n) for n in names])
    every_row = pd.DataFrame(index=range(current.seen))  # They may be more than were sampled.
    outcomes = evaluate(counts, every_row) + evaluate(others, frame.to_pandas())
    expectations, problems, notices = [], [], {}
    for rule, outcome in zip(counts + others, outcomes, strict=True):
        column, description = rule["kwargs"].get("column"), monitor.secrets.hide(describe(rule))
        passed, critical = outcome.passed, _severity(rule) == "critical"
        expectations.append(
            Expectation(
                description=description,
                passed=passed,
                column=column,
                suite="user",
                critical=critical,
            )
        )
        if not passed and critical:
            problems.append(_problem(rule, description, outcome))
        elif not passed and _severity(rule) == "warning":
            digest = hashlib.sha256(f"{column} {description}".encode()).hexdigest()[:12]
            notices[f"{FAILED_RULE} {digest}"] = f"Warning: {_problem(rule, description, outcome)}."
    return expectations, problems, notices


def _rules(validation: Validation) -> dict[str, Rule]:
    """The rules by where they are written. In a config, ``kwargs`` may stand beside ``type``."""
    rules = _read_suite(validation.suite) if validation.suite else {}
    for index, rule in enumerate(validation.expectations):
        key, kwargs = f"validation.expectations.{index}", rule.get("kwargs", {})
        if not isinstance(kwargs, dict):
            raise InputError(f"{key}: kwargs is not a mapping; write it like {{column: age}}")
        beside = {name: value for name, value in rule.items() if name not in _NOT_ARGUMENTS}
        rules[key] = rule | {"kwargs": beside | kwargs}
    return rules


def _read_suite(path: Path) -> dict[str, Rule]:
    try:
        saved = json.loads(path.read_bytes())["expectations"]
        return {f"validation.suite, expectation {n}": dict(rule) for n, rule in enumerate(saved, 1)}
    except OSError as error:
        raise InputError(f"validation.suite: {path}: {error.strerror}; correct the path") from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(
            f"validation.suite: {path} is not a suite; save suite.to_json_dict() as JSON"
        ) from None


def _checked(key: str, rule: Rule) -> Rule:
    """The rule if the library takes it, or an error that names its place."""
    from great_expectations.expectations.registry import list_registered_expectation_implementations

    known, name = list_registered_expectation_implementations(), str(rule.get("type", ""))
    if name not in known:
        raise InputError(f"{key}: type {name!r} is not an expectation, {nearest(name, known)}")
    try:
        build(rule)
    except Exception as error:  # The library raises several kinds.
        raise InputError(f"{key}: {' '.join(str(error).split())}; correct its arguments") from None
    if _severity(rule) not in _SEVERITIES:
        raise InputError(f"{key}: severity is not one of {', '.join(_SEVERITIES)}; choose one")
    return {"kwargs": {}} | rule


def _severity(rule: Rule) -> str:
    return str(rule.get("severity") or rule.get("kwargs", {}).get("severity") or "critical").lower()


def _needed(names: Iterable[str], rules: Iterable[Rule]) -> list[str]:
    """The names that appear anywhere in the rules; all, if one is about the set of columns."""
    written = json.dumps(list(rules))
    whole = "expect_table_column" in written
    return [name for name in names if whole or json.dumps(name)[1:-1] in written]


def _problem(rule: Rule, description: str, outcome: Outcome) -> str:
    column = rule["kwargs"].get("column")
    subject = f"`{column}`" if column else "the current window"
    if not outcome.evaluated:
        remedy = "check the column's name and type"
        return f'{subject} cannot be checked against "{description}"; {remedy}'
    rows = f" in {outcome.unexpected_rows:,} of its rows" if outcome.unexpected_rows else ""
    return f'{subject} fails "{description}"{rows}; fix the data, or the rule under validation'
