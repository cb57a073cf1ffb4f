"""Deciding whether the model is worse than its baseline by more than normal variation."""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from tidegauge.performance.estimation import Estimate
from tidegauge.performance.metrics import Metrics
from tidegauge.performance.standards import Standard
from tidegauge.results import ModelState

# In standard deviations: the limits for one window, two in a row and the median of five.
_ONE, _TWO, _FIVE, _NOTICEABLE = 3.0, 2.5, 1.8, 1.0
_PAST_THE_WORST, _WIDEST = 1.25, 8.0


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """The verdict on one metric.

    Attributes
    ----------
    value, age
        The value that decided the verdict, and the age of its labelled window. The age is None if
        the value is an estimate.
    score
        The drop divided by its limit. A worse model has a score of at least 1.
    explained
        The share of the drop that the change in the features accounts for.
    run
        The ages of the latest labelled windows in a row that show a loss.
    shown
        The ages of the windows that count towards a lasting loss, the current one's included.
    """

    standard: Standard
    state: ModelState
    value: float
    age: int | None
    score: float
    explained: float
    run: list[int]
    shown: list[int]

    @property
    def loss(self) -> float:
        return self.standard.loss(self.value)


@dataclass(frozen=True)
class Judge:
    """Compares one metric with its baseline, the ``standard``.

    ``strictness`` widens every limit.
    """

    standard: Standard
    tolerance: float
    strictness: float

    def __call__(
        self, windows: dict[int, Metrics], estimate: Estimate | None, unshifted: Metrics
    ) -> Judgement | None:
        """Judge by the labelled ``windows``, latest first, and by the estimate.

        ``unshifted`` is what the estimate would be, had the features stayed as in the standard.
        """
        standard, metric = self.standard, self.standard.metric
        labelled = {age: each[metric] for age, each in windows.items() if metric in each}
        age, latest = next(iter(labelled.items()), (None, standard.usual))
        guess = estimate.metrics.get(metric) if estimate else None
        if guess is None and age is None:
            return None
        shifted = standard.drop(guess or 0) - standard.drop(unshifted.get(metric, guess or 0))
        run = list(takewhile(lambda k: self._is_loss(labelled[k], _NOTICEABLE), labelled))
        # A poor window just before a far greater loss is not its start.
        run = list(
            takewhile(lambda k: standard.drop(labelled[k]) >= standard.drop(latest) / 3, run)
        )
        state: ModelState = "healthy"
        value, score, shown = latest, self._score_labels(list(labelled.values())), list[int]()
        if run and score >= 1 and not self._has_ended(run[0], latest, estimate):
            state, shown = (
                "worse",
                [run[0], *takewhile(lambda k: self._is_loss(labelled[k], _TWO), run[1:])],
            )
        if estimate and guess is not None and age != 0:
            if state == "healthy" or standard.drop(guess) > standard.drop(latest):
                value, age = guess, None
            is_predicted = self._score_one(guess) >= 1 and shifted > standard.drop(guess) / 2
            if is_predicted and self._is_loss(guess, _NOTICEABLE):
                score = max(score, self._score_one(guess))
                if min(map(standard.drop, estimate.intervals[metric])) > 0:
                    state, shown = "worse", [0, *shown]
                elif state == "healthy":
                    state = "unknown"
            elif state == "healthy" and self._is_too_uncertain(estimate):
                state = "unknown"
        return Judgement(
            standard=standard,
            state=state,
            value=value,
            age=age,
            score=score,
            explained=float(np.clip(shifted / max(standard.drop(value), 1e-300), 0, 1)),
            run=run if state == "worse" else [],
            shown=shown,
        )

    def passes(self, metrics: Metrics) -> bool:
        """Whether those metrics show a loss below the tolerance."""
        value = metrics.get(self.standard.metric)
        return value is None or self.standard.loss(value) < self.tolerance

    def _is_loss(self, value: float, spreads: float) -> bool:
        return (
            self.standard.loss(value) >= self.tolerance
            and self.standard.spreads(value) >= spreads * self.strictness
        )

    def _score_one(self, value: float) -> float:
        """Score a single window.

        Its limit also exceeds the reference's bad windows, as tails are heavy.
        """
        worst = _PAST_THE_WORST * self.standard.worst / self.standard.spread
        return self.standard.spreads(value) / np.clip(worst, _ONE, _WIDEST) / self.strictness

    def _score_labels(self, values: list[float]) -> float:
        """The score of the latest window, or of the latest two or five if that is higher."""
        spreads = np.array([self.standard.spreads(value) for value in values]) / self.strictness
        return float(
            max(
                self._score_one(values[0]) if values else 0,
                spreads[:2].min() / _TWO if len(values) >= 2 else 0,
                np.median(spreads[:5]) / _FIVE if len(values) >= 5 else 0,
            )
        )

    def _is_too_uncertain(self, estimate: Estimate) -> bool:
        """Whether so many rows are unlike labelled ones that a large loss cannot be ruled out."""
        worst = max(estimate.intervals[self.standard.metric], key=self.standard.drop)
        is_wide = self._score_one(worst) >= 2 and self.standard.loss(worst) >= 3 * self.tolerance
        return is_wide and estimate.uncovered > 0.1

    def _has_ended(self, age: int, value: float, estimate: Estimate | None) -> bool:
        """Whether late labels show a loss that was estimated then, and is not estimated now."""
        standard, metric = self.standard, self.standard.metric
        if not (age and estimate and metric in estimate.metrics):
            return False
        predicted = estimate.past.get(age, {}).get(metric, standard.usual)
        was_predicted = standard.drop(predicted) > standard.drop(value) / 2
        return was_predicted and not self._is_loss(estimate.metrics[metric], _NOTICEABLE)
