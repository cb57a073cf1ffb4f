"""What a check needs from whatever runs it: a Prefect flow, or a plain Python call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from tidegauge import pipeline
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.monitor.alerts.routing import Route
from tidegauge.monitor.links import check_url
from tidegauge.monitor.receipt import Receipt

PruneRuns = Callable[[str, datetime, int | None, bool], list[str]]
"""``prune(monitor_name, before, most, dry_run)`` deletes a host's old runs and gives their ids."""


@dataclass(frozen=True, kw_only=True)
class Host(pipeline.Runner):
    """A runner for all of a check's steps, those after the verdict included.

    Attributes
    ----------
    routes
        Returns the routes by which a monitor's alerts are sent.
    retrain
        Starts the retraining that is due, and gives its name.
    summarise
        Leaves the verdict where the host shows its runs.
    on_reported
        Called once a failure has been stored and its alert tried.
    tags
        For the check's MLflow run.
    """

    routes: Callable[[Monitor], Sequence[Route]]
    retrain: Callable[[Monitor], str | None] = lambda _: None
    summarise: Callable[[Check, Receipt], object] = lambda *_: None
    on_reported: Callable[[], object] = lambda: None
    prune_runs: PruneRuns = lambda *_: []
    tags: Mapping[str, str] = field(default_factory=dict)

    def tags_for(self, check: Check, *, backfill: bool) -> dict[str, str]:
        own = {
            "backfill": "true" if backfill else None,
            "input": "frame" if check.from_frame else None,
            "page_url": check_url(check),
            "run_url": check.run_url,
        }
        return {**self.tags, **{key: text for key, text in own.items() if text}}
