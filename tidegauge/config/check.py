"""One check of a monitor: its window, its names and the command that repeats it."""

import shlex
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

from tidegauge.config.load import load_monitor
from tidegauge.config.monitor import Monitor
from tidegauge.windows import Window, to_utc


@dataclass(frozen=True)
class Check:
    """The window of ``monitor`` that ends at ``as_of``, which is in UTC.

    ``run_url`` is the page of the flow run or task that makes the check, if it has one.
    ``from_frame`` is true if its rows were passed to ``tidegauge.check``, and ``config`` is None
    if that was given a mapping.
    """

    monitor: Monitor
    as_of: datetime
    config: Path | None = None
    run_url: str | None = None
    from_frame: bool = False

    @classmethod
    def of(cls, config: str | Path, as_of: datetime | None, *, scheduled: datetime) -> Self:
        """Load the config. By default the window is the last that was complete at ``scheduled``."""
        monitor = load_monitor(config)
        end = to_utc(as_of or monitor.windows.latest(scheduled), monitor.windows.timezone)
        return cls(monitor, end, Path(config))

    @property
    def id(self) -> str:
        return f"{self.monitor.name}@{self._stamp}"

    @property
    def window(self) -> Window:
        return self.monitor.bounds(self.as_of).current

    @property
    def label(self) -> str:
        """The window in the monitor's time zone, as dates if it covers whole days."""
        return self.window.label(self.monitor.windows.timezone)

    @property
    def title(self) -> str:
        return f"{self.monitor.name} {self.label}"

    @property
    def command(self) -> str:
        """What runs this check again."""
        if self.from_frame:
            config = repr(str(self.config)) if self.config else "config"
            return f"tidegauge.check({config}, frame, as_of={self._stamp!r})"
        return shlex.join(["tidegauge", "run", str(self.config), "--as-of", self._stamp])

    @property
    def _stamp(self) -> str:
        return self.as_of.isoformat().replace("+00:00", "Z")
