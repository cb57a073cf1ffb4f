"""Severity levels, and the effects and losses that they stand for."""

from typing import Literal, get_args

Severity = Literal["negligible", "minor", "moderate", "major"]

MAJOR_EFFECT = 0.25
_SEVERITIES: dict[Severity, float] = {"major": MAJOR_EFFECT, "moderate": 0.1, "minor": 0.02}


def severity_of(effect: float) -> Severity:
    """Return the severity of an effect size.

    >>> severity_of(0.008), severity_of(0.3)
    ('negligible', 'major')
    """
    return next((word for word, least in _SEVERITIES.items() if effect >= least), "negligible")


def severity_of_loss(loss: float) -> Severity:
    """Return the severity of a model's loss, given as a share of its skill."""
    return "major" if loss >= 0.15 else "moderate" if loss >= 0.05 else "minor"


def rank_of(severity: Severity) -> int:
    """Return a number that is higher for a higher severity."""
    return get_args(Severity).index(severity)
