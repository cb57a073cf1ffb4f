"""What MLflow gets of a quiet check. Most checks are quiet, so they decide how fast it grows."""

from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.config.timing import Windows
from tidegauge.results import Result
from tidegauge.tracking.entry import NOTE, WHERE_THE_REPORT_IS, Entry, flatten
from tidegauge.tracking.metrics import ITEMISED, failed_expectations

DETAIL = "detail"
_LEFT_OUT = (
    "A run without drift has only result.json. For its report, models and other metrics, set "
    "`tracking.detail: full` and run the window again."
)


def is_brief(result: Result, monitor: Monitor) -> bool:
    """True if the check found nothing, and the config does not ask for full detail."""
    if monitor.tracking.detail == "full" or monitor.tracking.registered_model:
        return False
    news = result.alerting or result.findings or result.notices or result.schema_changes
    is_sound = result.status in ("no_drift", "insufficient_data")
    return is_sound and not news and not failed_expectations(result)


def abridged(entry: Entry) -> Entry:
    """Without datasets, settings at their defaults, and the metrics that result.json is for."""
    defaults = Settings().model_dump(mode="json", by_alias=True, exclude={"alpha"})
    usual = dict(flatten(defaults | {"windows": Windows().model_dump(mode="json", by_alias=True)}))
    note = entry.tags[NOTE].replace(WHERE_THE_REPORT_IS, _LEFT_OUT, 1)
    parts = {
        "tags": entry.tags | {DETAIL: "brief", NOTE: note},
        "params": {key: text for key, text in entry.params.items() if usual.get(key) != text},
        "metrics": {key: value for key, value in entry.metrics.items() if _is_main(key)},
        "windows": {},
    }
    return entry.model_copy(update=parts)


def _is_main(metric: str) -> bool:
    is_detail = metric.startswith((*ITEMISED, "data/")) or metric.endswith("/statistic")
    return metric == "data/current_rows_seen" or not is_detail
