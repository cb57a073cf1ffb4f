"""The rows that a check of the model uses."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.detectors.design import Integers
from tidegauge.performance.estimation import MOST_CURRENT_ROWS, MOST_PAST_ROWS, PAST_WINDOWS
from tidegauge.performance.outcomes import Outcomes
from tidegauge.performance.roles import Roles, Timing, holds
from tidegauge.windows import Window


@dataclass(frozen=True, kw_only=True)
class Scored:
    """The rows that the model scored in the reference, the current window and some before it.

    Attributes
    ----------
    settings
        As given, with the target that the tests for drift do not see.
    segments
        Each row's value in each segment column, as text.
    sample, features
        The positions and the features of the rows that the estimator gets.
    problems, notes
        Why the current window is invalid, and caveats about the rows.
    is_unmatched
        True if the labels' source has rows, and none for any of the served ones.
    """

    settings: Settings
    outcomes: Outcomes
    times: pl.Series
    segments: pl.DataFrame
    timing: Timing
    roles: Roles
    sample: Integers
    features: pl.DataFrame
    problems: list[str]
    notes: list[str]
    is_unmatched: bool

    def served_in(self, window: Window) -> Integers:
        """The positions of the source's rows in that window."""
        return np.flatnonzero(holds(window, self.times) & self.roles.served)


def choose_sample(roles: Roles, seed: int) -> Integers:
    """The positions of some of the current rows, the standard's, and the latest labelled ones."""
    ages, later = roles.ages, roles.teaches & ~roles.standard & roles.served
    later &= ages < np.nanmin(ages, where=later, initial=np.inf) + PAST_WINDOWS
    standard = roles.teaches & roles.standard
    room = MOST_PAST_ROWS - min(later.sum(), MOST_PAST_ROWS // 2)
    quotas = [MOST_CURRENT_ROWS, room, MOST_PAST_ROWS - min(standard.sum(), room)]
    chosen = [
        np.random.default_rng([seed, k]).choice(rows, min(quota, len(rows)), replace=False)
        for k, (rows, quota) in enumerate(
            zip(map(np.flatnonzero, (ages == 0, standard, later)), quotas, strict=True)
        )
    ]
    return np.sort(np.concatenate(chosen))
