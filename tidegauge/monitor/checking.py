"""One window of one monitor, from its rows to its alert. The flow and ``check`` both run this."""

from collections.abc import Callable
from dataclasses import replace

from tidegauge import pipeline, reading
from tidegauge.check_state import Samples
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.monitor import store
from tidegauge.monitor.dead_man import ping
from tidegauge.monitor.failures import reporting, tell_failure
from tidegauge.monitor.following import with_version_noted
from tidegauge.monitor.host import Host
from tidegauge.monitor.memory import Memory, recall, remember
from tidegauge.monitor.publishing import publish_result
from tidegauge.monitor.receipt import Receipt
from tidegauge.monitor.renaming import follow_rename
from tidegauge.monitor.retention import apply_retention
from tidegauge.monitor.waiting import with_wait_noted
from tidegauge.reading import Batch, Past
from tidegauge.schema import Schema
from tidegauge.validation import Suite, with_expected_columns
from tidegauge.windows import Bounds


def run_check(check: Check, host: Host, *, backfill: bool, batch: Batch | None = None) -> Receipt:
    """Run a single check, on ``batch`` if there is one. An error is reported, then raised."""
    with reporting(check, host, backfill=backfill):
        follow_rename(check.monitor, check.config)
    return check_and_publish(check, host, backfill=backfill, batch=batch)


def check_and_publish(
    check: Check, host: Host, *, backfill: bool, batch: Batch | None = None
) -> Receipt:
    """Do as ``run_check``, for a caller that has already followed any rename of the monitor."""
    with reporting(check, host, backfill=backfill):
        memory = recall(check.monitor, check.as_of, backfill=backfill)
        check = replace(check, monitor=memory.monitor)
        receipt = _detect(check, memory, host, batch, backfill=backfill)
    if receipt.failures and not backfill:
        tell_failure(check, "; ".join(receipt.failures), host)
    if receipt.owed:
        host.on_reported()
    elif not backfill:
        receipt.delays += ping(check.monitor)
    if not backfill:
        receipt.delays += apply_retention(check.monitor, host.prune_runs)
    return receipt


def pull(
    monitor: Monitor, bounds: Bounds, schema: Schema | None, past: Past | None, batch: Batch | None
) -> Samples:
    """Read the reference, the current window, and the periods that the history lacks."""
    read: Callable[..., Samples] = batch.pull if batch else reading.pull
    with monitor.secrets.hidden():
        return read(monitor, bounds, seed=monitor.seed_for(bounds), schema=schema, past=past)


def _detect(
    check: Check, memory: Memory, host: Host, batch: Batch | None, *, backfill: bool
) -> Receipt:
    monitor, schema, past, following = memory
    given = {"bounds": monitor.bounds(check.as_of), "batch": batch}
    host.progress("Reading the windows")
    samples = host.run(pull, monitor=monitor, schema=schema, past=past, **given)
    wider = with_expected_columns(monitor)
    ruled = host.run(pull, monitor=wider, schema=None, past=None, **given) if wider else samples
    state = pipeline.check(samples, host, Suite(monitor, ruled.current))
    result = state.result.model_copy(update={"monitor": monitor.name})
    state = replace(state, result=with_wait_noted(with_version_noted(result, past.serving), check))
    receipt = publish_result(check, state, samples.scored, host, backfill=backfill)
    if following.news:
        store.save_promotion(monitor.name, following.news)
    if following.warning:
        receipt.delays.append(following.warning)
    remember(monitor, samples, past, backfill=backfill)
    return receipt
