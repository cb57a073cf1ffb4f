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
"""Findings about the table as a whole. Their ``columns`` hold the time column."""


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
        The part of the model's loss of skill that is due to it. It is 0 for a healthy model.
    """

    output: float
    loss: float = 0


class Finding(Record):
    """One cause of drift: a column, a pair of columns, or a column and those that predict it.

    ``pvalue`` is adjusted for everything tested. ``effect`` estimates the share of rows (of the
    segment, if there is one) that would have to change to undo the drift. ``since`` is when it
    began, according to the history. ``broken_pipeline`` is true if it looks like a fault in the job
    that writes the data, and not like a change in the world.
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
        """The severity of its impact on the model, or else of its effect.

        A broken pipeline is at least moderate, however few rows it affects.
        """
        severity = severity_of(self.effect)
        if self.impact and self.kind not in TABLE_KINDS:
            matters = severity_of(max(self.impact.loss, self.impact.output)) != "negligible"
            severity = severity_of_loss(self.impact.loss) if matters else "negligible"
        return max(severity, "moderate", key=rank_of) if self.broken_pipeline else severity

    def explains(self, loss: float) -> bool:
        """Whether it accounts for over a quarter of the model's loss, or its impact is unknown."""
        return not self.impact or self.impact.loss > loss / 4


def drift_findings(findings: list[Finding]) -> list[Finding]:
    """Return the findings about the data, without the one about the model's loss."""
    return [each for each in findings if each.kind != "performance"]


def most_severe(findings: list[Finding]) -> Finding:
    return max(findings, key=lambda each: (rank_of(each.severity), each.effect))
