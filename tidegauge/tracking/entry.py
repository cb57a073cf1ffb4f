"""What a check's run says: its name, tags, parameters, metrics and datasets."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.results import CHECK_FAILED, Result, WindowSummary
from tidegauge.tracking.metrics import digest, failed_expectations, metrics_of
from tidegauge.windows import Window

NOTE = "mlflow.note.content"
WHERE_THE_REPORT_IS = "The report is under Artifacts."
_LONGEST_TEXT = 5000
_CAUSES_DESCRIBED = 5


class Entry(BaseModel):
    """Everything logged for one check besides its files. It holds no secret.

    Attributes
    ----------
    check
        A digest of the monitor and window, which is safe to use in a search.
    outcome
        A digest of the data, settings and verdict. Reruns with the same digest share a run.
    as_of
        The end of the current window, which dates the run and its metrics.
    types
        The MLflow type of each column read.
    """

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    format_version: Literal[1] = 1
    check: str
    outcome: str
    checked_at: datetime
    as_of: datetime
    experiment: str
    registered_model: str | None
    name: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]
    windows: dict[str, WindowSummary]
    curves: dict[str, list[float]] = {}
    types: dict[str, str] = {}

    @property
    def has_failed(self) -> bool:
        return self.tags["status"] == "check_failed"

    def tagged(self, tags: Mapping[str, str]) -> Self:
        """With more tags. The description begins with a link to any ``page_url`` among them."""
        page = tags.get("page_url")
        note = f"[Open this check's page](<{page}>)\n\n" * bool(page) + self.tags[NOTE]
        return self.model_copy(update={"tags": self.tags | dict(tags) | {NOTE: note}})


def entry_for(result: Result, monitor: Monitor, *, check_id: str) -> Entry:
    """The part of an entry that the result and the settings decide."""
    now = datetime.now(UTC)
    window = Window(((result.current.start or now, result.current.end or now),))
    params = {key: text[:_LONGEST_TEXT] for key, text in _params(result, monitor)}
    tags = {
        **_identity(monitor, check_id),
        "status": result.status,
        "severity": result.severity,
        "alerting": str(result.alerting).lower(),
        "model": result.model and result.model.state,
        "cause": result.findings and ", ".join(result.findings[0].columns),
        "validation": result.validation and ("failed" if failed_expectations(result) else "passed"),
        "model_version": result.model_version,
        "promoted": any(key.startswith("promotion ") for key in result.notices) and "true",
        NOTE: _description(f"**{result.verdict}.** {WHERE_THE_REPORT_IS}", _lines(result)),
    }
    return Entry(
        check=digest(check_id),
        outcome=digest(json.dumps([result.status, result.pvalue, params], sort_keys=True)),
        checked_at=now,
        as_of=window.end,
        experiment=monitor.tracking.experiment or monitor.name,
        registered_model=monitor.tracking.registered_model,
        name=_name(result.verdict, window, monitor),
        tags={key: str(value)[:_LONGEST_TEXT] for key, value in tags.items() if value},
        params=params,
        metrics={key: value for key, value in metrics_of(result) if value is not None},
        windows={"reference": result.reference, "current": result.current},
    )


def failure_entry(check: Check, reason: str) -> Entry:
    """The entry of a check that has no verdict. All failures of one window share a run."""
    monitor, reason = check.monitor, " ".join(reason.split())
    tags = {
        **_identity(monitor, check.id),
        "status": "check_failed",
        "alerting": "true",
        "error": reason,
        NOTE: _description(f"**{CHECK_FAILED}.** This window has no verdict.", [reason]),
    }
    return Entry(
        check=digest(check.id),
        outcome="check_failed",
        checked_at=datetime.now(UTC),
        as_of=check.as_of,
        experiment=monitor.tracking.experiment or monitor.name,
        registered_model=None,
        name=_name(CHECK_FAILED, check.window, monitor),
        tags={key: text[:_LONGEST_TEXT] for key, text in tags.items()},
        params={},
        metrics={},
        windows={},
    )


def _identity(monitor: Monitor, check_id: str) -> dict[str, str]:
    return {
        "check_id": check_id,
        "monitor": monitor.name,
        "tidegauge.version": version("tidegauge"),
        "mlflow.source.name": "tidegauge",
    }


def _name(verdict: str, window: Window, monitor: Monitor) -> str:
    """MLflow's list of runs shows no tag until asked, and cuts a long name short."""
    shared = f" {monitor.name}" if monitor.tracking.experiment else ""
    return f"{verdict}: {window.label(monitor.windows.timezone)}{shared}"


def _params(result: Result, monitor: Monitor) -> Iterator[tuple[str, str]]:
    """Only sections known to be free of secrets: a new one stays out until it is named here."""
    sections = {*Settings.model_fields, "windows"}
    settings = monitor.model_dump(mode="json", by_alias=True, include=sections)
    if monitor.performance and (labels := monitor.performance.labels):
        settings["performance"]["labels"] = labels.describe()
    yield from flatten(settings | {"unit": result.unit, "seed": result.seed})
    for side, window, source in (
        ("reference", result.reference, monitor.reference or monitor.source),
        ("current", result.current, monitor.source),
    ):
        bounds = window.model_dump(mode="json", include={"start", "end", "digest"})
        yield from flatten({side: bounds | {"source": source.describe()}})


def flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        elif value not in (None, [], ""):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, text


def _lines(result: Result) -> list[str]:
    causes = (f"- {cause}" for cause in result.causes[:_CAUSES_DESCRIBED])
    return [result.summary, *causes, *result.notices.values()]


def _description(heading: str, lines: list[str]) -> str:
    """Markdown in which every word from the data is in a code block, where it stays text."""
    block = [f"    {part}" for line in lines for part in textwrap.wrap(line, 80, max_lines=5)]
    return "\n".join([heading, "", *block])
