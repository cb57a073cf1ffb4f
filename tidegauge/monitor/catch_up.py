"""A run checks its own window, and any that earlier runs missed or did not finish.

They are checked oldest first, so that incidents open and end as if nothing had been missed. Each
attempt is stored before it begins. After two failed attempts a window is checked after the run's
own, so that it cannot block it. After five it is no longer tried.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.monitor import store
from tidegauge.monitor.checking import check_and_publish
from tidegauge.monitor.failures import reason_of, report_failure, reporting
from tidegauge.monitor.host import Host
from tidegauge.monitor.missed import abandoned_alert, find_missed
from tidegauge.monitor.receipt import Receipt
from tidegauge.monitor.renaming import follow_rename
from tidegauge.monitor.store import Attempts

_ATTEMPTS_IN_ORDER, _MOST_ATTEMPTS = 2, 5
_LONGEST_WAIT = timedelta(minutes=15)
_KILLED = "The check was stopped twice before it ended, perhaps for lack of memory or time."


def owes_checks(monitor: Monitor) -> bool:
    """True if earlier runs left a window, an alert, a retraining or an upload to be done."""
    pending = find_missed(monitor, datetime.now(UTC)).pending
    if any(attempts.begun < _MOST_ATTEMPTS for attempts in pending.values()):
        return True
    state = store.read_state(monitor.name)
    retraining = monitor.retrain and state.retraining
    return bool(state.outbox or retraining or store.pending_uploads(monitor.name))


def run_with_missed(
    check: Check, host: Host, *, is_dated: bool, scheduled: datetime | None = None
) -> Receipt:
    """Check a window and any missed ones. The receipt and any error are those of this window.

    Parameters
    ----------
    is_dated
        True if the caller chose the window. Of the other windows, only those whose check was
        interrupted are then checked.
    scheduled
        The run's scheduled time. A window that has been checked since then is not checked again.
    """
    with _turn(check.monitor):
        with reporting(check, host):
            follow_rename(check.monitor, check.config)
            run = _Run(check, host, _note_missed(check, scheduled, is_dated=is_dated))
            is_done = scheduled and _is_checked_since(check, scheduled)
        due = [
            end
            for end, (begun, running) in sorted(run.pending.items())
            if end != check.as_of and begun < _MOST_ATTEMPTS and (running or not is_dated)
        ][-check.monitor.catch_up :]
        in_order = [end for end in due if run.pending[end].begun < _ATTEMPTS_IN_ORDER]
        troubled = [end for end in due if end not in in_order]
        run.report_killed()
        run.make_up([end for end in in_order if end < check.as_of])
        receipt = _stored_receipt(check) if is_done else run.attempt(check)
        later = run.make_up([end for end in in_order if end > check.as_of] + troubled)
    if later:  # Each check sends all that is due, so the last one knows what is still unsent.
        receipt.undelivered = list(dict.fromkeys(receipt.undelivered + later[-1].undelivered))
    return run.added_to(receipt)


@dataclass
class _Run:
    """One run's attempts, each stored as it begins and ends."""

    check: Check
    host: Host
    pending: dict[datetime, Attempts]
    receipts: dict[str, Receipt] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    def attempt(self, check: Check) -> Receipt:
        begun = self.pending.get(check.as_of, Attempts()).begun + 1
        with reporting(check, self.host):
            self._save(check.as_of, Attempts(begun, running=True))
        try:
            receipt = check_and_publish(check, self.host, backfill=False)
        except Exception:
            with suppress(Exception):  # The check's own error matters more.
                self._save(check.as_of, Attempts(begun))
            raise
        del self.pending[check.as_of]  # The stored row goes with the next that is saved.
        return receipt

    def make_up(self, ends: list[datetime]) -> list[Receipt]:
        """Check these windows, and return the receipts of those that got a verdict."""
        before = len(self.receipts)
        for end in ends:
            check = replace(self.check, as_of=end)
            try:
                self.receipts[check.label] = self.attempt(check)
            except Exception as error:
                reason = check.monitor.secrets.hide(reason_of(error))
                self.errors.append(f"{check.label} is still not checked: {reason}")
        return list(self.receipts.values())[before:]

    def report_killed(self) -> None:
        """Alert on checks that were killed twice. Once may be an ordinary restart."""
        for end, attempts in self.pending.items():
            if end != self.check.as_of and attempts == Attempts(_ATTEMPTS_IN_ORDER, running=True):
                report_failure(replace(self.check, as_of=end), _KILLED, self.host)

    def added_to(self, receipt: Receipt) -> Receipt:
        receipt.delays += self.errors
        for label, other in self.receipts.items():
            receipt.made_up[label] = other.result
            receipt.alerts += other.alerts
            receipt.retraining = receipt.retraining or other.retraining
        receipt.alerts.sort(key=lambda alert: alert.window_end or self.check.as_of)
        return receipt

    def _save(self, end: datetime, attempts: Attempts) -> None:
        self.pending[end] = attempts
        store.save_pending(self.check.monitor.name, self.pending)


@contextmanager
def _turn(monitor: Monitor) -> Iterator[None]:
    """Wait for the monitor's other runs to end, but not for long, since one may hang."""
    with ExitStack() as stack:
        with suppress(Exception):  # If the store is at fault, the next step reports it.
            wait = min(_LONGEST_WAIT, monitor.timeout / 2)
            stack.enter_context(store.lock(f"run {monitor.name}", wait=wait))
        yield


def _note_missed(
    check: Check, scheduled: datetime | None, *, is_dated: bool
) -> dict[datetime, Attempts]:
    """Store the missed windows, since a later verdict would otherwise hide them."""
    monitor, now = check.monitor, datetime.now(UTC)
    now = max(now, scheduled or now)  # A worker may start a run a moment early.
    moment = min(monitor.windows.arrival(check.as_of), now) if is_dated else now
    missed = find_missed(monitor, moment)
    if missed.abandoned and (monitor.schedule or not is_dated):
        with store.editing_state(monitor.name) as state:
            state.tell(abandoned_alert(check, *missed.abandoned))
    store.save_pending(monitor.name, missed.pending)
    return missed.pending


def _is_checked_since(check: Check, moment: datetime) -> bool:
    checked_at = store.verdict_times(check.monitor.name, check.as_of).get(check.as_of)
    return bool(checked_at and checked_at >= moment)


def _stored_receipt(check: Check) -> Receipt:
    records = store.read_checks(check.monitor.name, first=check.as_of, last=check.as_of)
    return Receipt(result=[each.result for each in records if each.result][-1])
