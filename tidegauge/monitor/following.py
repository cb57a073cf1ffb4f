"""Following a registered model: which version's training data is a window's reference.

MLflow does not record when an alias moved, so a promotion dates from the first window that is
checked under the new version.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from tidegauge.config.monitor import Monitor
from tidegauge.errors import TransientError
from tidegauge.monitor import store
from tidegauge.monitor.store import Promotion
from tidegauge.reading.timelines import Serving
from tidegauge.results import Result
from tidegauge.tracking.backend import Backend
from tidegauge.tracking.registry import Version, find_version, readable_path


@dataclass(frozen=True)
class Following:
    """A monitor with a version's training data as its reference.

    Attributes
    ----------
    news
        The promotion to store once the window has been checked, if there is a new one.
    warning
        Set if MLflow did not answer, so that the last known version is used.
    """

    monitor: Monitor
    serving: Serving | None = None
    news: Promotion | None = None
    warning: str | None = None


def follow(
    monitor: Monitor, as_of: datetime, checked: Iterable[datetime], *, backfill: bool = False
) -> Following:
    """Find the model version for a window.

    ``checked`` has the ends of the windows checked so far.
    """
    if not (monitor.reference and monitor.reference.model):
        return Following(monitor)
    start, now = monitor.bounds(as_of).current.start, datetime.now(UTC)
    latest = max((end for end in checked if end <= now), default=as_of)
    known = store.read_promotions(monitor.name)
    so_far = [each for each in known if each.since <= start] or known[:1]
    is_past = as_of < latest or (backfill and as_of == latest) or len(so_far) < len(known)
    if known and is_past:
        return Following(_with_version(monitor, so_far[-1].version), serving_of(so_far))
    try:
        version = _current_version(monitor)
        resolved = _with_version(monitor, version)
    except TransientError as error:
        if not known:
            raise
        last = known[-1].version
        warning = monitor.secrets.hide(
            f"The reference is still the training data of {last.name}: {error}"
        )
        return Following(_with_version(monitor, last), serving_of(known), warning=warning)
    promotion = Promotion(version, min(start, latest) if backfill else start)
    is_news = not (backfill or start > now or (known and known[-1].version == version))
    if not known or known[-1].version.name != version.name:
        known.append(promotion)
    return Following(resolved, serving_of(known), promotion if is_news else None)


def with_current_version(monitor: Monitor) -> Monitor:
    """Return the monitor with the version that its reference names now, without the store."""
    if not (monitor.reference and monitor.reference.model):
        return monitor
    return _with_version(monitor, _current_version(monitor))


def serving_of(promotions: Sequence[Promotion]) -> Serving | None:
    """Return the latest version, when it took over, and the version that it replaced."""
    if len(promotions) < 2:
        return Serving(promotions[0].version.name, None, None) if promotions else None
    before, last = promotions[-2:]
    return Serving(last.version.name, last.since, before.version.name)


def with_version_noted(result: Result, serving: Serving | None) -> Result:
    """Add the model version to a result, and a notice if this is the version's first window."""
    if serving is None:
        return result
    version, since, previous = serving
    notices = dict(result.notices)
    if since and since == result.current.start:
        notices[f"promotion {version} {since:%Y-%m-%d %H:%M}".removesuffix(" 00:00")] = (
            f"`{version}` has replaced `{previous}`, and its training data is now the reference"
        )
    return result.model_copy(update={"model_version": version, "notices": notices})


def _current_version(monitor: Monitor) -> Version:
    reference = monitor.reference
    assert reference
    assert reference.model
    return find_version(Backend.of(monitor.tracking), reference.model, reference.folder)


def _with_version(monitor: Monitor, version: Version) -> Monitor:
    assert monitor.reference
    path = readable_path(Backend.of(monitor.tracking), version)
    reference = monitor.reference.at_version(version.name, path, version.data.delta_version)
    return monitor.model_copy(update={"reference": reference})
