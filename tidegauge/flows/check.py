"""The flow: one window of one monitor, from its rows to its alert."""

import logging
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from prefect import flow, get_run_logger
from prefect.context import FlowRunContext
from prefect.runtime import flow_run

from tidegauge import api
from tidegauge.check_state import CheckState, Prepared
from tidegauge.config.check import Check
from tidegauge.config.process import spare_the_collector
from tidegauge.errors import TidegaugeError, UncheckableData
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
from tidegauge.monitor.acceptance import with_accepted_reference
from tidegauge.monitor.alerts.message import defuse
from tidegauge.tasks import detect
from tidegauge.validation import with_expected_columns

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
            check = replace(check, monitor=with_accepted_reference(check.monitor, check.as_of))
            receipt = publish_result(check, _examine(check), backfill=backfill)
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


def _examine(check: Check) -> CheckState:
    monitor, settings = check.monitor, check.monitor.settings
    bounds = monitor.bounds(check.as_of)
    seed = monitor.seed_for(bounds)

    announce("Reading the windows")
    reference, current = detect.pull(monitor, bounds, seed)
    wider = with_expected_columns(monitor)
    unignored = detect.pull(wider, bounds, seed)[1] if wider else current

    announce("Validating")
    validated = detect.validate(reference, current, monitor, unignored)
    announce("Encoding")
    prepared = validated.error or detect.encode(reference, current, settings, seed, bounds.periods)
    if isinstance(prepared, UncheckableData):
        state = CheckState(
            result=api.refuse(
                prepared, reference, current, settings, seed=seed, periods=bounds.periods
            )
        )
    else:
        state = _test(check, prepared)
    added = {"monitor": monitor.name, "validation": validated.expectations}
    return replace(state, result=state.result.model_copy(update=added))


def _test(check: Check, prepared: Prepared) -> CheckState:
    encoded = replace(prepared, raw=prepared.raw.clear())  # The raw rows need not travel.
    with placement(check.monitor) as start:
        announce("Pretraining the autoencoder")
        detectors = prepared.settings.detectors
        learners = {name: how for name in detectors.names if (how := detectors[name].pretraining)}
        fitted = {
            how: start(detect.pretrain, name=name, prepared=encoded)()
            for how, name in {how: name for name, how in learners.items()}.items()
        }
        own = {name: fitted[how] for name, how in learners.items()}
        started = {
            name: start(detect.detect, name=name, prepared=encoded, autoencoder=own.get(name))
            for name in detectors.names
        }
        evidence = {}
        for name, finish in started.items():
            announce(f"Testing with {name}")
            evidence[name] = finish()
    announce("Finding the causes")
    result = detect.decide(prepared, evidence)
    first = next(iter(fitted.values()), None)
    return CheckState(result=result, prepared=prepared, autoencoder=first, evidence=evidence)
