"""What a check gives back, or raises when it has a verdict but still owes something."""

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
        Those that reached every channel that takes them, earlier runs' included.
    retraining
        The name of the flow run that was started.
    made_up
        The results of the missed windows that the same run checked, by the windows' names.
    delays
        What is put off until a later run, and needs nobody.
    undelivered, failures
        The alerts, and whatever else, that are still owed and need somebody.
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
        return self.undelivered + self.failures

    @property
    def done(self) -> list[str]:
        """What was made up, sent, started and logged, in words."""
        lines = [
            f"Checked the missed window {name}: {each.verdict.lower()}."
            for name, each in self.made_up.items()
        ]
        lines += [f"Alert sent: {alert.title}." for alert in self.alerts]
        lines += [f"Retraining started: {self.retraining}."] if self.retraining else []
        return lines + ([f"MLflow run: {self.link.url}"] if self.link else [])

    def settled(self) -> Self:
        """This receipt, unless something is still owed."""
        if self.owed:
            unfinished = Unfinished("\n".join(self.owed))
            unfinished.receipt = self
            raise unfinished
        return self


class Unfinished(TidegaugeError):
    """The window has its verdict, but an alert, the log or a retraining is still owed."""

    receipt: Receipt
