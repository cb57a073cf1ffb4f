"""What is done with a verdict: store it, alert, log and retrain. Each step may be repeated."""

from contextlib import AbstractContextManager
from functools import partial

from tidegauge import tracking
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import TransientError
from tidegauge.monitor import store, upload_queue
from tidegauge.monitor.alerts.delivery import Delivery, deliver
from tidegauge.monitor.failures import noting_errors
from tidegauge.monitor.host import Host
from tidegauge.monitor.receipt import Receipt
from tidegauge.monitor.recording import record_backfill, record_result
from tidegauge.performance.revisions import revised
from tidegauge.performance.scored import Scored
from tidegauge.results import Result
from tidegauge.tracking import RunLink


def publish_result(
    check: Check, state: CheckState, scored: Scored | None, host: Host, *, backfill: bool
) -> Receipt:
    """Store the result before sending alerts. After that, a failed step does not stop the rest."""
    monitor, result, receipt = check.monitor, state.result, Receipt(result=state.result)

    def step(name: str, unless: tuple[type[Exception], ...] = ()) -> AbstractContextManager[None]:
        host.progress(name)
        return noting_errors(monitor, receipt.failures, unless=unless)

    # These errors fail the check, so that it is run again and gets its report and MLflow run.
    with step("Writing the report", unless=(OSError, TransientError)):
        host.run(keep, check=check, state=state, tags=host.tags_for(check, backfill=backfill))
    host.progress("Reaching MLflow")
    receipt.link = host.run(open_run, check=check, result=result)
    if backfill:
        record_backfill(check, result)
    else:
        host.progress("Alerting")
        delivery = host.run(alert, check=check, result=result, link=receipt.link, host=host)
        receipt.alerts = delivery.sent if monitor.alerts else []
        receipt.undelivered = delivery.failures
    if scored:
        with step("Bringing earlier checks up to date"):
            host.run(revise, monitor=monitor, scored=scored)
    with step("Logging to MLflow"):
        receipt.delays = host.run(log, monitor=monitor)
    if monitor.retrain and not backfill:
        with step("Starting any retraining"):
            receipt.retraining = host.retrain(monitor)
    with step("Finishing"):
        host.summarise(check, receipt)
    return receipt


def keep(check: Check, state: CheckState, tags: dict[str, str]) -> None:
    """Write the result, report and models to the store's upload queue."""
    with check.monitor.secrets.hidden():
        upload_queue.enqueue(check, state, tags)


def open_run(check: Check, result: Result) -> RunLink | None:
    """The MLflow run that the alert will point to, if MLflow is up."""
    try:
        return tracking.open_run(result, check.monitor, check_id=check.id, lock=store.lock)
    except Exception:  # Nothing may stop the alert, and logging will report this.
        return None


def alert(check: Check, result: Result, link: RunLink | None, host: Host) -> Delivery:
    """Store the result with its alert, then send all alerts that are due, from any run."""
    record_result(check, result, link)
    return deliver(check.monitor, host.routes(check.monitor))


def revise(monitor: Monitor, scored: Scored) -> None:
    """Give earlier checks the labels that have arrived since. ``log`` passes them on to MLflow."""
    assert scored.timing.served
    store.revise_checks(monitor.name, scored.timing.served.start, partial(revised, scored=scored))


def log(monitor: Monitor) -> list[str]:
    """Move the upload queue into MLflow. Return the reason for any delay."""
    with monitor.secrets.hidden():
        return upload_queue.drain(monitor)
