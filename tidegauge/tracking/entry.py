"""What a check's run says: its name, tags, parameters, metrics and datasets."""

import hashlib
import json
import re
import textwrap
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.results import Metric, Result, Segment, WindowSummary
from tidegauge.windows import Window

_LONGEST_TEXT = 5000
_CAUSES_DESCRIBED = 5
_SEGMENT_METRICS = "roc_auc", "accuracy", "mae"


class Entry(BaseModel):
    """Everything logged for one check besides its files. It holds no secret.

    Attributes
    ----------
    check
        Stands for the monitor and window, in a form that is safe in a search.
    outcome
        Stands for the data, settings and verdict. Reruns that agree on it share a run.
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


def entry_for(result: Result, monitor: Monitor, *, check_id: str) -> Entry:
    """The part of an entry that the result and the settings decide."""
    now = datetime.now(UTC)
    window = Window(((result.current.start or now, result.current.end or now),))
    params = {key: text[:_LONGEST_TEXT] for key, text in _params(result, monitor)}
    tags = {
        "check_id": check_id,
        "monitor": monitor.name,
        "status": result.status,
        "severity": result.severity,
        "alerting": str(result.alerting).lower(),
        "model": result.model and result.model.state,
        "cause": result.findings and ", ".join(result.findings[0].columns),
        "validation": result.validation and ("failed" if _failed(result) else "passed"),
        "model_version": result.model_version,
        "promoted": any(key.startswith("promotion ") for key in result.notices) and "true",
        "tidegauge.version": version("tidegauge"),
        "mlflow.source.name": "tidegauge",
        "mlflow.note.content": _description(result),
    }
    # MLflow's list of runs shows no tag until asked, and a green tick beside every run.
    verdict = " ".join(filter(None, [result.severity, result.status.replace("_", " ")]))
    if result.model and result.model.state == "worse":
        verdict += ", model worse"
    return Entry(
        check=_digest(check_id),
        outcome=_digest(json.dumps([result.status, result.pvalue, params], sort_keys=True)),
        checked_at=now,
        as_of=window.end,
        experiment=monitor.tracking.experiment or monitor.name,
        registered_model=monitor.tracking.registered_model,
        name=f"{window.label(monitor.windows.timezone)} {verdict}",
        tags={key: str(value)[:_LONGEST_TEXT] for key, value in tags.items() if value},
        params=params,
        metrics={key: value for key, value in _metrics(result) if value is not None},
        windows={"reference": result.reference, "current": result.current},
    )


def metric_key(text: str) -> str:
    """``text`` in the characters that MLflow allows, marked so that it stays distinct if changed.

    >>> metric_key("âge"), metric_key("rate (%)")
    ('âge', 'rate-34639f')
    """
    text = unicodedata.normalize("NFC", text)
    key = re.sub(r"[^\w. -]+", "_", text)[:60].strip("_. ")
    return key if key == text != "" else f"{key}-{_digest(text)[:6]}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _failed(result: Result) -> int:
    return sum(not expectation.passed for expectation in result.validation)


def _params(result: Result, monitor: Monitor) -> Iterator[tuple[str, str]]:
    """Only sections known to be free of secrets: a new one stays out until it is named here."""
    sections = {*Settings.model_fields, "windows"}
    settings = monitor.model_dump(mode="json", by_alias=True, include=sections)
    if monitor.performance and (labels := monitor.performance.labels):
        settings["performance"]["labels"] = labels.describe()
    yield from _flatten(settings | {"unit": result.unit, "seed": result.seed})
    for side, window, source in (
        ("reference", result.reference, monitor.reference or monitor.source),
        ("current", result.current, monitor.source),
    ):
        bounds = window.model_dump(mode="json", include={"start", "end", "digest"})
        yield from _flatten({side: bounds | {"source": source.describe()}})


def _flatten(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value not in (None, [], ""):
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            yield prefix + key, text


def _metrics(result: Result) -> Iterator[tuple[str, float | None]]:
    tested = result.pvalue is not None
    yield "drift", float(result.status == "drift") if tested else None
    # MLflow charts a section for each prefix, alphabetically, and keys without one last.
    for prefix in ("", "check/"):
        yield f"{prefix}pvalue", result.pvalue
        yield f"{prefix}effect", result.effect
    yield from zip(("effect_low", "effect_high"), result.effect_interval or (), strict=False)
    for name, detector in result.detectors.items():
        yield f"detectors/{name}/pvalue", detector.pvalue
        yield f"detectors/{name}/statistic", detector.statistic
    for name, column in result.columns.items():
        yield f"column_pvalues/{metric_key(name)}", column.pvalue
        yield f"column_effects/{metric_key(name)}", column.effect
    for finding in reversed(result.findings):  # So that the strongest of a column is kept.
        key = " and ".join(map(metric_key, finding.columns[:2] or ["all"]))
        key += f" in {_segment_key(finding.segment)}" if finding.segment else ""
        yield f"finding_pvalues/{key}", finding.pvalue
        yield f"finding_effects/{key}", finding.effect
    for segment in result.segments:
        yield f"segment_pvalues/{_segment_key(segment)}", segment.pvalue
    if model := result.model:
        yield from (("model/loss", model.loss), ("model/rows", model.rows))
        yield from (("model/labelled", model.labelled), ("model/uncovered", model.uncovered))
        yield from _performance("performance", result.performance)
        for each in model.segments:
            watched = {n: m for n, m in each.performance.items() if n in _SEGMENT_METRICS}
            yield from _performance(f"segment_performance/{_segment_key(each)}", watched)
    for side, window in (("reference", result.reference), ("current", result.current)):
        for count in ("rows_seen", "rows_used", "units"):
            yield f"data/{side}_{count}", getattr(window, count)
    yield "data/failed_expectations", _failed(result) if result.validation else None


def _performance(prefix: str, metrics: dict[str, Metric]) -> Iterator[tuple[str, float | None]]:
    for name, metric in metrics.items():
        figures = metric.model_dump(exclude={"interval"})
        figures |= zip(("low", "high"), metric.interval or (), strict=False)
        yield from ((f"{prefix}/{name}/{figure}", value) for figure, value in figures.items())


def _segment_key(segment: Segment) -> str:
    return metric_key(f"{segment.column} is {segment.value}")


def _description(result: Result) -> str:
    """Markdown in which every word from the data is in a code block, where it stays text."""
    lines = [result.summary, *(f"- {cause}" for cause in result.causes[:_CAUSES_DESCRIBED])]
    lines += result.notices.values()
    block = [f"    {part}" for line in lines for part in textwrap.wrap(line, 80, max_lines=5)]
    heading = result.status.replace("_", " ").capitalize()
    return "\n".join([f"**{heading}.** The report is under Artifacts.", "", *block])
