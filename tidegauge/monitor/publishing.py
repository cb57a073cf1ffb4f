"""What is done with a verdict: store it, alert, log and retrain. Each step may be repeated."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from tidegauge import tracking
from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import TransientError
from tidegauge.monitor import store, upload_queue
from tidegauge.monitor.alerts.delivery import Delivery, deliver
from tidegauge.monitor.failures import reason_of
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
    """The result is stored before anyone is told. Once it is, no failure stops the rest."""
    monitor, result, receipt = check.monitor, state.result, Receipt(result=state.result)

    @contextmanager
    def carrying_on(step: str, unless: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        host.progress(step)
        try:
            yield
        except unless:
            raise
        except Exception as error:
            receipt.failures.append(monitor.secrets.hide(reason_of(error)))

    # A window that has a verdict is not made up, so it would never get its report or MLflow run.
    with carrying_on("Writing the report", unless=(OSError, TransientError)):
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
        with carrying_on("Updating earlier checks"):
            host.run(revise, monitor=monitor, scored=scored)
    with carrying_on("Logging to MLflow"):
        receipt.delays = host.run(log, monitor=monitor)
    if monitor.retrain and not backfill:
        with carrying_on("Starting any retraining"):
            receipt.retraining = host.retrain(monitor)
    with carrying_on("Finishing"):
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
    """Record what the result calls for, then send whatever is due, from earlier runs too."""
    record_result(check, result, link)
    return deliver(check.monitor, host.routes(check.monitor))


def revise(monitor: Monitor, scored: Scored) -> None:
    """Give earlier checks the labels that have arrived since. ``log`` passes them on to MLflow."""
    assert scored.timing.served
    store.revise_checks(monitor.name, scored.timing.served.start, partial(revised, scored=scored))


def log(monitor: Monitor) -> list[str]:
    """Move the upload queue into MLflow. Gives the reason for any delay."""
    with monitor.secrets.hidden():
        return upload_queue.drain(monitor)
