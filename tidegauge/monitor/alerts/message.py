"""What an alert says, to programs as fields and to people as text."""

import re
import unicodedata
from datetime import datetime
from typing import Any, Literal
from uuid import NAMESPACE_URL, UUID, uuid4, uuid5

from pydantic import BaseModel, ConfigDict

from tidegauge.config.check import Check
from tidegauge.monitor.incidents import AlertKind, Outcome, broken_columns, shifted_columns
from tidegauge.performance.summary import OVERDUE
from tidegauge.report.formatting import verdict
from tidegauge.results import Metric, Result, Severity
from tidegauge.tracking import RunLink

_CAUSES_SHOWN = 5
_LONGEST_LINE = 300
_TO_FULL_WIDTH = 0xFEE0
_MARKUP = re.compile(r"[@<>\[\]*~|\\{}`]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|:(?=//)|(?<=www)\.")
_LEADS = {"worse": "getting worse: ", "reminder": "still: ", "changed": "now: "}
_TOPICS = {
    "promotion": "a new version of the model",
    "is judged": "how the new version does",
    OVERDUE: "labels are missing",
    "failed rule": "a validation rule failed",
}
_NO_LINK = "MLflow did not answer. The result is kept, and a later run will log it."


class Alert(BaseModel):
    """The JSON that a webhook receives. Sent twice, an alert has the same ``id``.

    Attributes
    ----------
    kind
        A step of an incident; ``notice`` for news that leaves the incident as it is, such as an
        old window checked late; or ``test``. A notice of a changed schema has that ``status`` too.
    title, text
        Safe to post as they are. The other fields hold names and values unchanged.
    pvalues
        Each detector's own.
    """

    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    id: UUID
    monitor: str
    kind: AlertKind | Literal["test"]
    status: Outcome | Literal["notice", "test"]
    title: str
    text: str
    check_id: str | None = None
    window_start: datetime | None = None
    window_end: datetime | None = None
    pvalue: float | None = None
    pvalues: dict[str, float] = {}
    effect: float | None = None
    severity: Severity | None = None
    columns: list[str] = []
    causes: list[str] = []
    schema_changes: list[str] = []
    notices: list[str] = []
    performance: dict[str, Metric] = {}
    mlflow_run_id: str | None = None
    mlflow_run_url: str | None = None

    @property
    def body(self) -> str:
        """The text below the title."""
        return self.text.partition("\n")[2]

    def shortened(self) -> "Alert":
        """With no word from the data: the title, the figures and the link."""
        text = "\n".join(filter(None, [self.title, self.mlflow_run_url]))
        short = {"text": text, "columns": [], "causes": [], "schema_changes": [], "notices": []}
        return self.model_copy(update=short)


def defuse(text: str) -> str:
    """One line that no chat or mail program reads as a mention, link or markup.

    Such signs become their full-width twins, which read the same.

    >>> defuse("`dep_delay` is @here") == "'dep_delay' is \\uff20here"
    True
    """
    printable = "".join(" " if unicodedata.category(c)[0] in "CZ" else c for c in text)
    line = " ".join(printable.replace("`", "'").split())
    line = line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..."
    return _MARKUP.sub(lambda match: chr(ord(match[0]) + _TO_FULL_WIDTH), line)


def result_alert(
    check: Check, result: Result, kind: AlertKind, link: RunLink | None, remark: str
) -> Alert:
    """The alert for a result. The schema's changes and ``remark`` follow the causes."""
    causes = result.causes
    unsaid = [cause for cause in causes if not (result.model and cause in result.model.sentence)]
    notices = list(result.notices.values())
    lines = [defuse(result.summary), *_bullets(unsaid), *_bullets(result.schema_changes)]
    lines += [*_bullets(notices), remark]
    columns = list(dict.fromkeys(broken_columns(result) + shifted_columns(result)))
    return _alert(
        check,
        "recovered" if kind == "recovered" else _LEADS.get(kind, "") + verdict(result).lower(),
        [*lines, link.url if link else _NO_LINK],
        (result.current.digest, result.pvalue, result.effect, columns, result.schema_changes),
        link,
        kind=kind,
        pvalues={name: detector.pvalue for name, detector in result.detectors.items()},
        columns=columns,
        causes=causes,
        notices=notices,
        performance=result.performance,
        **result.model_dump(include={"status", "pvalue", "effect", "severity", "schema_changes"}),
    )


def notice_alert(check: Check, result: Result, link: RunLink | None) -> Alert:
    """The alert for changes of schema and other news, in a window that calls for no other alert."""
    changes, notices = result.schema_changes, list(result.notices.values())
    lines = [*_bullets(changes), *_bullets(notices), link.url if link else _NO_LINK]
    topics = (
        title for word, title in _TOPICS.items() if any(word in key for key in result.notices)
    )
    headline = "the schema changed" if changes else next(topics, "the model cannot be judged")
    fields = {"kind": "notice", "status": "notice", "schema_changes": changes, "notices": notices}
    return _alert(check, headline, lines, (*changes, *result.notices), link, **fields)


def failure_alert(check: Check, reason: str, kind: AlertKind, *, decided: bool = False) -> Alert:
    """The alert for a check that raised an error or was killed, perhaps after its verdict."""
    lines = [defuse(reason), f"Once that is mended: {defuse(check.command)}"]
    failed = "checked, but a step failed" if decided else _LEADS.get(kind, "") + "the check failed"
    return _alert(check, failed, lines, (), None, kind=kind, status="check_failed", causes=[reason])


def monitor_alert(monitor: str, headline: str, body: str, **fields: Any) -> Alert:
    """An alert about no window, such as the one that Prefect sends for a dead worker."""
    title = f"{monitor}: {headline}"
    return Alert(id=uuid4(), monitor=monitor, title=title, text=f"{title}\n{body}", **fields)


def trial_alert(monitor: str) -> Alert:
    """An alert that shows whether a channel works."""
    body = "This channel works. Nothing is wrong."
    return monitor_alert(monitor, "test alert", body, kind="test", status="test")


def _bullets(sentences: list[str]) -> list[str]:
    shown, rest = sentences[:_CAUSES_SHOWN], len(sentences) - _CAUSES_SHOWN
    return [f"- {defuse(each)}" for each in shown] + ([f"- and {rest} more"] if rest > 0 else [])


def _alert(
    check: Check, headline: str, lines: list[str], facts: tuple, link: RunLink | None, **fields: Any
) -> Alert:
    title = f"{check.monitor.name} {check.label}: {headline}"
    return Alert(
        id=uuid5(NAMESPACE_URL, f"{check.id} {fields['status']} {facts}"),
        monitor=check.monitor.name,
        title=title,
        text="\n".join(filter(None, [title, *lines])),
        check_id=check.id,
        window_start=check.window.start,
        window_end=check.as_of,
        mlflow_run_id=link.run_id if link else None,
        mlflow_run_url=link.url if link else None,
        **fields,
    )
