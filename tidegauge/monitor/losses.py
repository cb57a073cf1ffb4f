"""When a watched model's loss has lasted long enough to retrain it. No I/O."""

from dataclasses import dataclass, replace
from datetime import datetime

from tidegauge.config.operations import Retrain
from tidegauge.results import Result

_HEALTHY_WINDOWS = 7


@dataclass(frozen=True, kw_only=True)
class Loss:
    """A stretch in which the model is worse, from ``since``.

    It outlives its incident by a few windows, so that a loss that comes and goes retrains once.

    Attributes
    ----------
    worse, healthy
        The ends of the latest windows in a row that showed the loss, and of those since it ended.
    version
        The registered version that lost.
    """

    since: datetime
    version: str | None
    worse: tuple[datetime, ...] = ()
    healthy: tuple[datetime, ...] = ()
    retrained: bool = False

    @property
    def is_open(self) -> bool:
        return not self.healthy


def follow_loss(
    loss: Loss | None, result: Result, retrain: Retrain | None, *, is_fault: bool
) -> Loss | None:
    """The loss after one more window. It turns ``retrained`` when retraining is due."""
    model, start, end = result.model, result.current.start, result.current.end
    assert model
    assert start
    assert end
    if model.state == "healthy" and loss:
        healthy = tuple(sorted({*loss.healthy, end}))
        is_over = len(healthy) >= _HEALTHY_WINDOWS or result.model_version != loss.version
        return replace(loss, worse=(), healthy=healthy) if loss.retrained and not is_over else None
    if model.state != "worse":
        return loss
    since = next(each.since for each in result.findings if each.kind == "performance") or start
    loss = replace(loss or Loss(since=since, version=result.model_version), healthy=())
    if is_fault:  # A model learns a fault that it is trained on.
        return replace(loss, worse=())
    # Late labels speak of their own window, which counts once however long it is the latest.
    shown = {*loss.worse, *model.worse_windows}
    needed = retrain.after if retrain else Retrain.model_fields["after"].default
    has_labels = model.basis == "realized" or bool(retrain and retrain.on_estimate)
    is_due = len(shown) >= needed and has_labels and retrain is not None
    worse = tuple(sorted(shown))[-needed:]
    return replace(
        loss, since=min(loss.since, since), worse=worse, retrained=loss.retrained or is_due
    )
