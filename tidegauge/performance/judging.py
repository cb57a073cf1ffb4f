"""Whether the model is worse than on its standard, by more than ordinary windows are."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

import numpy as np

from tidegauge.performance.estimation import Estimate
from tidegauge.performance.metrics import Metrics, realized
from tidegauge.performance.outcomes import Outcomes

State = Literal["healthy", "unknown", "worse"]

ERRORS = ("mae", "rmse")
_SPREADS, _LASTING_SHARE = 3.0, 0.6
_LASTING_WINDOWS, _FEWEST_WINDOWS = 5, 5
_DRAWS, _MOST_DRAWN = 40, 1000


@dataclass(frozen=True)
class Standard:
    """One metric's usual value in a window, and how much it varies between ordinary ones."""

    metric: str
    usual: float
    spread: float
    chance: float

    def drop(self, value: float) -> float:
        """How much worse than usual a value is."""
        return value - self.usual if self.metric in ERRORS else self.usual - value

    def loss(self, value: float) -> float:
        """The share of the way down to chance, or half the share of the error that is new."""
        skill = 2 * value if self.metric in ERRORS else max(self.usual - self.chance, 0.1)
        return float(np.clip(self.drop(value) / max(skill, 1e-300), 0, 1))

    def score(self, value: float) -> float:
        """The drop over the most that ordinary windows show."""
        return self.drop(value) / max(_SPREADS * self.spread, 1e-12 * abs(self.usual), 1e-300)


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """The verdict on one metric.

    Attributes
    ----------
    value, age
        The figure that decided, and the age of the labelled window that it is of. An estimate has
        no age.
    score
        Its drop over the limit, which the model passes if it is worse.
    explained
        The share of the loss that the change in the features accounts for.
    run
        The ages of the latest labelled windows in a row that show the loss.
    """

    standard: Standard
    state: State
    value: float
    age: int | None
    score: float
    explained: float
    run: list[int]

    @property
    def loss(self) -> float:
        return self.standard.loss(self.value)


def standards(
    reference: Outcomes, usual: list[Metrics], recent: list[Metrics], rows: int, seed: int
) -> dict[str, Standard]:
    """From the standard's rows and windows, or else the steps between ``recent`` windows.

    The median window is the usual one. A pooled metric would take in past losses, and may flatter
    single windows, as ROC AUC does where the base rate varies.
    """
    rng, size = np.random.default_rng(seed), min(max(rows, 1), _MOST_DRAWN)
    draws = [realized(reference[rng.integers(len(reference), size=size)]) for _ in range(_DRAWS)]
    found = {}
    for metric, level in realized(reference).items():
        drawn, own, others = (_series(each, metric) for each in (draws, usual, recent))
        noise = np.std(drawn) if len(drawn) > 1 else 0.25
        noise = max(noise, 0 if metric in ERRORS else 0.5 / size)
        spread = noise * np.sqrt(size / max(rows, 1) + size / len(reference))
        # Both quantiles are scaled to a standard deviation, and a step in the level moves neither.
        if len(own) >= _FEWEST_WINDOWS:
            spread = max(spread, np.quantile(abs(own - np.median(own)), 0.75) / 1.15 * _margin(own))
            level = float(np.median(own))
        elif len(others) >= _FEWEST_WINDOWS:
            spread = max(spread, np.quantile(abs(np.diff(others)), 0.7) / 1.47 * _margin(others))
        chance = {"roc_auc": 0.5, "accuracy": 1 / max(reference.classes, 1)}.get(metric, 0)
        found[metric] = Standard(metric, level, float(spread), chance)
    return found


def judge(
    standard: Standard,
    windows: dict[int, Metrics],
    estimate: Estimate | None,
    unshifted: Metrics,
    *,
    tolerance: float,
    strictness: float,
) -> Judgement | None:
    """Judge by the labelled ``windows``, latest first, and by the estimate.

    ``unshifted`` is what the estimate would be, had the features stayed as in the standard.
    """
    metric = standard.metric
    labelled = {age: each[metric] for age, each in windows.items() if metric in each}
    age, latest = next(iter(labelled.items()), (None, standard.usual))
    guess = estimate.metrics.get(metric) if estimate else None
    if guess is None and age is None:
        return None
    now = latest if guess is None or age == 0 else guess
    shifted = (
        0 if guess is None else standard.drop(guess) - standard.drop(unshifted.get(metric, guess))
    )

    def shows_loss(value: float) -> bool:
        return standard.loss(value) >= tolerance and standard.score(value) >= strictness / 3

    run = list(takewhile(lambda k: shows_loss(labelled[k]), labelled))
    # A poor day just before a far greater loss is not its start.
    run = list(takewhile(lambda k: standard.drop(labelled[k]) >= standard.drop(latest) / 3, run))
    state: State = "healthy"
    score = standard.score(latest)
    if len(last := list(labelled.values())[:_LASTING_WINDOWS]) == _LASTING_WINDOWS:
        score = max(score, standard.score(float(np.median(last))) / _LASTING_SHARE)
    # Late labels may show a loss that the features foretold, and that has ended with their shift.
    foretold = (
        estimate.past.get(age or 0, {}).get(metric, standard.usual) if estimate else standard.usual
    )
    is_over = (
        standard.drop(foretold) > standard.drop(latest) / 2 and standard.loss(now) < tolerance / 2
    )
    value = latest
    if run and score >= strictness and not is_over:
        state = "worse"
    elif (
        estimate
        and age != 0
        and shows_loss(now)
        and standard.score(now) >= strictness
        and (run or shifted > standard.drop(now) / 2)
    ):
        is_sure = min(map(standard.drop, estimate.intervals[metric])) > 0
        state, score = "worse" if is_sure else "unknown", standard.score(now)
        if standard.drop(latest) < shifted / 2:  # A poor day before the shift bears nothing out.
            run = []
    if state == "healthy" or not run or standard.drop(now) > standard.drop(latest):
        value, age = now, 0 if age == 0 else None if guess is not None else age
    return Judgement(
        standard=standard,
        state=state,
        value=value,
        age=age,
        score=score,
        explained=float(np.clip(shifted / max(standard.drop(value), 1e-300), 0, 1)),
        run=run,
    )


def _series(windows: list[Metrics], metric: str) -> np.ndarray:
    return np.array([each[metric] for each in windows if metric in each])


def _margin(values: np.ndarray) -> float:
    """A spread from few windows is itself uncertain, as in Student's t."""
    return 1 + 4 / len(values)
