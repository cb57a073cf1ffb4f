"""When a watched model's loss has lasted long enough to retrain it. No I/O."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from tidegauge.config.monitor import Monitor
from tidegauge.config.operations import Retrain
from tidegauge.config.performance import Performance
from tidegauge.results import ModelSummary, Result

_HEALTHY_WINDOWS = 7


@dataclass(frozen=True, kw_only=True)
class Loss:
    """The stored state of a model's loss of performance. ``Loss()`` means no loss.

    Attributes
    ----------
    since, version
        When the loss began, and the registered version that had it.
    worse, healthy
        The ends of the latest windows that showed the loss, and of the windows since it ended. A
        loss is kept for a few healthy windows, so that one that comes and goes retrains only once.
    last_fault
        The end of the last window with broken data, until later windows have their labels.
    """

    since: datetime | None = None
    version: str | None = None
    worse: tuple[datetime, ...] = ()
    healthy: tuple[datetime, ...] = ()
    retrained: bool = False
    last_fault: datetime | None = None

    @property
    def is_open(self) -> bool:
        return self.since is not None and not self.healthy


def is_undecided(loss: Loss, result: Result, monitor: Monitor) -> bool:
    """Whether a window shows neither a loss nor a recovery.

    Either its loss may be chance, or the version is new and has no labels. The estimate for such a
    version only repeats its performance in training.
    """
    model, tolerance = result.model, (monitor.performance or Performance()).tolerance
    assert model
    is_untried = (
        result.model_version != loss.version and model.basis == "estimated" and not model.past
    )
    is_open = (model.loss or 0) >= tolerance or (loss.is_open and is_untried)
    return model.state == "unknown" or (model.state == "healthy" and is_open)


def follow_loss(loss: Loss, result: Result, monitor: Monitor, *, is_fault: bool) -> Loss:
    """Update the loss with one more window. ``retrained`` becomes true when retraining is due."""
    model, end = result.model, result.current.end
    assert model
    assert end
    if is_fault:  # Broken data must not trigger retraining, or the model would learn the fault.
        loss = replace(loss, worse=(), last_fault=end)
    elif loss.last_fault and loss.last_fault < end - timedelta(seconds=model.label_lag or 0):
        loss = loss if model.state == "worse" else replace(loss, last_fault=None)
    if result.pvalue is None or is_undecided(loss, result, monitor):
        return loss
    if model.state == "worse":
        return _continued(loss, result, model, monitor.retrain)
    healthy = tuple(sorted({*loss.healthy, end}))
    if loss.retrained and len(healthy) < _HEALTHY_WINDOWS and result.model_version == loss.version:
        return replace(loss, worse=(), healthy=healthy)
    return Loss(last_fault=loss.last_fault)


def _continued(loss: Loss, result: Result, model: ModelSummary, retrain: Retrain | None) -> Loss:
    """Add a worse window. Late labels count once, for the window that they belong to."""
    if loss.since is None:
        since = next(each.since for each in result.findings if each.kind == "performance")
        loss = replace(loss, since=since, version=result.model_version)
    sound = (end for end in model.worse_windows if not loss.last_fault or end > loss.last_fault)
    worse = tuple(sorted({*loss.worse, *sound}))[-(retrain.after if retrain else 1) :]
    has_labels = model.basis == "realized"
    is_due = retrain and len(worse) == retrain.after and (has_labels or retrain.on_estimate)
    return replace(loss, worse=worse, healthy=(), retrained=loss.retrained or bool(is_due))
