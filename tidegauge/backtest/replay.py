"""A monitor's past checks, the alerts that would have followed, and how to get fewer."""

import math
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from tidegauge.backtest.checks import Replay
from tidegauge.backtest.cores import Map, in_processes, processes_for
from tidegauge.backtest.trials import Trial
from tidegauge.config.monitor import Monitor
from tidegauge.config.schedule import scheduled_ends
from tidegauge.errors import InputError
from tidegauge.history import Mark
from tidegauge.monitor.following import with_current_version
from tidegauge.monitor.incidents import Step, advance
from tidegauge.report import Details
from tidegauge.results import MAJOR_EFFECT, Backtest, PastCheck, Result
from tidegauge.windows import Bounds

MOST_CHECKS = 20_000
_MONTH = timedelta(days=30)
_FAULT_TRIALS = 10


def backtest(
    monitor: Monitor,
    first: datetime,
    last: datetime,
    *,
    alerts_per_month: float = 1,
    trials: int = 100,
    marks: Iterable[Mark] = (),
    details: Details | None = None,
    spread: Map | None = None,
    progress: Callable[[str], object] = lambda _: None,
) -> Backtest:
    """Check each scheduled window that ends from ``first`` to ``last``, reading the data once.

    Parameters
    ----------
    alerts_per_month
        The budget for which to suggest a ``min_effect``.
    trials
        In how many quiet windows, up to ten, to plant faults and see which are found.
    marks
        Stretches that are kept out of the history.
    details
        Filled with the pictures and expected ranges that the backtest's page shows.
    spread
        Runs the checks, as the built-in ``map`` would. By default they share this machine's cores.
    """
    if alerts_per_month <= 0 or trials < 0:
        raise InputError("alerts_per_month must be above 0, and trials 0 or more")
    ends = list(islice(scheduled_ends(monitor, first, last), MOST_CHECKS + 1))
    if len(ends) > MOST_CHECKS:
        raise InputError(f"that is more than the limit of {MOST_CHECKS:,} checks; start later")
    if not ends:
        raise InputError("the schedule checks no window between those times; widen them")
    schedule = [monitor.bounds(as_of) for as_of in ends]
    start, end = schedule[0].current.start, schedule[-1].current.end
    progress("Reading")
    monitor = with_current_version(monitor)
    past = Replay(monitor, ends, marks)
    last_samples = past.source.pull(schedule[-1], seed=0)
    workers = processes_for(len(schedule) + min(trials, _FAULT_TRIALS) * 6, last_samples)
    mapped = spread or in_processes(workers)

    def run(
        label: str, work: Callable[[Trial], Any], jobs: Iterable[Trial], count: int
    ) -> list[Any]:
        outcomes = []
        for outcome in mapped(work, jobs):
            outcomes.append(outcome)
            progress(f"{label} {len(outcomes)} of {count}")
        return outcomes

    def check(jobs: Iterable[Trial], count: int) -> list[Result]:
        if details is None:
            return run("Check", Trial.run, jobs, count)
        return [details.add(*each) for each in run("Check", Trial.illustrated, jobs, count)]

    results = past.results(check)
    quiet = [k for k, result in enumerate(results) if result.status == "no_drift"]
    rng = np.random.default_rng(monitor.seed_for(schedule[-1]))
    watched = sorted(set.intersection(*(set(results[k].columns) for k in quiet))) if quiet else []
    count = min(trials, _FAULT_TRIALS) if watched else 0
    jobs = (past.trial(ends[k]).reseeded(rng) for k in rng.choice(quiet, count))
    faults = run("Fault trial", partial(Trial.smallest_faults, columns=watched), jobs, count)
    steps = _follow(results, monitor, monitor.min_effect)
    tested = [step for step, result in zip(steps, results, strict=True) if result.pvalue]
    checks = [_past_check(*each, monitor) for each in zip(schedule, results, steps, strict=True)]
    allowed = max(alerts_per_month * ((end - start) / _MONTH), 1)  # One alert is no rate.
    return Backtest(
        monitor=monitor.name,
        start=start,
        end=end,
        timezone=monitor.windows.timezone,
        alpha=monitor.alpha,
        checks=checks,
        alerts=_count_alerts(steps),
        retrainings=sum(check.retrain for check in checks),
        false_alarms=sum(step.alert in ("opened", "changed") for step in tested),
        trials=len(tested) if trials else 0,
        smallest_shift=_found_mostly([size for size, _ in faults]),
        smallest_null_rate=_found_mostly([rate for _, rate in faults]),
        alerts_per_month=alerts_per_month,
        min_effect=_least_effect(results, monitor, allowed),
    )


def _follow(results: Sequence[Result], monitor: Monitor, min_effect: float) -> list[Step]:
    steps = [Step(None)]
    for result in results:
        is_worse = result.model and result.model.state == "worse"
        if result.status == "drift" and (result.effect or 0) < min_effect and not is_worse:
            result = result.model_copy(update={"alerting": False})
        steps.append(advance(steps[-1].incident, result, monitor))
    return steps[1:]


def _count_alerts(steps: Iterable[Step]) -> int:
    return sum(step.alert not in (None, "recovered") for step in steps)


def _least_effect(results: Sequence[Result], monitor: Monitor, allowed: float) -> float | None:
    """The lowest ``min_effect``, in hundredths, from which up drift alerts keep to a budget.

    It is never so high as to silence a broken pipeline, or drift that is major.
    """
    tested = [result for result in results if result.pvalue]
    faults = (f.effect for result in tested for f in result.findings if f.broken_pipeline)
    least = None
    for hundredths in range(int(100 * min(MAJOR_EFFECT, *faults, 1)), -1, -1):
        if _count_alerts(_follow(tested, monitor, hundredths / 100)) > allowed:
            break
        least = hundredths / 100
    return least if tested else None


def _found_mostly(sizes: list[float | None]) -> float | None:
    known = sorted(size for size in sizes if size is not None)
    size = known[math.ceil(0.8 * len(known)) - 1] if known else math.inf
    return size if math.isfinite(size) else None


def _past_check(bounds: Bounds, result: Result, step: Step, monitor: Monitor) -> PastCheck:
    return PastCheck.of(
        result,
        start=bounds.current.start,
        as_of=bounds.current.end,
        alert=step.alert,
        retrain=step.retrain and monitor.retrain is not None,
        incident_since=step.incident and step.incident.since,
    )
