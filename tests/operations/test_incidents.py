"""Which results alert and retrain, and what the state makes of reruns."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.operations.sites import day, usually_on
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.history import Mark
from tidegauge.monitor.acceptance import accept, describe_faulty, describe_reference, revoke
from tidegauge.monitor.acknowledging import acknowledge
from tidegauge.monitor.alerts.delivery import deliver
from tidegauge.monitor.alerts.routing import Route
from tidegauge.monitor.incidents import Step, advance
from tidegauge.monitor.memory import recall
from tidegauge.monitor.recording import record_failure, record_result
from tidegauge.monitor.store import add_mark, read_state
from tidegauge.results import Expectation, Finding, Result, WindowSummary, severity_of

FIXED = {"reference": {"from": "2025-02-01", "to": "2025-03-01"}}
# One letter a window: quiet, negligible, minor, major, another column, invalid, too few rows.
EFFECTS = {".": None, "n": 0.01, "m": 0.05, "D": 0.4, "B": 0.4, "x": None, "?": None}


def monitor_of(**settings) -> Monitor:
    usual = {"name": "m", "source": {"path": "m.csv"}, "time_column": "t"}
    return Monitor.parse(usual | {"retrain": {"deployment": "a/b"}} | settings)


def result_of(letter: str, end: datetime, monitor: Monitor) -> Result:
    bounds, effect = monitor.bounds(end), EFFECTS[letter]
    finding = effect and Finding(
        columns=("b" if letter == "B" else "a",),
        kind="shift",
        sentence="it moved",
        pvalue=0.03,
        effect=effect,
        effect_interval=(0, 1),
    )
    return Result(
        status={".": "no_drift", "x": "invalid_data", "?": "insufficient_data"}.get(
            letter, "drift"
        ),
        summary="",
        alpha=0.05,
        effect=effect,
        severity=effect and severity_of(effect),
        alerting=letter != "." and (effect or 1) >= monitor.min_effect,
        findings=[finding] if finding else [],
        unit="period",
        reference=WindowSummary(start=bounds.reference.start, end=bounds.reference.end),
        current=WindowSummary(start=bounds.current.start, end=end),
        seed=0,
    )


def replay(letters: str, monitor: Monitor):
    incident = None
    for number, letter in enumerate(letters):
        result = result_of(letter, day(number), monitor)
        step = advance(incident, result, monitor)
        incident = step.incident
        yield result, step


@pytest.mark.parametrize(
    ("windows", "alerts", "retrainings", "settings"),
    [
        (".DDD.", ".O..R", "..T..", {"windows": FIXED}),
        (".DD.DD", ".O.RO.", "..T..T", {}),
        ("D.D.", "OROR", "....", {}),
        ("nnn", "O..", "...", {}),
        ("DnD", "O..", "...", {}),
        ("DDD", "O..", "..T", {"retrain": {"deployment": "a/b", "after": 3}}),
        ("mmD", "..O", "...", {"min_effect": 0.1}),
        ("mD", "OW", ".T", {}),
        ("DBDB", "OW..", ".T..", {}),
        ("DDDDDDDDD", "O......M.", ".T.......", {"windows": FIXED}),
        ("DD", "OM", ".T", {"cooldown": 0}),
        ("xx?.", "O.CR", "....", {}),
        ("DxD", "OCC", "..T", {}),
        # A rolling reference takes the change in, and finds it again on and off meanwhile.
        ("DDD.DD.", "O..R...", ".T.....", {}),
        ("DDD....DD.", "O..R...O.R", ".T........", {}),
        ("DDD.?DD", "O..ROC.", ".T.....", {}),
        ("DDD.?BB", "O..ROO.", ".T....T", {}),
        ("DDD.BB", "O..RO.", ".T...T", {}),
        ("DDD.DD.", "O..RO.R", ".T...T.", {"windows": FIXED}),
    ],
)
def test_sequences(windows, alerts, retrainings, settings):
    letters = {"opened": "O", "changed": "C", "worse": "W", "reminder": "M", "recovered": "R"}
    steps = [step for _, step in replay(windows, monitor_of(**settings))]
    assert "".join(letters.get(step.alert, ".") for step in steps) == alerts
    assert "".join("T" if step.retrain else "." for step in steps) == retrainings


@pytest.mark.parametrize(
    ("first", "last", "alert"), [(-40, -10, "recovered"), (1, 29, None), (40, 70, "recovered")]
)
def test_only_a_reference_from_within_the_drift_ends_it_untold(first, last, alert):
    """A backtest may hold its windows to fixed dates that come after them."""
    monitor = monitor_of(windows={"reference": {"from": day(first), "to": day(last)}})
    *_, (_, step) = replay("D" * 30 + ".", monitor)
    assert step == Step(None, alert)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.text(list(EFFECTS), max_size=40), st.sampled_from([0, "3d"]), st.sampled_from([{}, FIXED])
)
def test_what_holds_for_any_sequence(windows, cooldown, reference):
    monitor, in_trouble = monitor_of(cooldown=cooldown, windows=reference), False
    for letter, (result, step) in zip(windows, replay(windows, monitor), strict=True):
        again = advance(step.incident, result, monitor)
        assert (again.incident, again.alert, again.retrain) == (step.incident, None, False)
        assert not step.retrain or letter in "mDB"
        assert (step.alert == "recovered") == (in_trouble and letter == ".")
        in_trouble = letter != "." and bool(in_trouble or step.alert)
        if letter in "x?" or (reference and letter != "."):
            assert in_trouble


def _record(*runs: tuple[int, str]) -> list[str]:
    monitor = monitor_of()
    for number, letter in runs:
        check = Check(monitor, day(number), Path("m.yaml"))
        if letter == "!":
            record_failure(check, "it broke")
        else:
            record_result(check, result_of(letter, day(number), monitor))
    return [pending.alert.kind for pending in read_state(monitor.name).outbox]


@pytest.mark.parametrize(
    ("runs", "alerts"),
    [
        ([(1, "D"), (2, "."), (1, "D")], ["opened", "recovered"]),
        ([(1, "."), (2, "D"), (1, ".")], ["opened"]),
        ([(5, "."), (1, "D"), (1, "D")], ["notice"]),
        ([(1, "x"), (1, ".")], ["opened", "recovered"]),
        ([(1, "!"), (1, "!"), (1, "D")], ["opened", "changed"]),
        ([(1, "D"), (1, "!"), (1, "!"), (1, "D")], ["opened", "notice"]),
        ([(2, "!"), (1, ".")], ["opened"]),
        ([(300, "?"), (1, "D"), (2, "D"), (3, ".")], ["opened", "changed", "recovered"]),
        ([(99_999, "."), (1, "D"), (2, "D")], ["opened"]),
    ],
)
def test_reruns_and_windows_out_of_order(database, runs, alerts):
    assert _record(*runs) == alerts


def test_a_retraining_added_during_an_incident_starts(database):
    for number, monitor in enumerate([monitor_of(retrain=None)] * 2 + [monitor_of()]):
        assert read_state(monitor.name).retraining is None
        check, result = Check(monitor, day(number), Path()), result_of("D", day(number), monitor)
        record_result(check, result)
    assert read_state(monitor.name).retraining.drift_start == day(-1)


@usually_on("sqlite")
@pytest.mark.parametrize("letter", "?!")
def test_accepting_a_fault_retrains_although_a_window_has_since_gone_untested(database, letter):
    monitor = monitor_of()

    def record(number, kind, **changes):
        result = result_of(kind, day(number), monitor).model_copy(update=changes)
        record_result(Check(monitor, day(number), Path()), result)

    [finding] = result_of("D", day(1), monitor).findings
    record(1, "D", findings=[finding.model_copy(update={"kind": "unit", "broken_pipeline": True})])
    _record((2, letter))
    acknowledge(monitor.name)
    accept(monitor)
    record(3, ".", pvalue=0.5)
    state = read_state(monitor.name)
    assert state.retraining.drift_start == day(0)
    assert [each.alert.kind for each in state.outbox] == ["opened", "changed", "recovered"]
    record(20, "D")  # The acknowledgement ended with its incident.
    assert read_state(monitor.name).outbox[-1].alert.window_end == day(20)


@pytest.mark.parametrize("settings", [{}, {"windows": FIXED}, {"reference": {"path": "train.csv"}}])
def test_an_accepted_reference_rolls_until_it_is_all_new_rows(database, settings):
    monitor = monitor_of(**settings)
    with pytest.raises(InputError, match="no drift to accept"):
        accept(monitor)
    _record((1, "D"), (2, "D"))
    assert accept(monitor) == day(0) == datetime(2025, 4, 1, tzinfo=UTC)

    def reference(number, of=monitor):
        return recall(of, day(number)).monitor.bounds(day(number)).reference

    assert reference(2) == monitor.bounds(day(2)).reference
    length = 28 if "windows" in settings else 42
    assert reference(3).spans == ((day(2 - length), day(2)),)
    settled = (day(0), day(length)) if settings else (day(97 - length), day(97))
    assert reference(100).spans == (settled,)
    later = f"the data from 2025-04-01 to {day(length):%F}" if settings else "the rolling reference"
    said = describe_reference(monitor, day(0))
    assert f"on or after {day(length):%F} are compared with {later}" in said
    assert f"the {length}d just before it" in said
    edited = monitor_of(windows={"reference": "21d"})
    assert reference(3, edited) == edited.bounds(day(3)).reference
    revoke(monitor)
    assert reference(3) == monitor.bounds(day(3)).reference


def _invalid(window: str, end: datetime, monitor: Monitor) -> Result:
    """``"xy+B"`` has the broken columns x and y, and the findings of a window ``B``."""
    broken, _, letter = window.partition("+")
    rules = [Expectation(description="is present", passed=False, column=name) for name in broken]
    rules += [
        Expectation(description="is present", passed=True, column="sound"),
        Expectation(
            description="a warning", passed=False, column=f"{end}", suite="user", critical=False
        ),
    ]
    update = {"status": "invalid_data", "alerting": True, "validation": rules}
    return result_of(letter or "x", end, monitor).model_copy(update=update)


@pytest.mark.parametrize(
    ("windows", "alerts", "settings"),
    [
        ("x x xy x y", "opened - worse - -", {}),
        ("x x+D x+D x+B x+D", "opened worse - worse -", {}),
        ("x+D x+D xa", "opened - worse", {}),
        ("x x+n x+m", "opened - worse", {}),
        ("x x+m x+D", "opened - worse", {"min_effect": 0.1}),
        ("x y x", "opened worse reminder", {"cooldown": 0}),
        ("x ? y x", "opened changed changed worse", {}),
        ("x+D x+D D", "opened - changed", {}),
        ("D x+D x+D .", "opened changed - recovered", {}),
    ],
)
def test_invalid_data_gets_worse_and_never_retrains(windows, alerts, settings):
    monitor, incident, sent = monitor_of(**settings), None, []
    for number, window in enumerate(windows.split()):
        result = (result_of if window in "D?." else _invalid)(window, day(number), monitor)
        step = advance(incident, result, monitor)
        incident = step.incident
        assert not step.retrain
        assert advance(incident, result, monitor) == Step(incident)
        sent.append(step.alert or "-")
    assert sent == alerts.split()


def test_an_alert_of_invalid_data_names_the_broken_columns_and_then_the_findings(home):
    monitor = monitor_of()
    for window in ("x", "xy+B"):
        record_result(Check(monitor, day(1), Path()), _invalid(window, day(1), monitor))
    opened, worse = (pending.alert for pending in read_state(monitor.name).outbox)
    assert (opened.columns, worse.columns) == (["x"], ["x", "y", "b"])
    assert worse.title == "m 2025-04-01: getting worse: invalid data"


@usually_on("sqlite")
@pytest.mark.parametrize(
    ("runs", "alerts"),
    [
        ("1.p 1.p 2.p 3.", "notice:p"),
        ("1.p 2.pq", "notice:p notice:q"),
        ("1Dp 1Dp 2.p", "opened:p recovered:"),
        ("1D 2Dp 3Dp 4.", "opened: notice:p recovered:"),
        ("1D 2.p", "opened: recovered:p"),
        ("1.p 2? 3.p", "notice:p opened: recovered:"),
        ("1.p 2. 3.p", "notice:p notice:p"),
        ("2.p 1.p", "notice:p"),
        ("2. 1Dp 1Dp", "notice:p"),
    ],
)
def test_a_change_of_schema_is_told_once(database, runs, alerts):
    monitor, sent = monitor_of(), []
    for number, letter, *columns in runs.split():
        changes = {"schema_changes": [f"`{name}` is new" for name in columns]}
        result = result_of(letter, day(int(number)), monitor).model_copy(update=changes)
        record_result(Check(monitor, day(int(number)), Path()), result)
        deliver(monitor, [Route(name="list", address="list", send=sent.append)])
    told = [f"{alert.kind}:{''.join(each[1] for each in alert.schema_changes)}" for alert in sent]
    assert told == alerts.split()
    for alert in sent:
        assert re.findall(r"- '(\w)' is new", alert.text) == [c[1] for c in alert.schema_changes]


def test_a_notice_of_a_changed_schema_opens_no_incident(database):
    monitor = monitor_of()
    result = result_of(".", day(1), monitor).model_copy(update={"schema_changes": ["`p` is new"]})
    record_result(Check(monitor, day(1), Path()), result)
    state = read_state(monitor.name)
    assert state.schema_changes == {day(1): {"`p` is new"}}
    [alert] = (pending.alert for pending in state.outbox)
    assert (alert.kind, alert.status, state.incident) == ("notice", "notice", None)
    assert alert.title == "m 2025-04-01: the schema changed"
    assert "is new" not in alert.shortened().model_dump_json()


def test_days_that_are_marked_faulty_are_not_accepted(database):
    monitor = monitor_of()
    _record((1, "D"), (2, "D"))
    add_mark(monitor.name, Mark(day(0), day(2), "faulty"))
    before = read_state(monitor.name)
    with pytest.raises(InputError, match="--from 2025-04-01 --to 2025-04-03 --as ordinary"):
        accept(monitor)
    assert read_state(monitor.name) == before
    add_mark(monitor.name, Mark(day(1), day(2), "ordinary"))
    assert describe_faulty(monitor, accept(monitor)).endswith("stay left out: 2025-04-01.")
    assert describe_faulty(monitor, day(1)) is None
