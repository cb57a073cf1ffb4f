"""A monitor's past checks, the alerts that would have followed, and how to get fewer."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from tidegauge.backtest.cores import Map, in_processes, processes_for
from tidegauge.backtest.trials import Trial
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.monitor.incidents import Step, advance
from tidegauge.reading import History
from tidegauge.results import Backtest, Replayed, Result
from tidegauge.schema import Schema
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
    spread: Map | None = None,
    progress: Callable[[str], object] = lambda _: None,
) -> Backtest:
    """Check each window that ends from ``first`` to ``last``, reading the data once.

    Parameters
    ----------
    alerts_per_month
        The budget for which to suggest a ``min_effect``.
    trials
        How many times to deal the periods at random, to measure false alarms. With 0, neither
        those nor the smallest faults found are measured.
    spread
        Runs the checks, as the built-in ``map`` would. By default they share this machine's cores.
    """
    if alerts_per_month <= 0 or trials < 0:
        raise InputError("alerts_per_month must be above 0, and trials 0 or more")
    ends = list(islice(monitor.windows.ends(first, last), MOST_CHECKS + 1))
    if len(ends) > MOST_CHECKS:
        raise InputError(f"that is more than the limit of {MOST_CHECKS:,} checks; start later")
    schedule = [monitor.bounds(as_of) for as_of in ends]
    start, end = schedule[0].current.start, schedule[-1].current.end
    progress("Reading")
    shared = [b.reference for b in schedule if b.reference and monitor.reference is None]
    history = History(
        monitor, min([start, *(w.start for w in shared)]), max([end, *(w.end for w in shared)])
    )

    schemas: dict[Bounds, Schema | None] = {}

    def trial(bounds: Bounds) -> Trial:
        seed = monitor.seed_for(bounds)
        return Trial(history.pull(bounds, seed=seed, schema=schemas.get(bounds)))

    def in_order() -> Iterator[Trial]:
        """Each check starts from the schema that the last one would have stored."""
        schema = None
        for bounds in schedule:
            schemas[bounds] = schema
            yield (latest := trial(bounds))
            schema = latest.samples.schema if latest.samples.are_enough else schema

    workers = processes_for(len(schedule) + trials, trial(schedule[-1]).samples)
    mapped = spread or in_processes(workers)

    def run(
        label: str, work: Callable[[Trial], Any], jobs: Iterable[Trial], count: int
    ) -> list[Any]:
        outcomes = []
        for outcome in mapped(work, jobs):
            outcomes.append(outcome)
            progress(f"{label} {len(outcomes)} of {count}")
        return outcomes

    results: list[Result] = run("Check", Trial.run, in_order(), len(schedule))
    timed = [k for k, r in enumerate(results) if r.pvalue and r.time_column == monitor.time_column]
    rng = np.random.default_rng(monitor.seed_for(schedule[-1]))

    def dealt(count: int) -> Iterator[Trial]:
        return (trial(schedule[k]).dealt(rng) for k in rng.choice(timed, count if timed else 0))

    alarms = run("False-alarm trial", Trial.drifts, dealt(trials), trials)
    watched = sorted(set.intersection(*(set(results[k].columns) for k in timed))) if timed else []
    count = min(trials, _FAULT_TRIALS) if watched else 0
    faults = run(
        "Fault trial", partial(Trial.smallest_faults, columns=watched), dealt(count), count
    )
    steps = _follow(results, monitor, monitor.min_effect)
    checks = [_replayed(*each, monitor) for each in zip(schedule, results, steps, strict=True)]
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
        false_alarms=sum(alarms),
        trials=len(alarms),
        smallest_shift=_found_mostly([size for size, _ in faults]),
        smallest_null_rate=_found_mostly([rate for _, rate in faults]),
        alerts_per_month=alerts_per_month,
        min_effect=_least_effect(results, monitor, allowed),
    )


def _follow(results: Sequence[Result], monitor: Monitor, min_effect: float) -> list[Step]:
    steps = [Step(None)]
    for result in results:
        if result.status == "drift":
            result = result.model_copy(update={"alerting": (result.effect or 0) >= min_effect})
        steps.append(advance(steps[-1].incident, result, monitor))
    return steps[1:]


def _count_alerts(steps: Iterable[Step]) -> int:
    return sum(step.alert not in (None, "recovered") for step in steps)


def _least_effect(results: Sequence[Result], monitor: Monitor, allowed: float) -> float | None:
    """The lowest ``min_effect``, in hundredths, from which up drift alerts keep to a budget."""
    tested = [result for result in results if result.pvalue]
    least = None
    for hundredths in range(100, -1, -1):
        if _count_alerts(_follow(tested, monitor, hundredths / 100)) > allowed:
            break
        least = hundredths / 100
    return least if tested else None


def _found_mostly(sizes: list[float | None]) -> float | None:
    known = sorted(size for size in sizes if size is not None)
    size = known[math.ceil(0.8 * len(known)) - 1] if known else math.inf
    return size if math.isfinite(size) else None


def _replayed(bounds: Bounds, result: Result, step: Step, monitor: Monitor) -> Replayed:
    shared = {name: value for name, value in result if name in Replayed.model_fields}
    retrain = step.retrain and monitor.retrain is not None
    return Replayed(as_of=bounds.current.end, alert=step.alert, retrain=retrain, **shared)
