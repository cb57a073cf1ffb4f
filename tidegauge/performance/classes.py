"""Converting a model's columns to ``Outcomes``: inferring its task, and coding its classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.detectors.design import Floats, Mask
from tidegauge.dtypes import as_text
from tidegauge.errors import InputError
from tidegauge.performance.outcomes import Outcomes

MOST_CLASSES = 100
_FEW_NUMBERS, _ROUNDING, _STRAY_LABELS = 20, 1e-6, 0.2
_BINARY = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class Values:
    """One column in several parts, which may each have their own type."""

    name: str
    parts: Sequence[pl.Series]

    @classmethod
    def of(cls, name: str, parts: Sequence[pl.Series]) -> Self:
        """Build it, turning a few words among many numbers, such as "pending", into nulls."""
        return cls(name, [_without_words(part) for part in parts])

    @property
    def is_numeric(self) -> bool:
        return all(part.dtype.is_numeric() or not part.count() for part in self.parts)

    @property
    def is_whole(self) -> bool:
        return all((part == part.round()).all() for part in self.parts if part.dtype.is_float())

    def numbers(self) -> Floats:
        """Return the values as floats, with NaN for missing or infinite ones."""
        if not self.is_numeric:
            raise InputError(
                f"performance needs numbers in {self.name!r}; name another column, or for classes "
                "set performance.task to classification"
            )
        values = np.concatenate([part.cast(pl.Float64).to_numpy() for part in self.parts])
        return np.where(np.isfinite(values), values, np.nan)

    def levels(self) -> list[str]:
        """The classes that it holds, the commonest first."""
        counts = [part.drop_nulls().alias("level").value_counts() for part in self.parts]
        every = pl.concat(each.with_columns(_normalised(each["level"])) for each in counts)
        totals = every.drop_nulls().group_by("level").sum()
        return totals.sort("count", "level", descending=True)["level"].to_list()

    def codes(self, classes: list[str]) -> Floats:
        """Each row's place among the classes, or NaN."""
        coded = []
        for part in self.parts:
            distinct = part.unique().drop_nulls()
            places = _normalised(distinct).cast(pl.Enum(classes), strict=False).to_physical()
            known = part.replace_strict(distinct, places, default=None) if len(distinct) else part
            coded.append(known.cast(pl.Float64).to_numpy())
        return np.concatenate(coded)


def to_outcomes(columns: dict[str, Values], settings: Settings) -> Outcomes:
    """Convert the columns. A row with a missing output or an invalid score has no prediction."""
    assert settings.performance
    target, score = columns[settings.columns.target[0]], settings.performance.score
    prediction = columns[settings.prediction] if settings.prediction else None
    if prediction and not score:
        if _is_regression(prediction, target, settings):
            return Outcomes(classes=0, predicted=prediction.numbers(), actual=target.numbers())
        if not prediction.is_whole:
            score, prediction = prediction.name, None
    if isinstance(score, dict):
        named = dict(zip(_normalised(pl.Series(list(score))), score.values(), strict=True))
        by_class = {level: columns[name].numbers() for level, name in named.items()}
    else:
        by_class = {"": columns[score].numbers()} if score else {}
    classes = _classes([level for level in by_class if level], bool(score), prediction, target)
    if "" in by_class:
        classes = _positive_last(classes, by_class[""], prediction or target)
        by_class = {classes[1]: by_class[""]}
    scores = _probabilities(by_class, classes) if by_class else None
    predicted = _predicted(prediction, scores, classes)
    return Outcomes(
        classes=len(classes), predicted=predicted, actual=target.codes(classes), scores=scores
    )


def stray_labels(target: Values, outcomes: Outcomes, due: Mask) -> int:
    """Count the due labels that cannot be used. Raise if so many suggest a wrong setting."""
    given = np.concatenate([part.is_not_null().to_numpy() for part in target.parts]) & due
    strays = int(np.count_nonzero(given & ~outcomes.labelled))
    if outcomes.classes and strays > _STRAY_LABELS * given.sum():
        raise InputError(
            f"{target.name!r} holds more than two classes, and performance.score has one column; "
            f"map each class to its own, as in score: {{cat: p_cat, dog: p_dog}}, or, if one "
            "value means that the label is missing, add it to the source's null_values"
        )
    return strays


def is_improbable(scores: Floats) -> np.ndarray:
    return (scores < -_ROUNDING) | (scores > 1 + _ROUNDING)


def _without_words(values: pl.Series) -> pl.Series:
    if values.dtype != pl.String:
        return values
    numbers = values.unique().drop_nulls().str.strip_chars().cast(pl.Float64, strict=False)
    is_numeric = numbers.count() > max(_FEW_NUMBERS, 4 * numbers.null_count())
    return values.str.strip_chars().cast(pl.Float64, strict=False) if is_numeric else values


def _normalised(values: pl.Series) -> pl.Series:
    """Normalise class names, so that 1, 1.0, true and Yes are the same class."""
    text = as_text(values).str.strip_chars().str.to_lowercase().str.strip_suffix(".0")
    return text.replace(_BINARY | {"": None}).alias(values.name)


def _is_regression(prediction: Values, target: Values, settings: Settings) -> bool:
    """Infer the task.

    A few whole numbers are classes, and fractions that predict 0 or 1 are scores.
    """
    assert settings.performance
    if task := settings.performance.task:
        return task == "regression"
    if target.name in settings.columns.categorical:
        return False
    if not (prediction.is_numeric and target.is_numeric):
        return False
    if not target.is_whole or max(part.n_unique() for part in target.parts) > _FEW_NUMBERS:
        return True
    if prediction.is_whole:
        return len(prediction.levels()) > _FEW_NUMBERS
    return not (levels := set(target.levels())) or not levels <= {"0", "1"}


def _classes(
    scored: list[str], has_score: bool, prediction: Values | None, target: Values
) -> list[str]:
    """Return the sorted classes, the positive one last. A single score column allows only two."""
    labels, predicted = target.levels(), scored + (prediction.levels() if prediction else [])
    if len(labels) > 1 and predicted and set(labels).isdisjoint(predicted):
        named = "performance.score" if scored or not prediction else repr(prediction.name)
        raise InputError(
            f"{named} and {target.name!r} have no class in common; use the same class names in both"
        )
    if (
        len(labels) > 1
        and set(scored) - set(labels + predicted[len(scored) :])
        and set(labels) - set(scored)
    ):
        unknown = min(set(scored) - set(labels + predicted[len(scored) :]))
        raise InputError(f"performance.score: no row has the class {unknown!r}; check its spelling")
    likeliest = [level for level in labels if level in (*predicted, "0", "1")]
    classes = list(dict.fromkeys(scored + likeliest + predicted + labels))
    if has_score and len(scored) < 2:
        classes = classes[:2]
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{target.name!r} and the predictions hold {len(classes):,} classes, and the limit is "
            f"{MOST_CLASSES}; group them, or set performance.task to regression"
        )
    classes += [level for level in ("0", "1") if level not in classes][: max(2 - len(classes), 0)]
    return sorted(classes, key=lambda level: ([level] == scored, level == "1", level))


def _positive_last(classes: list[str], score: Floats, known: Values) -> list[str]:
    """Put the positive class last. It is 1, or else the class whose rows have higher scores."""
    if "1" in classes and classes[0] != "2":
        return classes
    codes = np.where(np.isnan(score), np.nan, known.codes(classes))
    first, second = (score[codes == k].mean() if (codes == k).any() else 0.5 for k in (0, 1))
    return classes[::-1] if first > second else classes


def _predicted(prediction: Values | None, scores: Floats | None, classes: list[str]) -> Floats:
    """Return each row's predicted class.

    A part without predictions gets them from its scores, at the threshold seen in other parts.
    """
    if scores is None:
        assert prediction
        return prediction.codes(classes)
    predicted, lacking = np.full(len(scores), np.nan), np.ones(len(scores), bool)
    if prediction:
        predicted = prediction.codes(classes)
        lacking = np.concatenate(
            [np.full(len(part), not part.count()) for part in prediction.parts]
        )
    is_scored, threshold = ~np.isnan(scores.sum(axis=1)), 0.5
    if lacking.any() and len(classes) == 2 and (shown := is_scored & ~np.isnan(predicted)).any():
        threshold = np.quantile(scores[shown, 1], 1 - predicted[shown].mean())
    implied = scores[:, 1] >= threshold if len(classes) == 2 else scores.argmax(axis=1)
    return np.where(is_scored, np.where(lacking, implied, predicted), np.nan)


def _probabilities(by_class: dict[str, Floats], classes: list[str]) -> Floats:
    """Return rows x classes. Classes without a score column share the remaining probability."""
    given = {k: np.where(is_improbable(p), np.nan, p.clip(0, 1)) for k, p in by_class.items()}
    rest = np.maximum(1 - sum(given.values()), 0) / max(len(classes) - len(given), 1)
    return np.column_stack([given.get(level, rest) for level in classes])
