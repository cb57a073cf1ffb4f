"""What the flow does with a verdict: store it, alert, log and retrain."""

from collections.abc import Iterator
from contextlib import contextmanager

from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.flows.failures import reason_of
from tidegauge.flows.progress import announce
from tidegauge.flows.receipt import Receipt
from tidegauge.monitor.recording import record_backfill
from tidegauge.performance.scored import Scored
from tidegauge.tasks import publish


def publish_result(
    check: Check, state: CheckState, scored: Scored | None, *, backfill: bool
) -> Receipt:
    """The result is stored before anyone is told, and nothing that fails here stops the rest."""
    receipt = Receipt(result=state.result)

    @contextmanager
    def carrying_on(step: str) -> Iterator[None]:
        announce(step)
        try:
            yield
        except Exception as error:
            receipt.failures.append(check.monitor.secrets.hide(reason_of(error)))

    with carrying_on("Writing the report"):
        publish.keep(check, state, backfill=backfill)
    announce("Reaching MLflow")
    receipt.link = publish.open_run(check, receipt.result)
    if backfill:
        record_backfill(check, state.result)
    else:
        announce("Alerting")
        delivery = publish.alert(check, receipt.result, receipt.link)
        receipt.alerts = delivery.sent if check.monitor.alerts else []
        receipt.undelivered = delivery.failures
    if scored:
        with carrying_on("Bringing earlier checks up to date"):
            publish.revise(check.monitor, scored)
    with carrying_on("Logging to MLflow"):
        receipt.delays = publish.log(check.monitor)
    if check.monitor.retrain and not backfill:
        with carrying_on("Starting any retraining"):
            receipt.retraining = publish.retrain(check.monitor)
    with carrying_on("Finishing"):
        publish.summarise(check, receipt.result, receipt.link)
    return receipt
