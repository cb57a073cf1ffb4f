"""The flow: one window of one monitor, from its rows to its alert."""

import logging
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from prefect import flow, get_run_logger
from prefect.context import FlowRunContext
from prefect.runtime import flow_run

from tidegauge import pipeline
from tidegauge.config.check import Check
from tidegauge.config.process import spare_the_collector
from tidegauge.errors import TidegaugeError
from tidegauge.flows.failures import (
    mark_reported,
    on_crashed,
    reason_of,
    report_failure,
    without_traceback,
)
from tidegauge.flows.placement import placement
from tidegauge.flows.progress import announce
from tidegauge.flows.publishing import publish_result
from tidegauge.flows.receipt import Receipt, Unfinished
from tidegauge.monitor import store
from tidegauge.monitor.alerts.text import defuse
from tidegauge.monitor.following import with_version_noted
from tidegauge.monitor.memory import Memory, recall, remember
from tidegauge.tasks.detect import as_task, pull
from tidegauge.validation import Suite, with_expected_columns

for _name in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(without_traceback)


def _run_name() -> str:
    config, as_of = flow_run.parameters["config"], flow_run.parameters.get("as_of")
    try:
        check = Check.of(config, as_of, scheduled=flow_run.scheduled_start_time)
    except TidegaugeError:  # The flow itself will say why.
        return Path(config).stem
    return f"{check.monitor.name} {check.label}"


@flow(name="tidegauge", flow_run_name=_run_name, on_crashed=[on_crashed], persist_result=False)
def check_window(config: str, as_of: datetime | None = None, backfill: bool = False) -> Receipt:
    """Check one window of a monitor for drift.

    Args:
        config: The monitor's YAML file, as the worker sees it.
        as_of: When the window ends. By default it follows from the scheduled time.
        backfill: Log the result, but tell nobody and retrain nothing.
    """
    check = Check.of(config, as_of, scheduled=flow_run.scheduled_start_time)
    this_run = getattr(FlowRunContext.get(), "flow_run", None)
    if this_run and this_run.deployment_id:
        spare_the_collector()
    try:
        with check.monitor.secrets.hidden():
            memory = recall(check.monitor, check.as_of, backfill=backfill)
            check = replace(check, monitor=memory.monitor)
            receipt = _detect(check, memory, backfill=backfill)
    except Exception as error:
        report_failure(check, reason_of(error), backfill=backfill)
        mark_reported(this_run)
        raise
    get_run_logger().info(" ".join([defuse(receipt.result.summary), *receipt.done]))
    for delay in receipt.delays:
        get_run_logger().warning(delay)
    if receipt.failures and not backfill:
        report_failure(check, "; ".join(receipt.failures))
    if receipt.owed:
        mark_reported(this_run)
        unfinished = Unfinished("\n".join(receipt.owed))
        unfinished.receipt = receipt
        raise unfinished
    return receipt


def _detect(check: Check, memory: Memory, *, backfill: bool) -> Receipt:
    monitor, schema, past, following = memory
    bounds = monitor.bounds(check.as_of)
    announce("Reading the windows")
    samples = pull(monitor, bounds, schema, past)
    wider = with_expected_columns(monitor)
    suite = Suite(monitor, (pull(wider, bounds, None, None) if wider else samples).current)
    runner = pipeline.Runner(
        run=lambda step, **arguments: as_task(step)(**arguments),
        workers=lambda: placement(monitor),
        progress=announce,
    )
    state = pipeline.check(samples, runner, suite)
    result = state.result.model_copy(update={"monitor": monitor.name})
    result = with_version_noted(result, past.serving)
    state = replace(state, result=result)
    receipt = publish_result(check, state, samples.scored, backfill=backfill)
    if following.news:
        store.save_promotion(monitor.name, following.news)
    if following.warning:
        receipt.delays.append(following.warning)
    remember(monitor, samples, past, backfill=backfill)
    return receipt
