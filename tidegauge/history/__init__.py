"""A table's own history: a profile of each period, and a verdict on the latest against the rest."""

from tidegauge.history.assessment import Assessment, assess
from tidegauge.history.causes import Departure
from tidegauge.history.profiles import Profile
from tidegauge.history.timeline import Label, Mark, Timeline

__all__ = [
    "Assessment",
    "Departure",
    "Label",
    "Mark",
    "Profile",
    "Timeline",
    "assess",
]
