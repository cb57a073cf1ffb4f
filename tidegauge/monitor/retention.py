"""Deleting what a monitor has logged and no longer needs. Nothing is deleted unless asked."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from tidegauge import tracking
from tidegauge.config.monitor import Monitor
from tidegauge.monitor import store
from tidegauge.monitor.failures import noting_errors
from tidegauge.monitor.host import PruneRuns
from tidegauge.monitor.memory import LAGS_REMEMBERED
from tidegauge.monitor.store.pruning import prune_checks, prune_history, remove_links
from tidegauge.reading.timelines import horizon

_MOST_AFTER_A_CHECK = 25


@dataclass(kw_only=True)
class Pruned:
    """How much was deleted, or would be, of the windows that ended ``before`` a time.

    Attributes
    ----------
    held_by
        What still needs the later windows, if any of those were old enough to be deleted.
    failures
        Why a part could not be deleted. A later attempt tries it again.
    """

    before: datetime
    held_by: str | None
    windows: int = 0
    profiles: int = 0
    mlflow_runs: list[str] = field(default_factory=list)
    flow_runs: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def apply_retention(monitor: Monitor, flow_runs: PruneRuns) -> list[str]:
    """Prune a few windows, if the config asks for it. Return the reason for any delay."""
    if not monitor.retention:
        return []
    failures: list[str] = []
    with noting_errors(monitor, failures):  # The check itself is done.
        failures += prune(monitor, monitor.retention, flow_runs, most=_MOST_AFTER_A_CHECK).failures
    return [f"retention: {failure}; a later check tries again" for failure in failures]


def prune(
    monitor: Monitor,
    age: timedelta,
    flow_runs: PruneRuns,
    *,
    most: int | None = None,
    dry_run: bool = False,
) -> Pruned:
    """Prune the windows that both ended and were last checked more than ``age`` ago."""
    name, now = monitor.name, datetime.now(UTC)
    checked = now - min(age, now - datetime.fromtimestamp(0, UTC))
    needs = ((time, why) for time, why in _needs(monitor) if time and time < checked)
    ended, held_by = min(needs, default=(checked, None))
    done = Pruned(before=ended, held_by=held_by)

    old = {"ended": ended, "checked": checked}
    with noting_errors(monitor, done.failures):
        done.mlflow_runs = tracking.prune(
            monitor, **old, most=most, dry_run=dry_run, lock=store.lock
        )
    with noting_errors(monitor, done.failures):
        done.flow_runs = flow_runs(name, ended, most, dry_run)
    if not dry_run and (gone := done.mlflow_runs + done.flow_runs):
        remove_links(name, gone)
    done.windows = prune_checks(name, **old, most=most, dry_run=dry_run)
    # Periods follow the clock, so a span of them may be longer than their number says.
    reach = (len(horizon(monitor, monitor.bounds(now))) + 2) * monitor.windows.period
    done.profiles = prune_history(name, **old, reach=reach, dry_run=dry_run)
    return done


def _needs(monitor: Monitor) -> Iterator[tuple[datetime | None, str]]:
    """Pairs of a time and a reason: the monitor still needs its windows from that time on."""
    name = monitor.name
    state, status = store.read_state(name), store.read_status(name)
    if status and status.window_end:
        yield from ((end, "the status") for end in (status.window_end, status.cause_window_end))
        if monitor.performance:
            lag = _label_lag(monitor, status.window_end)
            yield status.window_end - lag - LAGS_REMEMBERED * monitor.windows.current, "late labels"
    if incident := state.incident:
        if incident.is_open:
            yield incident.since or incident.last_alert_at, "the open incident"
        if incident.loss.is_open:
            yield incident.loss.since, "the open incident"
    if due := state.retraining:
        yield due.drift_start or due.current_end, "a retraining that is due"
    yield from ((each.alert.window_end, "an unsent alert") for each in state.outbox)
    unlogged = [each.window_end for each in store.pending_uploads(name)]
    revised = [each.current.end for each in store.revised_checks(name).values()]
    yield from ((end, "a check that waits for MLflow") for end in [*unlogged, *revised])


def _label_lag(monitor: Monitor, end: datetime) -> timedelta:
    assert monitor.performance
    lags = store.read_label_lags(monitor.name, first=end, last=end)
    return monitor.performance.label_delay or max(lags, default=timedelta(0))
