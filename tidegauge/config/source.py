"""Where a monitor's rows come from."""

from tidegauge.config.base import Section


class Source(Section):
    """A file, folder or glob."""

    path: str
