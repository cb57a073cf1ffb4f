"""The ``Alert`` record, with fields for programs and text for people."""

from datetime import datetime
from typing import Any, Literal, Self
from urllib.parse import urlsplit
from uuid import UUID

from pydantic import BaseModel, ConfigDict

from tidegauge.config.ports import is_loopback
from tidegauge.monitor.alerts.text import bullets
from tidegauge.monitor.incidents import AlertKind
from tidegauge.results import Metric, Outcome, Severity

LEADS = {"worse": "getting worse: ", "reminder": "still: ", "changed": "now: "}


class Alert(BaseModel):
    """The JSON that a webhook receives. An alert that is sent again keeps its ``id``.

    Attributes
    ----------
    kind
        A step of an incident, ``test``, or ``notice``. A notice does not change the incident, as
        when an old window is checked late. One about the schema has the status ``notice`` too.
    title, text
        Safe to post as they are. The other fields hold names and values unchanged.
    url
        The status page of the check, or of the monitor.
    commands
        Commands that the reader may want to run, keyed by a short description.
    incident_since
        The start of the open incident's first window.
    pvalues
        The p-value of each detector.
    """

    model_config = ConfigDict(frozen=True)

    format_version: Literal[1] = 1
    id: UUID
    monitor: str
    kind: AlertKind | Literal["test"]
    status: Outcome | Literal["notice", "test"]
    title: str
    text: str
    url: str | None = None
    commands: dict[str, str] = {}
    check_id: str | None = None
    window_start: datetime | None = None
    window_end: datetime | None = None
    incident_since: datetime | None = None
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

    @property
    def lines(self) -> list[str]:
        """The body without its commands and links, which each service shows in its own way."""
        apart = {*self._command_lines, *self.links.values()}
        return [line for line in self.body.splitlines() if line not in apart]

    @property
    def links(self) -> dict[str, str]:
        """URLs by label: the status page, and MLflow if the page may be unreachable."""
        page, run = self.url, self.mlflow_run_url
        links = {"Open the report" if self.check_id else "Open the monitor": page} if page else {}
        if run and (not page or (_is_loopback(page) and not _is_loopback(run))):
            links["Open in MLflow"] = run
        return links

    @property
    def is_step(self) -> bool:
        """Whether it opens, continues or ends an incident."""
        return self.kind not in ("notice", "test")

    @property
    def starts_incident(self) -> bool:
        """Whether it opens a new incident, which means that any earlier one is over."""
        since, start = self.incident_since, self.window_start
        return self.kind == "opened" and not (since and start and since < start)

    def saying(self, lines: list[str], **changes: Any) -> Self:
        """Return a copy whose text is its title, these lines, its commands and its links."""
        alert = self.model_copy(update=changes)
        parts = [alert.title, *lines, *alert._command_lines, *reversed(alert.links.values())]
        return alert.model_copy(update={"text": "\n".join(filter(None, parts))})

    def shortened(self) -> Self:
        """Return a copy with no text from the data: only the title, figures and links."""
        return self.saying([], commands={}, columns=[], causes=[], schema_changes=[], notices=[])

    def as_first(self) -> Self:
        """Reword it for a channel that got no earlier alert about this incident."""
        if self.kind not in LEADS:
            return self
        kind = "reminder" if self.kind == "reminder" else "opened"
        title = self.title.replace(f": {LEADS[self.kind]}", ": ", 1)
        return self.saying(self.lines, kind=kind, title=title)

    def as_news(self) -> Self:
        """Keep only its schema changes and notices, for a channel that filters out the rest."""
        headline = "the schema changed" if self.schema_changes else "news"
        verdict = {"pvalue", "pvalues", "effect", "severity", "columns", "causes", "performance"}
        fields = self.model_dump(exclude=verdict | {"commands", "incident_since"})
        title = f"{self.title.partition(': ')[0]}: {headline}"
        lines = bullets(self.schema_changes, "changes of schema") + bullets(self.notices, "notices")
        return type(self)(**fields).saying(lines, title=title, kind="notice", status="notice")

    @property
    def _command_lines(self) -> list[str]:
        return [f"{purpose}: {command}" for purpose, command in self.commands.items()]


def _is_loopback(url: str) -> bool:
    try:
        return is_loopback(urlsplit(url).hostname or "")
    except ValueError:
        return False
