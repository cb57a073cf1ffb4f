"""A monitor's config, proposed from a look at the data and tried on its latest rows."""

from tidegauge.proposal.draft import Proposal, propose
from tidegauge.proposal.writing import command, to_yaml

__all__ = ["Proposal", "command", "propose", "to_yaml"]
