"""Whether a newly promoted version does better than the last one did."""

import numpy as np

from tidegauge.performance.metrics import realized
from tidegauge.performance.noise import sampling_noise
from tidegauge.performance.scored import Scored
from tidegauge.performance.standards import Standard
from tidegauge.results import METRIC_NAMES, format_metric
from tidegauge.windows import FEWEST_ROWS

_WINDOWS_BEFORE, _ENOUGH_WINDOWS = 2, 5
_CLEAR = 3
"""A clear difference, in standard errors. It is high because every new window repeats the test."""


def compare_versions(scored: Scored, standard: Standard, seed: int) -> str | None:
    """Compare the new version with the last, in a sentence.

    Return None until the labels show a clear difference or cover five windows.
    """
    roles, metric = scored.roles, standard.metric
    if roles.promoted is None:
        return None
    labelled = (roles.known & roles.served) | roles.decides
    earlier = labelled & (roles.ages > roles.promoted)
    earlier &= np.isin(roles.ages, np.unique(roles.ages[earlier])[:_WINDOWS_BEFORE])
    values, variance = [], 0.0
    for side in (earlier, later := labelled & (roles.ages < roles.promoted)):
        rows, windows = scored.outcomes[side], len(np.unique(roles.ages[side]))
        if len(rows) < FEWEST_ROWS or (value := realized(rows).get(metric)) is None:
            return None
        values.append(value)
        noise = sampling_noise(rows, len(rows), seed)[metric]
        variance += max(noise**2, standard.spread**2 / windows)
    before, now = values
    gain = (standard.drop(before) - standard.drop(now)) / np.sqrt(variance)
    if abs(gain) < _CLEAR and len(np.unique(roles.ages[later])) < _ENOUGH_WINDOWS:
        return None
    verdict = (
        "is not clearly better" if abs(gain) < _CLEAR else "has helped" if gain > 0 else "is worse"
    )
    return (
        f"The new version, {scored.timing.version}, {verdict}: {METRIC_NAMES[metric]} is "
        f"{format_metric(now)}, and was {format_metric(before)} just before it."
    )
