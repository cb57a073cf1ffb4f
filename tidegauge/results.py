"""The outcome of a check, as Python objects and as JSON with the same field names."""

from datetime import datetime
from typing import Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_serializer

from tidegauge.windows import Window

Status = Literal["drift", "no_drift", "invalid_data", "insufficient_data"]
Outcome = Status | Literal["check_failed"]
Severity = Literal["negligible", "minor", "moderate", "major"]
Role = Literal["feature", "prediction", "target"]
FindingKind = Literal[
    "shift", "scale", "shape", "rounding", "nulls", "new_level", "levels", "relationship", "joint",
    "unit", "sentinel", "stuck", "outliers", "renamed", "dependency",
    "missing_rows", "extra_rows", "repeated_rows", "stale", "performance",
]  # fmt: skip
TABLE_KINDS = ("missing_rows", "extra_rows", "repeated_rows", "stale")
"""Findings about the table as a whole, which name its time column."""

MAJOR_EFFECT = 0.25
_SEVERITIES: dict[Severity, float] = {"major": MAJOR_EFFECT, "moderate": 0.1, "minor": 0.02}
_RANKS: tuple[Severity, ...] = get_args(Severity)


METRIC_NAMES = {
    "accuracy": "accuracy", "roc_auc": "ROC AUC", "f1": "F1", "precision": "precision",
    "recall": "recall", "mae": "MAE", "rmse": "RMSE",
}  # fmt: skip
FAILED_RULE = "failed rule"
"""How the key of a notice begins if it is about a rule that only warns."""
EXPECTED = "Expected to be unusual, so nobody is told. "
CHECK_FAILED, TOO_LITTLE_HISTORY = "Check failed", "Too little history"


def format_metric(value: float) -> str:
    """Three significant digits, or all of a whole number's.

    >>> format_metric(0.97), format_metric(1234.5)
    ('0.970', '1,234')
    """
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e12 else f"{value:#.3g}"


def severity_of(effect: float) -> Severity:
    """The word for an effect.

    >>> severity_of(0.008), severity_of(0.3)
    ('negligible', 'major')
    """
    return next((word for word, least in _SEVERITIES.items() if effect >= least), "negligible")


def severity_of_loss(loss: float) -> Severity:
    """The word for the share of its skill that a model has lost."""
    return "major" if loss >= 0.15 else "moderate" if loss >= 0.05 else "minor"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class WindowSummary(_Record):
    """One side of a comparison. ``digest`` covers the rows read, in any order."""

    start: datetime | None = None
    end: datetime | None = None
    rows_seen: int = 0
    rows_used: int = 0
    units: int = 0
    digest: str = ""


class DetectorResult(_Record):
    """One detector's own verdict, not adjusted for the others."""

    pvalue: float
    statistic: float
    details: dict[str, float | int | str] = {}


class ColumnResult(_Record):
    """One watched column taken alone, with a p-value adjusted for everything tested."""

    pvalue: float
    effect: float
    role: Role = "feature"


class Segment(_Record):
    """The rows in which ``column`` has ``value``."""

    column: str
    value: str


class SegmentResult(Segment):
    """A segment's strongest evidence, with a p-value adjusted for everything tested."""

    pvalue: float
    reference_rows: int
    current_rows: int


class Impact(_Record):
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


class Finding(_Record):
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
            felt = max(self.impact.loss, self.impact.output) >= _SEVERITIES["minor"]
            word = severity_of_loss(self.impact.loss) if felt else "negligible"
        return max(word, "moderate", key=_RANKS.index) if self.broken_pipeline else word

    def explains(self, loss: float) -> bool:
        """Whether it accounts for much of the model's loss, or may, as it could not be weighed."""
        return not self.impact or self.impact.loss > loss / 4


def most_severe(findings: list[Finding]) -> Finding:
    return max(findings, key=lambda each: (_RANKS.index(each.severity), each.effect))


class Metric(_Record):
    """One metric of the watched model. A figure is None while it is unknown or undefined.

    Attributes
    ----------
    estimated, interval
        The window's value without its labels, and where the realized one should lie nine times
        in ten.
    realized
        Its value on the window's rows that have labels. Later checks bring it up to date.
    """

    reference: float | None = None
    estimated: float | None = None
    interval: tuple[float, float] | None = None
    realized: float | None = None


class SegmentPerformance(Segment):
    """The model's metrics in one segment of the window. They have no intervals."""

    rows: int
    labelled: int
    performance: dict[str, Metric]


class PastPerformance(_Record):
    """An earlier window's deciding metric, as its labels stood at this check."""

    start: datetime
    end: datetime
    realized: float
    estimated: float | None = None


class ModelSummary(_Record):
    """Whether the watched model is worse than on its reference, and what that rests on.

    Attributes
    ----------
    metric, loss
        The watched metric that lost most, and the share of the model's skill that it lost.
    usual
        That metric in the reference's median window, which the loss is measured from.
    basis
        Whether labels bear the verdict out, or it rests on the estimate alone.
    worse_windows
        The ends of the latest windows that show the loss, by their labels or their estimate.
    rows, labelled
        How many of the window's rows the model scored, and how many of them have labels.
    label_lag
        How many seconds before the window's end the labels were last complete.
    uncovered
        The share of the window's rows that are unlike any labelled ones.
    notes
        What else a reader should know of these figures.
    """

    task: Literal["binary", "multiclass", "regression"]
    state: Literal["healthy", "worse", "unknown"]
    sentence: str
    metric: str
    usual: float | None = None
    loss: float | None = None
    basis: Literal["estimated", "realized"] = "estimated"
    worse_windows: list[datetime] = []
    rows: int = 0
    labelled: int = 0
    label_lag: float | None = None
    uncovered: float | None = None
    segments: list[SegmentPerformance] = []
    past: list[PastPerformance] = []
    notes: list[str] = []


class HistorySummary(_Record):
    """What a verdict from the table's own history rests on.

    Attributes
    ----------
    periods
        How many past periods with rows it has learned from.
    expected
        Whether the calendar or a mark excuses this window.
    settled
        The columns whose change lasted so long that it has just become their baseline.
    """

    periods: int
    expected: bool = False
    settled: list[str] = []


class Example(_Record):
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


class Expectation(_Record):
    """One validation rule and whether the current window met it. It holds no cell values."""

    description: str
    passed: bool
    column: str | None = None
    suite: Literal["derived", "user"] = "derived"

    @property
    def sentence(self) -> str:
        """The rule with its column."""
        if not self.column:
            return self.description
        return f"`{self.column}`{':' * (self.suite == 'user')} {self.description}"


class Result(_Record):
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
        Why each column that was left out was left out.
    problems
        Why the data is invalid or insufficient, each with its remedy.
    schema_changes
        A sentence for each change of schema, such as a column that is new in this window.
    notices
        Other news that is told once, by a key that stays the same for as long as it holds.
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
            return "Drift that the model does not feel"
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
        """Whether it is one of a monitor's first checks of a data frame, which cannot judge yet."""
        return self.summary.startswith(TOO_LITTLE_HISTORY)

    @property
    def causes(self) -> list[str]:
        """What is wrong with the whole table, then the problems, then the other findings."""
        whole = [each.sentence for each in self.findings[:1] if each.kind in TABLE_KINDS]
        return whole + self.problems + [each.sentence for each in self.findings[len(whole) :]]

    @property
    def is_excused(self) -> bool:
        """Whether the window says nothing about an incident, as on a closed day or a holiday."""
        special = self.status == "insufficient_data" or (self.history and self.history.expected)
        return bool(special and not self.alerting)

    @property
    def exit_code(self) -> int:
        """As ``diff`` exits: 0 for no drift, 1 for drift, 2 when it could not be checked.

        A day that is as closed or quiet as usual exits 0.
        """
        return 0 if self.is_excused else {"no_drift": 0, "drift": 1}.get(self.status, 2)

    def reaches(self, severity: Severity | None = None, effect: float = 0) -> bool:
        """Whether some one finding, of drift or a worse model, is that severe and that large."""
        least = _RANKS.index(severity or "negligible")
        return any(_RANKS.index(f.severity) >= least and f.effect >= effect for f in self.findings)


class PastCheck(_Record):
    """One window's check, as a timeline shows it. It comes from the store or from a backtest.

    Attributes
    ----------
    excused
        As ``Result.is_excused``.
    alert
        The kind that it sent, or would have, such as ``opened``.
    incident_since
        The start of the incident that was open after it.
    run_url
        The page of its flow run.
    """

    start: datetime | None = None
    as_of: datetime
    status: Outcome
    verdict: str = ""
    summary: str
    cause: str | None = None
    alerting: bool = False
    excused: bool = False
    pvalue: float | None = None
    alpha: float | None = None
    effect: float | None = None
    severity: Severity | None = None
    rows: int | None = None
    findings: list[Finding] = []
    columns: dict[str, ColumnResult] = {}
    performance: dict[str, Metric] = {}
    model: ModelSummary | None = None
    alert: str | None = None
    retrain: bool = False
    incident_since: datetime | None = None
    checked_at: datetime | None = None
    backfill: bool = False
    mlflow_url: str | None = None
    run_url: str | None = None

    @classmethod
    def of(cls, result: Result, **fields: Any) -> Self:
        shared = {name: value for name, value in result if name in cls.model_fields}
        is_unusual = result.is_excused and result.status != "no_drift" and not result.awaits_history
        derived = {
            "start": result.current.start,
            "verdict": "Expected to be unusual" if is_unusual else result.verdict,
            "cause": next(iter(result.causes), None),
            "excused": result.is_excused,
            "rows": result.current.rows_seen,
        }
        return cls.model_construct(**shared | derived | fields)

    @property
    def tone(self) -> str:
        """What decides its colour: the severity of drift that alerts, or else the status."""
        if self.excused and self.status != "no_drift":
            return "excused"
        if self.status == "drift":
            return (self.severity or "drift") if self.alerting else "negligible"
        is_unjudged = self.status == "no_drift" and self.model and self.model.state == "unknown"
        return "unknown" if is_unjudged else self.status

    def label(self, timezone: str) -> str:
        """The window, as its alert would name it. Without a start, only its end is known."""
        if self.start:
            return Window(((self.start, self.as_of),)).label(timezone)
        return f"up to {self.as_of.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M}"


class Backtest(_Record):
    """What a monitor would have done between two times, and what it can and cannot see.

    Attributes
    ----------
    alerts
        How many would have been sent, recoveries aside.
    false_alarms, trials
        Of the windows that were tested, in their real order, how many opened a drift alert. Real
        events count too, so this is an upper bound.
    smallest_shift, smallest_null_rate
        What it caught in four trials of five, in a column picked at random: a shift in standard
        deviations, and a share of new nulls. None if nothing tried was enough.
    min_effect
        The lowest setting that keeps to ``alerts_per_month``; None if none does.
    """

    format_version: Literal[1] = 1
    monitor: str
    start: datetime
    end: datetime
    timezone: str = "UTC"
    alpha: float
    checks: list[PastCheck]
    alerts: int
    retrainings: int
    false_alarms: int
    trials: int
    smallest_shift: float | None
    smallest_null_rate: float | None
    alerts_per_month: float
    min_effect: float | None
