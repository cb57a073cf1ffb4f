"""``status``, ``ack``, ``mark`` and ``retire``, on a store that real incident rules have filled."""

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.operations.sites import command, day, deployed_long_ago, usually_on
from tests.operations.test_incidents import FIXED, monitor_of, result_of
from tidegauge.config.check import Check
from tidegauge.config.schedule import next_run
from tidegauge.errors import InputError
from tidegauge.flows.scheduling import schedule_of
from tidegauge.monitor import store
from tidegauge.monitor.acceptance import accept
from tidegauge.monitor.acknowledging import acknowledge
from tidegauge.monitor.listing import list_scheduled
from tidegauge.monitor.recording import record_backfill, record_failure, record_result
from tidegauge.results import Expectation
from tidegauge.windows import DAY

ALERTS = {"opened": "O", "changed": "C", "worse": "W", "reminder": "r", "recovered": "R"}


def record(letters, monitor, first=0):
    """Check a window for each letter: "!" fails, and "-" is a closed day. Gives the alerts."""
    for number, letter in enumerate(letters, first):
        check = Check(monitor, day(number), Path("m.yaml"))
        result = result_of({"!": ".", "-": "?", "M": "m"}.get(letter, letter), check.as_of, monitor)
        changes = {"-": {"alerting": False}, "M": {"severity": "moderate"}}.get(letter, {})
        if letter == "!":
            record_failure(check, "it broke")
        else:
            record_result(check, result.model_copy(update=changes))
    return "".join(ALERTS.get(each.alert, ".") for each in store.read_past("m", len(letters)))


def listed(capsys, *configs):
    capsys.readouterr()
    assert command("status", *configs, "--json") == 0
    return json.loads(capsys.readouterr().out)["monitors"]


@pytest.mark.parametrize(
    ("letters", "status", "since", "cause"),
    [
        ("..", "no_drift", None, None),
        (".DDD", "drift", day(0), "it moved"),
        (".D-", "drift", day(0), "it moved"),
        (".D" + "-" * 31, "drift", day(0), "it moved"),
        (".-", "no_drift", None, None),
        (".D!", "check_failed", day(0), "it broke"),
        (".!D", "drift", day(0), "it moved"),
        ("D..D", "drift", day(2), "it moved"),
        ("DD.", "no_drift", None, None),
    ],
)
@usually_on("sqlite")
def test_status_gives_the_incident_and_its_first_window(
    database, capsys, letters, status, since, cause
):
    record(letters, monitor_of())
    [found] = listed(capsys)
    assert (found["monitor"], found["status"], found["cause"]) == ("m", status, cause)
    assert (found["since"] and datetime.fromisoformat(found["since"])) == since
    assert found["alerting"] == (since is not None)
    assert found["last_check"] == listed(capsys, "m")[0]["last_check"] is not None


@pytest.mark.parametrize(
    ("letters", "again", "rerun", "verdict"),
    [
        (".!!", 1, ".", "Check failed"),
        (".xx", 1, ".", "Invalid data"),
        (".!!", 2, ".", "No drift"),
        (".!", 1, "-", "No drift"),
        (".!", 2, "-", "Check failed"),
        (".D!", 2, "-", "Check failed"),
    ],
)
def test_a_rerun_ends_an_incident_only_if_no_trouble_is_left(home, letters, again, rerun, verdict):
    record(letters, monitor_of())
    record(rerun, monitor_of(), first=again)
    status = store.read_status("m")
    assert (status.verdict, status.alerting) == (verdict, verdict != "No drift")
    assert (store.read_state("m").outbox[-1].alert.kind == "recovered") != status.alerting


def test_a_backfill_hides_no_live_check(home):
    monitor = monitor_of()
    record("D!", monitor)
    for number in (0, 1):
        record_backfill(Check(monitor, day(number)), result_of(".", day(number), monitor))
    assert [each.status for each in store.read_past("m", 5)] == ["drift", "check_failed"]


def test_a_second_fault_breaks_the_silence(home):
    monitor = monitor_of()

    def alert_for(number, letter, **changes):
        result = result_of(letter, day(number), monitor).model_copy(update=changes)
        record_result(Check(monitor, day(number)), result)
        acknowledge("m")
        return store.read_past("m", 1)[0].alert

    [first] = result_of("D", day(0), monitor).findings
    second = first.model_copy(update={"columns": ("b",), "broken_pipeline": True, "since": day(0)})
    assert (alert_for(0, "D"), alert_for(2, "D", findings=[first, second])) == ("opened", "worse")
    rules = [
        Expectation(description="", passed=False, column=name, suite="user", critical=name != "b")
        for name in "abc"
    ]
    alerts = [alert_for(3 + k, "x", validation=rules[: k + 1]) for k in range(3)]
    assert alerts == ["changed", None, "worse"]


def test_only_the_latest_real_check_decides_the_status(database):
    monitor = monitor_of()
    record("..D", monitor)
    record_backfill(Check(monitor, day(5), Path()), result_of(".", day(5), monitor))
    record("!", monitor, first=2)  # A step fails after the verdict.
    record("x", monitor, first=-3)
    status = store.read_status("m")
    assert (status.status, status.since, status.window_end) == ("drift", day(1), day(2))
    assert [each.tone for each in status.recent[-2:]] == ["major", "no_drift"]
    assert status.unsent_alerts == len(store.read_state("m").outbox) > 0
    accept(monitor)
    record("D", monitor, first=2)  # A retry of the accepted window.
    status = store.read_status("m")
    assert (status.status, status.since, status.alerting) == ("no_drift", None, False)


@pytest.mark.parametrize(
    ("before", "days", "after", "alerts"),
    [
        ("D", None, "DD-D.DD", "....ROr"),
        ("m", None, "mmDD", "..Wr"),
        ("m", None, "mMM", ".Wr"),
        ("D", None, "DB", ".W"),
        ("D", None, "Dxx", ".Cr"),
        ("!", None, "!!.", "..R"),
        ("D", 2, "DDDD", "..rr"),
    ],
)
@usually_on("sqlite")
def test_an_acknowledged_incident_is_silent_until_it_worsens_or_ends(
    database, before, days, after, alerts
):
    monitor = monitor_of(cooldown=0, windows=FIXED)
    record(before, monitor)
    assert command("ack", "m", *["--for", f"{days}d"] * bool(days)) == 0
    assert store.read_status("m").acknowledged
    assert record(after, monitor, first=1) == alerts
    assert not store.read_status("m").acknowledged


def test_a_silence_lapses_by_the_clock_and_holds_up_no_retraining(database):
    monitor = monitor_of(cooldown=0)
    record("D", monitor)
    acknowledge("m")
    assert record("D", monitor, first=1) == "."
    assert store.read_state("m").retraining.current_end == day(1)
    acknowledge("m", timedelta(microseconds=1))
    assert not store.read_status("m").acknowledged
    assert record("D", monitor, first=1) == "r"


@pytest.mark.parametrize(("least", "alerts"), [("moderate", "OW."), ("major", "O..")])
def test_drift_is_worse_once_it_reaches_a_channel(home, least, alerts):
    channel = {"webhook": "http://127.0.0.1/unused", "min_severity": least}
    assert record("mMM", monitor_of(alerts=[channel])) == alerts


def test_the_commands_take_a_config_without_its_secrets_or_a_name(home, tmp_path, capsys):
    record(".", monitor_of(windows={"timezone": "Asia/Tokyo"}))
    for name, text in {"m": "name: m\nalerts: [{notify: '${UNSET}'}]", "new": "name: new"}.items():
        (tmp_path / f"{name}.yaml").write_text(text)
    (tmp_path / "shared.yaml").write_text("cooldown: 1d")
    found = listed(capsys, *sorted(tmp_path.glob("*.yaml")))
    assert {each["monitor"]: each["status"] for each in found} == {
        "m": "no_drift",
        "new": "not_checked",
    }
    with pytest.raises(InputError, match="no open incident"):
        command("ack", tmp_path / "m.yaml")
    for words in (["status", "other"], ["ack", "other"]):
        with pytest.raises(InputError, match="no monitor named 'other'"):
            command(*words)
    command("mark", "m", "--from", "2025-04-01", "--to", "2025-04-01", "--as", "faulty")
    start = datetime(2025, 3, 31, 15, tzinfo=UTC)
    assert store.read_marks("m") == ((start, start + DAY, "faulty"),)
    command("retire", "m")
    assert listed(capsys) == []
    record(".", monitor_of(), first=1)
    assert len(listed(capsys)) == 1


def test_accept_finds_the_config_of_a_monitor_that_is_given_by_name(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record("D", monitor_of())
    config = "source: {path: rows.parquet}\ntime_column: at\nname: "
    Path("m.yaml").write_text(config + "another")
    with pytest.raises(InputError, match="give its path"):
        command("accept", "m")
    Path("m.yaml").write_text(config + "m")
    assert command("accept", "m") == 0
    assert not store.read_status("m").alerting


def test_a_monitor_is_overdue_until_the_window_that_it_owes_is_checked(home):
    monitor, now = monitor_of(schedule="0 6 * * *"), datetime.now(UTC)
    list_scheduled(monitor, Path("m.yaml"))
    status = store.read_status("m")
    assert (status.status, status.overdue) == ("not_checked", False)
    assert now < status.next_check <= now + DAY

    store.forget("m")
    record("..", monitor)  # A trial on old data.
    assert now < store.read_status("m").next_check <= now + DAY
    assert not store.read_status("m").overdue

    store.forget("m")
    deployed_long_ago("m")
    record("..", monitor)
    record(".", monitor)  # An old window, run again.
    status = store.read_status("m")
    assert (status.overdue, status.next_check) == (True, day(2) + timedelta(hours=6))
    list_scheduled(monitor, Path("m.yaml"))  # A restart.
    assert store.read_status("m").overdue
    record(".", monitor, first=(now - day(0)).days)
    assert not store.read_status("m").overdue


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(["0 6 * * *", "@weekly", "15 */4 * * 1-5", "1d", "1h", "6h", "7d"]),
    st.sampled_from(["UTC", "Asia/Kolkata", "America/Sao_Paulo"]),
    st.sampled_from(["0", "90m"]),
    st.datetimes(datetime(2025, 1, 1), datetime(2026, 1, 1), timezones=st.just(UTC)),
)
def test_the_next_check_is_when_prefect_would_run_it(schedule, zone, delay, moment):
    import anyio
    from prefect.server.schemas import schedules

    monitor = monitor_of(schedule=schedule, windows={"timezone": zone, "delay": delay})
    ours, moment = schedule_of(monitor), moment.replace(second=30, microsecond=0)
    theirs = getattr(schedules, type(ours).__name__)(**ours.model_dump())
    assert [next_run(monitor, moment)] == anyio.run(theirs.get_dates, 1, moment)


def test_status_loads_no_large_library(home):
    record("D", monitor_of())
    line = [sys.executable, "-X", "importtime", "-m", "tidegauge", "status"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "Major drift" in done.stdout
    loaded = {each.rpartition("|")[2].strip() for each in done.stderr.splitlines()}
    assert "sqlalchemy" in loaded
    assert loaded.isdisjoint({"torch", "polars", "numpy", "prefect", "mlflow"})
