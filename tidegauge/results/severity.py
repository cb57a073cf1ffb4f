"""The words for how much a change matters."""

from typing import Literal, get_args

Severity = Literal["negligible", "minor", "moderate", "major"]

MAJOR_EFFECT = 0.25
_SEVERITIES: dict[Severity, float] = {"major": MAJOR_EFFECT, "moderate": 0.1, "minor": 0.02}


def severity_of(effect: float) -> Severity:
    """The word for an effect.

    >>> severity_of(0.008), severity_of(0.3)
    ('negligible', 'major')
    """
    return next((word for word, least in _SEVERITIES.items() if effect >= least), "negligible")


def severity_of_loss(loss: float) -> Severity:
    """The word for the share of its skill that a model has lost."""
    return "major" if loss >= 0.15 else "moderate" if loss >= 0.05 else "minor"


def rank_of(severity: Severity) -> int:
    """Higher for a more severe one."""
    return get_args(Severity).index(severity)
