"""Labelled windows, joined with their neighbours where one alone has too few labels to judge by."""

from dataclasses import dataclass

import numpy as np

from tidegauge.detectors.design import Floats, Mask
from tidegauge.performance.metrics import Metrics, realized
from tidegauge.performance.outcomes import Outcomes
from tidegauge.windows import FEWEST_ROWS

_FEWEST_OF_A_CLASS, _MOST_STRETCHES = 10, 60
_MANY_TIMES = 8


@dataclass(frozen=True)
class Stretch:
    """The labelled rows of consecutive windows, from age ``latest`` back to age ``oldest``."""

    latest: int
    oldest: int
    outcomes: Outcomes
    metrics: Metrics


def rows_needed(reference: Outcomes) -> int:
    """Return how many labels a verdict needs: enough for ten of the rarer of two classes."""
    rarer = (
        min(reference.actual.mean(), 1 - reference.actual.mean())
        if reference.classes == 2 and len(reference)
        else 0
    )
    return max(FEWEST_ROWS, round(_FEWEST_OF_A_CLASS / (rarer or 1)))


def stretches(outcomes: Outcomes, ages: Floats, rows: Mask, needed: int) -> list[Stretch]:
    """Group the rows into runs of windows with at least ``needed`` rows, latest first.

    If there are fewer rows in total, they form one group.
    """
    places = np.flatnonzero(rows & ~np.isnan(ages))
    places = places[np.argsort(ages[places], kind="stable")]
    ends = [*(np.flatnonzero(np.diff(ages[places])) + 1), len(places)]
    found, first = list[Stretch](), 0
    needed = max(min(needed, len(places)), FEWEST_ROWS)
    for end in ends:
        if end - first >= needed and len(found) < _MOST_STRETCHES:
            own = outcomes[places[first:end]]
            found.append(
                Stretch(int(ages[places[first]]), int(ages[places[end - 1]]), own, realized(own))
            )
            first = end
    return found


def fault_in_labels(latest: Outcomes, reference: Outcomes) -> str | None:
    """Return why the labels themselves look broken, or None if they do not."""
    if np.ptp(latest.actual) == 0:
        usual = np.mean(reference.actual == latest.actual[0])
        return "they all have one value" if usual ** len(latest) < 1e-4 else None
    if latest.classes:
        return None
    now, before = (
        np.abs(each.actual).mean() / max(np.abs(each.predicted).mean(), 1e-300)
        for each in (latest, reference)
    )
    grown = np.abs(latest.actual).mean() / max(np.abs(reference.actual).mean(), 1e-300)
    is_rescaled = all(
        not 1 / _MANY_TIMES < each < _MANY_TIMES for each in (grown, now / max(before, 1e-300))
    )
    return f"they are {grown:.2g} times their usual size" if is_rescaled else None
