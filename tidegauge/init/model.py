"""Check the model columns that the user named, or guess them from names and values."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.dtypes import type_of, unnamed
from tidegauge.errors import InputError
from tidegauge.performance.classes import Values, is_improbable, to_outcomes
from tidegauge.performance.metrics import realized
from tidegauge.performance.roles import Timing
from tidegauge.reading.labels import open_labels
from tidegauge.reading.scored import read_scored
from tidegauge.schema.event_time import with_utc_times
from tidegauge.sources.files import open_files
from tidegauge.sources.names import respell
from tidegauge.windows import FEWEST_ROWS, Periods

_PREDICTION = {"pred", "preds", "prediction", "predicted", "yhat", "hat", "forecast"}
_SCORE = {"score", "prob", "proba", "probability", "p"}
_TARGET = {"y", "label", "target", "actual", "truth", "true", "outcome", "observed"}
_MOST_CANDIDATES = 8
_LEAST_SKILL = 0.2


@dataclass(frozen=True, kw_only=True)
class WatchedModel:
    """A model's settings, and what the file shows about its labels.

    Attributes
    ----------
    classes
        The number of classes, or 0 for a regression.
    lag
        How far the latest label is behind the latest row, or None if no row has a label.
    is_guess
        True if no flag named its columns.
    """

    settings: Settings
    classes: int
    lag: timedelta | None
    is_guess: bool


def try_model(
    monitor: Monitor, samples: Samples, periods: Periods, *, is_guess: bool = False
) -> WatchedModel:
    """Read all outputs and labels as a check would, and raise if a check would refuse them."""
    table = respell(open_files(monitor.source.path or "", monitor.source), monitor)
    table = with_utc_times(table, monitor.time_column, periods.timezone)
    labels, timing = open_labels(monitor, None), Timing(windows=periods)
    scored = read_scored(table, None, labels, samples, monitor, timing)
    if scored.problems:
        raise InputError(scored.problems[0])
    classes, lag = scored.outcomes.classes, scored.roles.lag
    return WatchedModel(settings=monitor, classes=classes, lag=lag, is_guess=is_guess)


def suggest_model(rows: pl.DataFrame) -> dict[str, Any] | None:
    """Guess the output and target columns by name, if those outputs do predict that target."""
    plain = ("number", "text", "boolean")
    words = {name: _words(name) for name, dtype in rows.schema.items() if type_of(dtype) in plain}
    scores = [name for name in words if words[name] & _SCORE]
    predictions = [name for name in words if words[name] & _PREDICTION]
    # The target of predicted_price may be price.
    stems = [words[name] - _PREDICTION - _SCORE for name in predictions + scores]
    others = [name for name in words if name not in predictions + scores and words[name]]
    targets = [name for name in others if words[name] & _TARGET or words[name] in stems]
    for target in targets[:_MOST_CANDIDATES]:
        columns: dict[str, Any] = {"target": target}
        tried = _score_settings(rows, scores, target)
        score = next((each for each in tried if _predicts(rows, columns, {"score": each})), None)
        for name in [each for each in predictions if each not in scores][:_MOST_CANDIDATES]:
            if name != score and _predicts(rows, columns | {"prediction": name}, {}):
                columns["prediction"] = name
                break
        if score or "prediction" in columns:
            return {"columns": columns, "performance": {"score": score}}
    return None


def _words(name: str) -> set[str]:
    """Split a column name into lower-case words.

    >>> sorted(_words("predictedPrice_v2"))
    ['2', 'predicted', 'price', 'v']
    """
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)}


def _score_settings(
    rows: pl.DataFrame, names: list[str], target: str
) -> Iterator[str | dict[str, str]]:
    """The columns of probabilities that are named after the target's classes, then each alone."""
    numeric = [name for name in names if rows.schema[name].is_numeric()]
    names = [name for name in numeric if not is_improbable(_values(rows, name).numbers()).any()]
    rests = {name: _words(name) - _SCORE - _PREDICTION - {"class"} for name in names}
    levels = _values(rows, target).levels()[: len(names) + 1]
    by_class = {k: name for k in sorted(levels) for name in names if rests[name] == _words(k)}
    if len(by_class) > 1:
        yield by_class
    yield from names[:_MOST_CANDIDATES]


def _values(rows: pl.DataFrame, name: str) -> Values:
    return Values(name, [unnamed(rows, name)])


def _predicts(rows: pl.DataFrame, columns: dict[str, Any], performance: dict[str, Any]) -> bool:
    """Whether the output does clearly better than chance, or than the target's mean."""
    settings = Settings.parse({"columns": columns, "performance": performance})
    names = [*settings.outputs, columns["target"]]
    try:
        outcomes = to_outcomes({name: _values(rows, name) for name in names}, settings)
    except InputError:
        return False
    outcomes = outcomes[outcomes.labelled & ~np.isnan(outcomes.predicted)]
    if len(outcomes) < FEWEST_ROWS:
        return False
    metrics = realized(outcomes)
    if not outcomes.classes:
        return bool(metrics["rmse"] ** 2 < (1 - _LEAST_SKILL) * outcomes.actual.var())
    if outcomes.scores is not None:
        return 2 * metrics.get("roc_auc", 0) - 1 > _LEAST_SKILL
    said = np.bincount(outcomes.predicted.astype(int), minlength=outcomes.classes) / len(outcomes)
    chance = said @ outcomes.truth.mean(axis=0)
    return bool(metrics["accuracy"] - chance > _LEAST_SKILL * (1 - chance))  # Cohen's kappa.
