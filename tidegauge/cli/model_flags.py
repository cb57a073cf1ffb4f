"""The flags with which ``compare`` and ``init`` name a model's columns."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from tidegauge.cli.options import Repeated
from tidegauge.errors import InputError

GROUP = "Watching a model"


@dataclass(frozen=True, kw_only=True)
class ModelColumns:
    """A prediction or a score, together with a target, turns ``performance`` on.

    Attributes
    ----------
    prediction
        The column with the class or value that the model predicted.
    score
        The column with the probability of class 1, or CLASS=COLUMN for each class.
    target
        The label column. Give it with --prediction or --score to check the model's performance.
    labels
        A file, folder or glob that has the target, to be joined on --key.
    task
        The kind of model. By default it is inferred from the values.
    """

    prediction: str | None = None
    score: Repeated = ()
    target: str | None = None
    labels: str | None = None
    task: Literal["classification", "regression"] | None = None

    def settings(self, key: str | None, label_delay: str | None = None) -> dict[str, Any]:
        """Return the ``columns`` and ``performance`` sections of a config for these flags."""
        columns = _given(key=key, prediction=self.prediction, target=self.target)
        performance = _given(
            score=self._scores(), labels=self.labels, task=self.task, label_delay=label_delay
        )
        has_output = self.prediction or self.score
        if not (has_output and self.target):
            if performance:
                lacking = ["--target"] * (not self.target)
                lacking += ["--prediction or --score"] * (not has_output)
                flag = next(iter(performance)).replace("_", "-")
                raise InputError(
                    f"--{flag} is for checking a model's performance; add {', and '.join(lacking)}"
                )
            return {"columns": columns}
        if self.labels and not key:
            raise InputError("--labels are joined on a key; name that column with --key")
        return {"columns": columns, "performance": performance}

    def _scores(self) -> str | dict[str, str]:
        if len(self.score) == 1 and "=" not in self.score[0]:
            return self.score[0]
        by_class = dict(each.partition("=")[::2] for each in self.score)
        if len(by_class) < len(self.score) or not all((*by_class, *by_class.values())):
            raise InputError(
                "--score takes one column, or CLASS=COLUMN once for each class, as in "
                "--score cat=p_cat --score dog=p_dog"
            )
        return by_class


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value}


ModelFlags = Annotated[ModelColumns | None, Parameter(name="*", group=GROUP)]
