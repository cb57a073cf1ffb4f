"""The order of a check's steps. The API, the flow and the backtest say how to run them."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tidegauge import detection, harm, preparation, validation, verdict
from tidegauge.check_state import CheckState, Prepared, Samples
from tidegauge.errors import InsufficientData, UncheckableData
from tidegauge.history import Assessment, assess
from tidegauge.validation import Suite
from tidegauge.windows import smallest_pvalue

Start = Callable[..., Callable[[], Any]]
"""``start(step, **arguments)`` starts a step, and gives a function that waits for its result."""


@contextmanager
def in_threads() -> Iterator[Start]:
    """Training keeps one core busy, so another detector runs beside it."""
    with ThreadPoolExecutor(2) as pool:
        yield lambda step, **arguments: pool.submit(step, **arguments).result


@dataclass(frozen=True, kw_only=True)
class Runner:
    """How steps are run. By default they are plain calls in this process.

    Attributes
    ----------
    run
        ``run(step, **arguments)`` gives the result of a step that needs the raw rows.
    workers
        Opens the place where pretraining and the detectors run.
    progress
        Called with the name of each stage as it starts.
    """

    run: Callable[..., Any] = lambda step, **arguments: step(**arguments)
    workers: Callable[[], AbstractContextManager[Start]] = in_threads
    progress: Callable[[str], object] = lambda _: None


def check(samples: Samples, runner: Runner | None = None, suite: Suite | None = None) -> CheckState:
    """Judge the history, validate the windows, test the columns that are valid, and conclude.

    Last, any watched model is judged, and the findings are weighed by what they do to it.
    """
    runner = runner or Runner()
    if late := samples.late_targets:
        samples = samples.without_columns(late)
    preparation.limit_segments(samples)
    samples, assessment = _judge_history(samples, runner)
    runner.progress("Validating")
    validated = runner.run(validation.validate, samples=samples, suite=suite)
    error, state = validated.error, None
    assessment = assessment and assessment.without(validated.broken)
    if samples.awaits_history:
        error = error or InsufficientData()
    elif validated.testable and not samples.profiles_only:
        runner.progress("Encoding")
        prepared = runner.run(encode, samples=samples, broken=validated.broken)
        if isinstance(prepared, UncheckableData):
            error = error or prepared
        else:
            state = _test(prepared, assessment, runner)
    tested = state.result if state else None
    result = verdict.complete(samples, validated.expectations, error, tested, assessment)
    skipped = result.skipped | dict.fromkeys(late, "a target whose labels have not all arrived")
    result = result.model_copy(update={"skipped": skipped, "notices": validated.notices})
    state = replace(state or CheckState(result=result), result=result, assessment=assessment)
    if not samples.scored:
        return state
    runner.progress("Judging the model")
    result = runner.run(harm.weigh, samples=samples, state=state)
    if result.awaits_history:  # A new monitor cannot judge its model yet, which needs no alert.
        result = result.model_copy(update={"notices": validated.notices})
    return replace(state, result=result)


def _judge_history(samples: Samples, runner: Runner) -> tuple[Samples, Assessment | None]:
    """The history's verdict, if it is to decide, and the windows without its unusable periods."""
    if not (samples.timeline and samples.has_history):
        return samples, None
    runner.progress("Judging the history")
    timeline, alpha = samples.timeline, samples.settings.alpha
    assessment = runner.run(assess, timeline=timeline, schema=samples.schema, alpha=alpha)
    exact = smallest_pvalue(len(timeline.past), timeline.current_periods) <= alpha
    if exact and timeline.is_sample and assessment.is_independent and not assessment.departures:
        return samples, None  # One comparison of independent rows is best served by the exact test.
    samples = samples.without_periods(unusable := assessment.faulty | timeline.excluded)
    if samples.share_of_reference(unusable) > 1 / 3:  # The detectors would find good data odd.
        assessment = replace(assessment, inflation=math.inf)
    return samples, assessment


def encode(samples: Samples, broken: frozenset[str]) -> Prepared | UncheckableData:
    """Data that cannot be tested is an outcome of this step, not a failure."""
    try:
        return preparation.prepare(samples, broken)
    except UncheckableData as error:
        return error


def _test(prepared: Prepared, assessment: Assessment | None, runner: Runner) -> CheckState:
    detectors = prepared.settings.detectors
    learners = {name: how for name in detectors.names if (how := detectors[name].pretraining)}
    encoded = replace(prepared, raw=prepared.raw.clear())  # The raw rows need not travel.
    with runner.workers() as start:
        fitting = {
            how: start(detection.pretrain, name=name, prepared=encoded)
            for how, name in {how: name for name, how in learners.items()}.items()
        }
        # The learners take longest, so only one other detector is put in the queue before them.
        others = [name for name in detectors.names if name not in learners]
        detect = partial(start, detection.detect, prepared=encoded)
        running = {name: detect(name=name, autoencoder=None) for name in others[:1]}
        runner.progress("Pretraining the autoencoder")
        fitted = {how: wait() for how, wait in fitting.items()}
        running |= {n: detect(name=n, autoencoder=fitted[how]) for n, how in learners.items()}
        running |= {name: detect(name=name, autoencoder=None) for name in others[1:]}
        evidence = {}
        for name in detectors.names:
            runner.progress(f"Testing with {name}")
            evidence[name] = running[name]()
    runner.progress("Finding the causes")
    return CheckState(
        result=runner.run(
            verdict.decide, prepared=prepared, evidence=evidence, assessment=assessment
        ),
        prepared=prepared,
        autoencoder=next(iter(fitted.values()), None),
        evidence=evidence,
    )
