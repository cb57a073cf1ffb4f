"""The derived suite agrees with compare, and the user's own rules are applied as written."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from itertools import product

import numpy as np
import polars as pl
import pytest

from tests.operations.test_incidents import monitor_of
from tidegauge.config.load import load_monitor
from tidegauge.config.settings import Columns, Settings
from tidegauge.errors import InputError, InsufficientData, InvalidData
from tidegauge.reading import read_tables
from tidegauge.validation import Suite, validate, with_expected_columns

ROWS = 30
SCALARS = {
    "integers": pl.Series(range(ROWS)),
    "narrow": pl.Series(range(ROWS), dtype=pl.UInt8),
    "floats": pl.Series([np.nan, np.inf, None, *np.linspace(-1e9, 1e9, ROWS - 3)]),
    "spelt numbers": pl.Series(["1.5", "2"] * (ROWS // 2)),
    "words": pl.Series(["a", None, "new"] * (ROWS // 3)),
    "levels": pl.Series(["a"] * ROWS, dtype=pl.Categorical),
    "flags": pl.Series([True, None] * (ROWS // 2)),
    "dates": pl.Series([date(2025, 1, 1)] * ROWS),
    "nothing": pl.Series([None] * ROWS),
}
BETWEEN = {"type": "expect_column_values_to_be_between", "column": "age", "max_value": 26}
PEOPLE = pl.DataFrame({"age": range(ROWS), "name": [f"private{k}" for k in range(ROWS)]})


def _validate(reference, current, *, seen=None, **settings):
    monitor = monitor_of(**settings)
    samples = read_tables(reference, current, Settings(columns=monitor.columns), seed=0)
    return validate(samples, Suite(monitor, replace(samples.current, seen=seen or len(current))))


def _own(*rules, **more):
    return _validate(PEOPLE, PEOPLE, validation={"expectations": list(rules)}, **more)


@pytest.mark.parametrize("declared", [None, "categorical"])
def test_great_expectations_and_polars_fail_the_same_columns(declared):
    offered = SCALARS | {"lists": pl.Series([[1.0, 2.0]] * ROWS), "missing": None}
    pairs = {f"^{a} to {b}$": (SCALARS[a], offered[b]) for a, b in product(SCALARS, offered)}
    reference = pl.DataFrame({name: before for name, (before, _) in pairs.items()})
    current = pl.DataFrame({name: after for name, (_, after) in pairs.items() if after is not None})
    columns = {declared: list(pairs)} if declared else {}
    samples = read_tables(reference, current, Settings(columns=Columns(**columns)), seed=0)

    validated = _validate(reference, current, columns=columns)

    assert validated.expectations == validate(samples).expectations
    assert validated.error.problems == validate(samples).error.problems
    failed = {rule.column for rule in validated.expectations if not rule.passed}
    assert len(failed) == len(validated.error.problems)
    assert {"^dates to integers$", "^words to missing$", "^floats to lists$"} <= failed
    assert ("^integers to words$" in failed) == (declared is None)
    assert not failed & {"^narrow to floats$", "^levels to words$", "^floats to nothing$"}


def test_ordinary_shift_passes():
    current = PEOPLE.with_columns(age=pl.col("age") * 1e6, name=None, more=1).head(20)
    validated = _validate(PEOPLE, current.rename({"age": " AGE"}))
    assert validated.error is None
    assert [rule.passed for rule in validated.expectations] == [True] * 4


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_too_few_rows_are_insufficient_whatever_else_is_wrong(rows):
    validated = _validate(
        PEOPLE, PEOPLE.head(rows).drop("age"), validation={"expectations": BETWEEN}
    )
    assert isinstance(validated.error, InsufficientData)
    assert not validated.expectations[0].passed


def test_own_rules_are_all_reported_and_hold_no_cell_values():
    validated = _own(
        BETWEEN,
        {"type": "expect_column_values_to_be_in_set", "column": "name", "value_set": ["a"]},
        {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "name"}},
        {"type": "expect_column_values_to_not_be_null", "column": "absent"},
        {
            "type": "expect_column_min_to_be_between",
            "column": "age",
            "min_value": 5,
            "severity": "warning",
        },
        BETWEEN,
    )
    own = [rule.passed for rule in validated.expectations if rule.suite == "user"]
    assert own == [False, False, True, False, False, False]
    too_old, unknown, absent, _ = validated.error.problems
    assert too_old.startswith("`age` fails")
    assert "in 3 of its rows" in too_old
    assert "in 30 of its rows" in unknown
    assert "`absent` cannot be checked against" in absent
    assert "private" not in repr(validated)


def test_a_suite_saved_by_great_expectations(tmp_path):
    import great_expectations as gx

    rules = [
        gx.expectations.ExpectTableColumnsToMatchSet(column_set=["age", "name"]),
        gx.expectations.ExpectColumnMeanToBeBetween(column="age", max_value=10),
    ]
    gx.get_context(mode="ephemeral")
    path = tmp_path / "suite.json"
    path.write_text(
        json.dumps(gx.ExpectationSuite("s", expectations=rules).to_json_dict()), "utf-8-sig"
    )
    validated = _validate(PEOPLE, PEOPLE, validation={"suite": path})
    assert [rule.passed for rule in validated.expectations[-2:]] == [True, False]


def test_row_counts_are_of_the_whole_window_not_its_sample():
    rule = {"type": "expect_table_row_count_to_be_between", "min_value": 2_000_000}
    assert _own(rule, seen=3_000_000).error is None
    assert isinstance(_own(rule).error, InvalidData)


def test_only_the_ignored_columns_that_rules_need_are_read():
    columns = {"ignore": ["age", "photo"]}
    assert with_expected_columns(monitor_of(columns=columns)) is None
    wider = with_expected_columns(monitor_of(columns=columns, validation={"expectations": BETWEEN}))
    assert wider.columns.ignore == ("photo",)


@pytest.mark.parametrize(
    ("validation", "told"),
    [
        ({"expectations": BETWEEN | {"type": "expect_values_between"}}, "0: type .* did you mean"),
        ({"expectations": BETWEEN | {"maximum": 3}}, "expectations.0: .*maximum"),
        ({"expectations": {"column": "age"}}, "is not an expectation"),
        ({"expectations": BETWEEN | {"severity": "high"}}, "severity is not one of"),
        ({"suite": "absent.json"}, "validation.suite: .*No such file"),
        ({"suite": __file__}, "is not a suite"),
    ],
)
def test_a_mistaken_rule_is_an_error_not_invalid_data(validation, told):
    with pytest.raises(InputError, match=told):
        _validate(PEOPLE, PEOPLE, validation=validation)


def test_threads_get_their_own_verdicts():
    limits = [26, 99] * 6
    with ThreadPoolExecutor(4) as pool:
        outcomes = pool.map(lambda limit: _own(BETWEEN | {"max_value": limit}), limits)
    assert [outcome.error is None for outcome in outcomes] == [limit == 99 for limit in limits]


def test_a_huge_suite_is_refused_with_the_config_and_a_missing_one_by_the_check(tmp_path):
    config = tmp_path / "monitor.yaml"
    config.write_text("name: m\ntime_column: at\nvalidation: {suite: suite.json}")
    with pytest.raises(InputError, match="correct the path"):
        with_expected_columns(load_monitor(config))
    (tmp_path / "suite.json").write_text(" " * 10_000_001)
    with pytest.raises(InputError, match=r"validation\.suite: .* over 10 MB"):
        load_monitor(config)
