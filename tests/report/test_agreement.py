"""The parts of a page agree with each other, and with the terminal and the alert."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tidegauge
from tests import checks
from tests.operations.sites import day
from tests.operations.test_incidents import monitor_of, result_of
from tests.operations.test_validation import PEOPLE
from tests.report import watched
from tidegauge import pipeline, report
from tidegauge.cli.summary import print_result
from tidegauge.config.check import Check
from tidegauge.config.settings import Settings
from tidegauge.monitor.alerts.message import notice_alert
from tidegauge.monitor.recording import _new_notices
from tidegauge.monitor.store import MonitorState
from tidegauge.reading import read_tables
from tidegauge.report.advice import subhead
from tidegauge.results import HistorySummary, Impact
from tidegauge.validation import Suite
from tidegauge.validation.wording import describe


def text(page):
    return " ".join(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", page).split())


def test_the_header_gives_the_severity_of_the_finding_that_it_names():
    state = checks.drifted()
    first, second = (
        state.result.findings[0].model_copy(
            update={"sentence": name, "effect": effect, "broken_pipeline": False}
        )
        for name, effect in (("Small", 0.05), ("Large", 0.5))
    )
    result = state.result.model_copy(update={"findings": [first, second], "severity": "major"})
    header = text(report.render(replace(state, result=result)).partition("</header>")[0])
    assert "That finding is minor. The major finding, with an effect of 50%, is: Large." in header
    assert "Its effect 5" in header


def test_the_columns_of_a_joint_finding_are_marked_and_not_called_chance():
    reference, current = np.random.default_rng(0).normal(size=(2, 4000, 5))
    current[:, 2] = np.abs(current[:, 2]) * np.sign(current[:, 0] * current[:, 1])
    page = text(tidegauge.compare(reference, current).to_html())
    assert sorted(re.findall(r"column_(\d) with others", page)) == ["0", "1", "2"]
    assert "random variation" not in page


def test_an_excused_day_is_not_called_ordinary():
    state = checks.quiet()
    history = HistorySummary(periods=28, expected=True)
    page = report.render(
        replace(state, result=state.result.model_copy(update={"history": history}))
    )
    assert not re.search("within the range|random variation", page)


def test_a_broken_column_that_explains_little_is_not_blamed_for_the_loss():
    result = watched.worse().result
    update = {"broken_pipeline": True, "impact": Impact(output=0)}
    broken = checks.drifted().result.findings[0].model_copy(update=update)
    assert "explains little" in subhead(result.model_copy(update={"findings": [broken]}))


def test_a_warning_names_its_column_everywhere_and_is_told_once(capsys):
    rule = {"type": "expect_column_values_to_be_in_set", "column": "name", "value_set": ["a"]}
    monitor = monitor_of(validation={"expectations": [rule | {"severity": "warning"}]})
    samples = read_tables(PEOPLE, PEOPLE, Settings.parse({"detectors": ["scan"]}), seed=0)
    state = pipeline.check(samples, suite=Suite(monitor, samples.current))
    result, words = state.result, 'fails "values must be one of a" in 30 of its rows'
    print_result(result, as_json=False)
    assert result.status == "no_drift"
    assert f"Warning: `name` {words}" in capsys.readouterr().out
    brief = report.render_brief(state, "UTC")
    assert "Warning: name fails" in text(brief)
    assert "failed name: values must be one of a" in text(brief)
    assert not re.search("<style|To reproduce|private", brief)
    alert = notice_alert(Check(monitor, day(1), Path()), result, None)
    assert "a validation rule failed" in alert.title
    assert f"'name' {words}" in alert.text

    stored = MonitorState()
    passed, unchecked = result.model_copy(update={"notices": {}}), result_of("?", day(1), monitor)
    days = [result, result, unchecked, result, passed, result]
    assert [len(_new_notices(stored, each)) for each in days] == [1, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("kind", "arguments", "words"),
    [
        ("column_values_to_not_be_null", {"mostly": 0.9}, "not be null in at least 90% of rows"),
        ("table_row_count_to_be_between", {"min_value": 0}, "number of rows must be at least 0"),
        (
            "column_pair_values_a_to_be_greater_than_b",
            {"column_A": "end", "column_B": "start"},
            "`end` must be above `start`",
        ),
        ("compound_columns_to_be_unique", {"column_list": ["a", "b"]}, "`a`, `b` together must"),
    ],
)
def test_rules_in_plain_words(kind, arguments, words):
    assert words in describe({"type": f"expect_{kind}", "kwargs": arguments})
