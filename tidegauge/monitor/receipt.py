"""What a check returns, and the error for a check that has a verdict but did not finish."""

from dataclasses import dataclass, field
from typing import Self

from tidegauge.errors import TidegaugeError
from tidegauge.monitor.alerts.alert import Alert
from tidegauge.results import Result
from tidegauge.tracking import RunLink


@dataclass(kw_only=True)
class Receipt:
    """A result, and what was done about it.

    Attributes
    ----------
    alerts
        The alerts that reached all of their channels, including those left by earlier runs.
    retraining
        The name of the retraining flow run that was started.
    made_up
        The results of missed windows that this run also checked, by window label.
    delays
        Work that is left to a later run. Nobody needs to act.
    undelivered, failures
        Alerts that were not delivered, and other steps that failed. Someone needs to act.
    """

    result: Result
    link: RunLink | None = None
    alerts: list[Alert] = field(default_factory=list)
    retraining: str | None = None
    made_up: dict[str, Result] = field(default_factory=dict)
    delays: list[str] = field(default_factory=list)
    undelivered: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def owed(self) -> list[str]:
        """Messages about everything that failed and needs attention."""
        return self.undelivered + self.failures

    @property
    def done(self) -> list[str]:
        """Sentences about the missed windows, alerts, retraining and MLflow run."""
        lines = [
            f"Checked the missed window {name}: {each.verdict.lower()}."
            for name, each in self.made_up.items()
        ]
        lines += [f"Alert sent: {alert.title}." for alert in self.alerts]
        lines += [f"Retraining started: {self.retraining}."] if self.retraining else []
        return lines + ([f"MLflow run: {self.link.url}"] if self.link else [])

    def settled(self) -> Self:
        """Return this receipt, or raise ``Unfinished`` if anything failed."""
        if self.owed:
            unfinished = Unfinished("\n".join(self.owed))
            unfinished.receipt = self
            raise unfinished
        return self


class Unfinished(TidegaugeError):
    """The window has a verdict, but an alert, the MLflow log or a retraining failed."""

    receipt: Receipt
