"""A monitor checks the windows that it missed."""

import errno
import shlex
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from unittest import mock
from zoneinfo import ZoneInfo

import pytest

from tests.operations import dying
from tests.operations.sites import TOKEN, command, day, sql, table, usually_on
from tidegauge.config.check import Check
from tidegauge.config.load import load_monitor
from tidegauge.config.ports import free_port
from tidegauge.errors import InputError, TidegaugeError
from tidegauge.monitor import catch_up, checking, store
from tidegauge.monitor.alerts.routing import routes_of
from tidegauge.monitor.host import Host
from tidegauge.monitor.listing import list_scheduled
from tidegauge.monitor.missed import find_missed
from tidegauge.windows import DAY

pytestmark = usually_on("sqlite")
ZONE = f"Etc/GMT{datetime.now(UTC).hour - 12:+d}"  # It is noon there, so the day will not end.
TODAY = datetime.now(ZoneInfo(ZONE)).replace(hour=0, minute=0, second=0, microsecond=0)
HOST = Host(routes=lambda monitor: routes_of(monitor, send_to_block=lambda *_: None))


def ago(days):
    return TODAY - days * DAY


@pytest.fixture
def live(site):
    """The table ends today. The days that end 3 and 2 days ago have drifted."""
    table(ago(4), lasting=2).write_parquet(site.data)
    site.configure = partial(site.configure, windows={"timezone": ZONE})
    site.configure(schedule="1d")
    return site


def run(site, end=None, **options):
    """A run without Prefect, which is quicker."""
    check = Check.of(site.config, end, scheduled=TODAY)
    return catch_up.run_with_missed(check, HOST, is_dated=bool(end), **options)


def decided(site):
    return [(TODAY - end).days for end in sorted(store.verdict_times(site.name, ago(999)))]


def failing(*ends, error=InputError):
    """The source fails for these windows. The mock notes every window that is read."""
    real = checking.pull

    def pull(monitor, bounds, **others):
        if bounds.current.end in ends:
            raise error("the source is down")
        return real(monitor, bounds, **others)

    return mock.patch.object(checking, "pull", side_effect=pull)


def days_read(pull):
    return [(TODAY - call.kwargs["bounds"].current.end).days for call in pull.call_args_list]


@pytest.mark.parametrize("schedule", ["0 0 * * *", pytest.param(None, marks=pytest.mark.slow)])
def test_an_incident_that_came_and_went_while_nothing_ran_is_told(live, trainer, capsys, schedule):
    live.configure(schedule=schedule, retrain={"deployment": trainer[0]})
    run(live, ago(4))
    assert command("run", live.config) == 0
    assert live.logged() == ["no_drift", "drift", "drift", "no_drift", "no_drift"]
    assert live.webhook.news == [("opened", "drift"), ("recovered", "no_drift")]
    assert f"Checked the missed window {ago(4):%Y-%m-%d}: major drift." in capsys.readouterr().out
    assert not catch_up.owes_checks(load_monitor(live.config))


@pytest.mark.slow
def test_a_window_that_is_named_is_checked_alone_and_hides_no_gap(live):
    run(live, ago(3))
    run(live, TODAY)
    assert decided(live) == [3, 0]
    assert catch_up.owes_checks(load_monitor(live.config))
    command("backfill", live.config, "--from", ago(2).date(), "--to", ago(2).date())
    assert list(run(live).made_up) == [f"{ago(2):%Y-%m-%d}"]


def test_a_first_schedule_owes_nothing_from_the_trials_before_it(live):
    run(live, ago(6))
    run(live, ago(4))
    list_scheduled(load_monitor(live.config), live.config)
    assert not catch_up.owes_checks(load_monitor(live.config))
    with store.editing_state(live.name) as state:
        state.scheduled_at -= 2 * DAY
    run(live)
    assert decided(live) == [6, 4, 1, 0]


def test_a_change_of_schedule_skips_no_window(live):
    list_scheduled(load_monitor(live.configure(schedule="0 18 * * *")), live.config)
    with store.editing_state(live.name) as state:
        state.scheduled_at -= 3 * DAY
    run(live, ago(1))
    list_scheduled(load_monitor(live.configure(schedule="0 6 * * *")), live.config)
    assert TODAY in find_missed(load_monitor(live.config), datetime.now(UTC)).pending


@pytest.mark.slow
def test_a_long_outage_of_the_source_loses_no_window(live):
    live.configure(schedule="1d", catch_up=1)
    for days in (3, 2, 1):
        with failing(ago(days), ago(days + 1), ago(days + 2)), pytest.raises(InputError):
            run(live, ago(days))
    assert [len(run(live).made_up) for _ in range(4)] == [1, 1, 1, 0]
    assert decided(live) == [3, 2, 1, 0]


def test_a_named_window_does_not_hide_that_too_many_were_missed(live):
    list_scheduled(load_monitor(live.configure(schedule="1d", catch_up=1)), live.config)
    with store.editing_state(live.name) as state:
        state.scheduled_at -= 4 * DAY
    run(live, TODAY)
    run(live)
    assert [each["title"] for each in live.webhook.received] == [
        f"{live.name}: windows were missed"
    ]


@pytest.mark.slow
def test_a_late_run_owes_the_alert_of_a_later_window(live, no_pauses):
    live.webhook.statuses = [500] * 99
    check = Check.of(live.config, None, scheduled=ago(4))
    run(live, ago(5))
    assert catch_up.run_with_missed(check, HOST, is_dated=False, scheduled=ago(4)).undelivered


def test_a_failed_window_is_checked_first_by_the_next_run(live):
    with failing(ago(1)), pytest.raises(InputError):
        run(live, ago(1))
    run(live)
    assert live.logged() == ["no_drift", "no_drift"]
    assert live.webhook.news == [("opened", "check_failed"), ("recovered", "no_drift")]


@pytest.mark.slow
def test_a_window_that_always_fails_holds_up_no_other_and_is_at_last_left(live):
    with failing(ago(1)) as pull:
        with pytest.raises(InputError):
            run(live, ago(1))
        receipts = [run(live) for _ in range(5)]
    assert days_read(pull) == [1, 1, 0, 0, 1, 0, 1, 0, 1, 0]
    assert "is still not checked: the source is down" in receipts[0].delays[0]
    assert live.webhook.news == [("opened", "check_failed"), ("recovered", "no_drift")]


def test_a_window_that_kills_its_process_twice_is_told_and_then_goes_last(live):
    with failing(ago(1), error=KeyboardInterrupt) as pull:
        for end in (ago(1), None, None):
            with pytest.raises(KeyboardInterrupt):
                run(live, end)
    assert (days_read(pull), decided(live)) == ([1, 1, 0, 1], [0])
    assert "stopped twice" in live.webhook.received[0]["text"]


@pytest.mark.slow
def test_a_check_that_was_killed_is_made_up_even_by_a_run_of_a_named_window(site):
    killed = dying.start_check(site.config, day(1), killed_after="tidegauge.reading.pull")
    assert dying.exit_codes(killed) == [-signal.SIGKILL]
    site.check(2)
    assert site.logged() == ["drift", "drift"]
    assert site.webhook.received[0]["window_end"] == "2025-04-02T00:00:00Z"


@pytest.mark.slow
def test_sigterm_is_told_at_once_and_made_up(live):
    (live.folder / "slow.py").write_text(
        "import pathlib, time\n"
        "def rows(start, end):\n"
        "    pathlib.Path(__file__).with_name('begun').touch()\n"
        "    time.sleep(600)\n"
    )
    live.configure(schedule="1d", source={"function": "slow:rows"})
    words = [sys.executable, "-m", "tidegauge", "run", live.config, "--as-of", f"{ago(1):%F}"]
    with subprocess.Popen(words) as process:
        while process.poll() is None and not (live.folder / "begun").exists():
            time.sleep(0.1)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert "stopped by SIGTERM" in live.webhook.received[0]["text"]
    live.configure(schedule="1d")
    run(live)
    assert live.logged() == ["no_drift", "no_drift"]


def test_a_late_run_checks_all_that_is_due_and_those_behind_it_repeat_nothing(live):
    run(live, ago(3))
    with failing() as pull:
        for days in (2, 1, 0):
            check = Check.of(live.config, None, scheduled=ago(days))
            receipt = catch_up.run_with_missed(check, HOST, is_dated=False, scheduled=ago(days))
            assert receipt.result.current.end == ago(days)
    assert days_read(pull) == [2, 1, 0]


def test_windows_past_the_limit_are_told_with_the_command_that_checks_them(live):
    live.configure(schedule="1d", catch_up=1)
    run(live, ago(4))
    sql(f"UPDATE tidegauge_checks SET checked_at = '{ago(4).astimezone(UTC):%F %T}'")
    run(live)
    [notice] = live.webhook.received
    assert (notice["title"], decided(live)) == (f"{live.name}: windows were missed", [4, 1, 0])
    words = shlex.split(notice["commands"]["To check them"])
    assert command(words[1], live.config, *words[3:]) == 0
    assert decided(live) == [4, 3, 2, 1, 0]


@pytest.mark.parametrize("most", [0, 1])
def test_a_trial_on_old_data_or_a_limit_of_nought_makes_nothing_up(live, most):
    live.configure(catch_up=most, schedule=None)
    run(live, ago(4))
    assert (run(live).made_up, live.webhook.received) == ({}, [])


def test_a_run_that_hangs_does_not_stop_the_next(live):
    live.configure(timeout="1s")
    with store.lock(f"run {live.name}"):
        assert run(live).result.status == "no_drift"


def test_the_dead_mans_switch_hears_only_of_checks_that_owe_nothing(live, no_pauses):
    live.configure(ping=f"{live.webhook.url}/{TOKEN}-switch")
    run(live, ago(4))
    assert live.webhook.fetched == [f"/{TOKEN}-switch"]
    with failing(ago(3)), pytest.raises(InputError):
        run(live, ago(3))
    live.webhook.statuses = [500] * 3
    assert run(live, ago(3)).undelivered
    command("backfill", live.config, "--from", ago(2).date(), "--to", ago(2).date())
    assert len(live.webhook.fetched) == 1
    live.configure(ping=f"http://127.0.0.1:{free_port()}/{TOKEN}")
    [delay] = run(live, ago(1)).delays
    assert "dead-man's switch was not reached" in delay
    assert TOKEN not in delay


def test_a_window_whose_report_met_a_full_disk_still_gets_its_mlflow_run(live):
    full = OSError(errno.ENOSPC, "No space left on device")
    with mock.patch("tidegauge.tracking.save", side_effect=full), suppress(TidegaugeError):
        run(live, ago(1))
    assert live.webhook.news == [("opened", "check_failed")]
    run(live)
    assert live.logged() == ["no_drift", "no_drift"]
