"""A monitor's config, proposed from a look at the data and tried on its latest rows."""

from tidegauge.init.draft import Proposal, propose
from tidegauge.init.writing import command, to_yaml

__all__ = ["Proposal", "command", "propose", "to_yaml"]
