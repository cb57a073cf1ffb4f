"""How much the model's output depends on each column, measured on a surrogate model."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from tidegauge.detectors.design import Floats, Integers
from tidegauge.performance.outcomes import Outcomes
from tidegauge.performance.scored import Scored
from tidegauge.performance.trees import as_numbers

Group = tuple[str, ...]

_MOST_ROWS, _PROBED_ROWS, _MOST_COLUMNS, _MOST_CLASSES, _CODES = 6000, 1000, 40, 3, 60


def reliance(
    scored: Scored, groups: Iterable[Group], seed: int, *, of_errors: bool = False
) -> dict[Group, float]:
    """Return the mean change in the output, in standard deviations, when a group is shuffled.

    The surrogate is boosted trees. They learn the model's output from past and current rows or,
    with ``of_errors``, its errors from labelled rows. Groups that they cannot use, such as free
    text, are left out.
    """
    features, rng = scored.features, np.random.default_rng(seed)
    moved = {group: 0.0 for group in groups if set(group) <= set(features.columns)}
    is_current = scored.roles.ages[scored.sample] == 0
    sides = [np.flatnonzero(~is_current)] + [np.flatnonzero(is_current)] * (not of_errors)
    rows = np.concatenate([rng.permutation(side)[: _MOST_ROWS // len(sides)] for side in sides])
    if not (moved and len(rows := rng.permutation(rows))):
        return moved
    from sklearn.ensemble import HistGradientBoostingRegressor

    codes = np.array([_codes(column.alias("values")) for column in features[rows]])
    outcomes = scored.outcomes[scored.sample[rows]]
    for output in _standardised(_errors(outcomes) if of_errors else _outputs(outcomes)):
        kept = np.argsort([-_explained(each, output) for each in codes])[:_MOST_COLUMNS]
        inputs, names = codes[kept].T.astype(np.float64), np.array(features.columns)[kept]
        trees = HistGradientBoostingRegressor(
            max_iter=25, learning_rate=0.3, max_leaf_nodes=16, early_stopping=False
        )
        probe = inputs[:_PROBED_ROWS]
        before, others = trees.fit(inputs, output).predict(probe), rng.permutation(probe)
        for group in moved:
            after = trees.predict(np.where(np.isin(names, group), others, probe))
            moved[group] = max(moved[group], float(np.abs(after - before).mean()))
    return moved


def _codes(values: pl.Series) -> Integers:
    """Code numbers by quantile and levels by frequency, merging the rarest levels."""
    if values.dtype.is_numeric():
        return (values.rank("min") * _CODES // len(values) + 1).fill_null(0).to_numpy().astype(int)
    return as_numbers(values).clip(max=_CODES)


def _errors(outcomes: Outcomes) -> Floats:
    errors = np.abs(outcomes.actual - outcomes.predicted)
    return (np.sign(errors) if outcomes.classes else errors)[None]


def _outputs(outcomes: Outcomes) -> Floats:
    """The prediction, or the score or indicator of the classes that vary most."""
    if not outcomes.classes:
        outputs = outcomes.predicted[None]
    elif outcomes.scores is not None:
        outputs = outcomes.scores.T
    else:
        outputs = 1.0 * (outcomes.predicted == np.arange(outcomes.classes)[:, None])
    count = 1 if outcomes.classes == 2 else _MOST_CLASSES
    return outputs[np.argsort(-outputs.std(axis=1))[:count]]


def _standardised(series: Floats) -> list[Floats]:
    return [(each - each.mean()) / each.std() for each in series if np.ptp(each) > 0]


def _explained(codes: Integers, output: Floats) -> float:
    """The sum of squares between a column's codes, less what chance would give."""
    counts = np.bincount(codes)
    between = (np.bincount(codes, output) ** 2 / counts.clip(1)).sum()
    return float(between - np.count_nonzero(counts))
