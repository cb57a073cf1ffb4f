"""What changed, and where."""

from datetime import datetime
from typing import Literal

from tidegauge.results.record import Record
from tidegauge.results.severity import Severity, rank_of, severity_of, severity_of_loss

Role = Literal["feature", "prediction", "target"]
FindingKind = Literal[
    "shift", "scale", "shape", "rounding", "nulls", "new_level", "levels", "relationship", "joint",
    "unit", "sentinel", "stuck", "outliers", "renamed", "dependency",
    "missing_rows", "extra_rows", "repeated_rows", "stale", "performance",
]  # fmt: skip
TABLE_KINDS = ("missing_rows", "extra_rows", "repeated_rows", "stale")
"""Findings about the table as a whole, which name its time column."""


class ColumnResult(Record):
    """One watched column taken alone, with a p-value adjusted for everything tested."""

    pvalue: float
    effect: float
    role: Role = "feature"


class Segment(Record):
    """The rows in which ``column`` has ``value``."""

    column: str
    value: str


class SegmentResult(Segment):
    """A segment's strongest evidence, with a p-value adjusted for everything tested."""

    pvalue: float
    reference_rows: int
    current_rows: int


class Impact(Record):
    """What a finding does to the watched model.

    Attributes
    ----------
    output
        How far it moves the model's output, on average, in standard deviations.
    loss
        Its part of the model's loss of skill. It is 0 while the model is healthy.
    """

    output: float
    loss: float = 0


class Finding(Record):
    """One cause of drift: a column, two for a relationship, or one and those that it follows from.

    ``pvalue`` is adjusted for everything tested. ``effect`` estimates the share of rows (of the
    segment, if there is one) that would have to change to undo it. ``since`` is when the
    history shows it to have begun. ``broken_pipeline`` is true if it looks like a fault in what
    writes the data, and not like a change in the world.
    """

    columns: tuple[str, ...]
    kind: FindingKind
    sentence: str
    pvalue: float
    effect: float
    effect_interval: tuple[float, float]
    role: Role = "feature"
    segment: Segment | None = None
    since: datetime | None = None
    broken_pipeline: bool = False
    impact: Impact | None = None

    @property
    def severity(self) -> Severity:
        """That of its impact, or else its effect. A broken pipeline harms in however few rows."""
        word = severity_of(self.effect)
        if self.impact and self.kind not in TABLE_KINDS:
            felt = severity_of(max(self.impact.loss, self.impact.output)) != "negligible"
            word = severity_of_loss(self.impact.loss) if felt else "negligible"
        return max(word, "moderate", key=rank_of) if self.broken_pipeline else word

    def explains(self, loss: float) -> bool:
        """Whether it accounts for much of the model's loss, or may, as it could not be weighed."""
        return not self.impact or self.impact.loss > loss / 4


def most_severe(findings: list[Finding]) -> Finding:
    return max(findings, key=lambda each: (rank_of(each.severity), each.effect))
