"""A monitor's past checks, each as it would have run after those before it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

from tidegauge.backtest.trials import Trial
from tidegauge.config.monitor import Monitor
from tidegauge.history import Mark
from tidegauge.monitor.baseline import with_held_reference
from tidegauge.performance.revisions import revised
from tidegauge.reading import HeldSource, Past
from tidegauge.reading.timelines import MOST_PERIODS
from tidegauge.results import Result
from tidegauge.schema import Schema
from tidegauge.validation import Suite, with_expected_columns


class Replay:
    """The checks of the windows that end at ``ends``, from one reading of the source."""

    def __init__(self, monitor: Monitor, ends: Sequence[datetime], marks: Iterable[Mark]) -> None:
        self._monitor, self._past = monitor, Past(marks=tuple(marks), first_checked=ends[0])
        self._bounds = {end: monitor.bounds(end) for end in ends}
        self._schemas: dict[datetime, Schema | None] = {}
        schedule, wider = list(self._bounds.values()), with_expected_columns(monitor)
        self.source = HeldSource(monitor, schedule)
        self._wider = wider and HeldSource(wider, schedule)

    def trial(self, end: datetime) -> Trial:
        monitor, bounds = self._monitor, self._bounds[end]
        seed, rules = monitor.seed_for(bounds), monitor.validation
        samples = self.source.pull(bounds, seed=seed, schema=self._schemas[end], past=self._past)
        if not (rules.suite or rules.expectations):
            return Trial(samples)
        ruled = self._wider.pull(bounds, seed=seed) if self._wider else samples
        return Trial(samples, Suite(monitor, ruled.current))

    def results(self, run: Callable[[Iterable[Trial], int], list[Result]]) -> list[Result]:
        """Run all checks, then repeat those whose reference is held by an earlier drift."""
        ends = list(self._bounds)
        results = dict(zip(ends, run(self.in_order(), len(ends)), strict=True))
        while again := self._hold_references(results):
            results |= zip(again, run(map(self.trial, again), len(again)), strict=True)
        return self._with_later_labels(list(results.values()))

    def _with_later_labels(self, results: list[Result]) -> list[Result]:
        """With the realized metrics that the last check would have left."""
        if not self._monitor.performance:
            return results
        end, bounds = next(reversed(self._bounds.items()))
        samples = self.source.pull(bounds, seed=0, schema=self._schemas[end])
        scored = self.source.scored(bounds, samples, self._past, whole=True)
        assert scored
        return [revised(result, scored) for result in results]

    def in_order(self) -> Iterator[Trial]:
        """Each check starts from the schema and profiles that the last one would have stored."""
        schema = None
        for end in self._bounds:
            self._schemas[end] = schema
            yield (trial := self.trial(end))
            if trial.samples.are_enough:
                schema = trial.samples.schema
                self._past.profiles.update(self._past.news_in(trial.samples.timeline))

    def _hold_references(self, results: dict[datetime, Result]) -> list[datetime]:
        """Update the reference of each check from these results, and list those that changed."""
        changed, outcomes = [], dict[datetime, list[str]]()
        for end, result in results.items():
            bounds = with_held_reference(self._monitor, end, outcomes).bounds(end)
            if bounds != self._bounds[end]:
                self._bounds[end] = bounds
                changed.append(end)
            outcomes = dict(list(outcomes.items())[-2 * MOST_PERIODS :]) | {end: [result.status]}
        return changed
