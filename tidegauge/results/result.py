"""One check's result."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field, field_serializer

from tidegauge.results.findings import TABLE_KINDS, ColumnResult, Finding, SegmentResult
from tidegauge.results.model import Metric, ModelSummary
from tidegauge.results.record import Record
from tidegauge.results.severity import Severity, rank_of

Status = Literal["drift", "no_drift", "invalid_data", "insufficient_data"]
Outcome = Status | Literal["check_failed"]

FAILED_RULE = "failed rule"
"""The prefix of a notice's key if it is about a failed rule that only warns."""
EXPECTED = "Expected to be unusual, so no alert is sent. "
HARMLESS_DRIFT = "Drift that does not affect the model"
CHECK_FAILED, TOO_LITTLE_HISTORY = "Check failed", "Too little history"


class WindowSummary(Record):
    """One side of a comparison. ``digest`` covers the rows read, in any order."""

    start: datetime | None = None
    end: datetime | None = None
    rows_seen: int = 0
    rows_used: int = 0
    units: int = 0
    digest: str = ""


class DetectorResult(Record):
    """One detector's own verdict, not adjusted for the others."""

    pvalue: float
    statistic: float
    details: dict[str, float | int | str] = {}


class HistorySummary(Record):
    """The history behind a verdict.

    Attributes
    ----------
    periods
        How many past periods with rows it has learned from.
    expected
        Whether the calendar or a mark says that this window is expected to be unusual.
    settled
        The columns whose change lasted so long that it has just become their baseline.
    """

    periods: int
    expected: bool = False
    settled: list[str] = []


class Example(Record):
    """A row of the current window that looks least like the reference.

    ``position`` counts from 0 in the current table as read. ``key`` is its value in
    ``columns.key``. Only with ``store_values`` are ``values`` kept and the key written to JSON.
    """

    position: int
    score: float
    key: str | None = Field(default=None, repr=False)
    values: dict[str, Any] | None = None

    @field_serializer("key")
    def _stored_key(self, key: str | None) -> str | None:
        return None if self.values is None else key


class Expectation(Record):
    """One validation rule and whether the current window met it. It holds no cell values.

    A rule that is not ``critical`` may fail without making the data invalid.
    """

    description: str
    passed: bool
    column: str | None = None
    suite: Literal["derived", "user"] = "derived"
    critical: bool = True

    @property
    def sentence(self) -> str:
        """The rule with its column."""
        if not self.column:
            return self.description
        return f"`{self.column}`{':' * (self.suite == 'user')} {self.description}"


class Result(Record):
    """Whether the current window differs from the reference, by how much, and why.

    Attributes
    ----------
    pvalue
        One p-value for all detectors together, or None for invalid or insufficient data.
        With a ``history`` it comes from a tail model. Without, it is exact, and never below
        ``smallest_pvalue``. With ``sequential_c2st`` among the detectors it is conservative.
    effect
        The largest effect among the findings, in [0, 1], with a 95% ``effect_interval``. Without
        drift, the effect in the column that came closest.
    alerting
        True if an alert is due: drift of at least ``min_effect`` that is not negligible, or
        data that could not be tested although it usually can.
    unit
        What was permuted: ``"row"``, ``"period"`` (a ``period`` of ``time_column``), or the name
        of an entity column.
    skipped
        For each column that was not tested, the reason.
    problems
        Why the data is invalid or insufficient, each with its remedy.
    schema_changes
        A sentence for each change of schema, such as a column that is new in this window.
    notices
        Other messages. Each is sent once, and its key stays the same for as long as it applies.
    performance, model
        With ``performance`` set: each metric of the watched model, and the verdict on it.
    model_version
        The version of the registered model that the reference follows, such as ``churn/3``.
    """

    format_version: Literal[1] = 1
    status: Status
    summary: str
    pvalue: float | None = None
    smallest_pvalue: float | None = None
    alpha: float
    effect: float | None = None
    effect_interval: tuple[float, float] | None = None
    severity: Severity | None = None
    alerting: bool
    findings: list[Finding] = []
    detectors: dict[str, DetectorResult] = {}
    columns: dict[str, ColumnResult] = {}
    segments: list[SegmentResult] = []
    examples: list[Example] = []
    skipped: dict[str, str] = {}
    problems: list[str] = []
    schema_changes: list[str] = []
    notices: dict[str, str] = {}
    validation: list[Expectation] = []
    history: HistorySummary | None = None
    performance: dict[str, Metric] = {}
    model: ModelSummary | None = None
    model_version: str | None = None
    monitor: str | None = None
    unit: str
    time_column: str | None = None
    period: str | None = None
    reference: WindowSummary
    current: WindowSummary
    seed: int

    @property
    def verdict(self) -> str:
        """The outcome in a few words."""
        state = self.model and self.model.state
        if self.status == "drift" and state == "worse":
            return f"{(self.severity or '').capitalize()} loss of performance"
        if self.status == "drift" and state == "healthy" and self.severity == "negligible":
            return HARMLESS_DRIFT
        if self.status == "drift":
            return f"{self.severity or ''} drift".strip().capitalize()
        if self.status == "no_drift" and state == "unknown":
            return "No verdict on the model"
        if self.awaits_history:
            return TOO_LITTLE_HISTORY
        names = {"no_drift": "No drift", "invalid_data": "Invalid data"}
        return names.get(self.status, "Too little data")

    @property
    def awaits_history(self) -> bool:
        """Whether a monitor of data frames has too little history yet to give a verdict."""
        return self.summary.startswith(TOO_LITTLE_HISTORY)

    @property
    def causes(self) -> list[str]:
        """What is wrong with the whole table, then the problems, then the other findings."""
        whole = [each.sentence for each in self.findings[:1] if each.kind in TABLE_KINDS]
        return whole + self.problems + [each.sentence for each in self.findings[len(whole) :]]

    @property
    def is_excused(self) -> bool:
        """Whether the window leaves any incident as it is, as a closed day or a holiday does."""
        special = self.status == "insufficient_data" or (self.history and self.history.expected)
        return bool(special and not self.alerting)

    @property
    def exit_code(self) -> int:
        """0 for no drift, 1 for drift and 2 if it could not be checked, as with ``diff``.

        A window that is expected to be closed or quiet gives 0.
        """
        return 0 if self.is_excused else {"no_drift": 0, "drift": 1}.get(self.status, 2)

    def reaches(self, severity: Severity | None = None, effect: float = 0) -> bool:
        """Whether any one finding has at least that severity and at least that effect."""
        least = rank_of(severity or "negligible")
        return any(rank_of(f.severity) >= least and f.effect >= effect for f in self.findings)
