"""What happened in a column, and the wording that is shared by the two ways of finding it out."""

from typing import NamedTuple

from tidegauge.results import FindingKind

RENAMED = "a level was renamed, merged or lost"
LEAST_UNIT_FACTOR = 1.9
"""Values must grow or shrink by this factor before another unit is suspected."""


class Diagnosis(NamedTuple):
    """The parts of a finding that depend on what happened."""

    kind: FindingKind
    sentence: str
    effect: float
    broken_pipeline: bool = True


def sentinel(change: str, effect: float) -> Diagnosis:
    return Diagnosis("sentinel", f"{change}, as if it marked a missing value", effect)


def other_unit(sentence: str, factor: float) -> Diagnosis:
    """The factor takes the place of ``{times}`` in the sentence."""
    times = f"{float(f'{factor:.2g}'):,g}"
    return Diagnosis("unit", sentence.replace("{times}", times) + ", as if in another unit", 1)
