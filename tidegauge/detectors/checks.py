"""Checks on a detector's settings and on the size of its input."""

import math
from numbers import Integral, Real

from tidegauge.detectors.design import FOLDS, Design
from tidegauge.errors import InputError

_RANGES = {
    "bandwidths": (1, 8),
    "batch_size": (1, 10**6),
    "bins": (4, 4096),
    "epochs": (1, 10**6),
    "halvings": (0, 16),
    "landmarks": (0, 4096),
    "least_kept": (0, 10**6),
    "oversampling": (0, 10),
    "pairs": (0, 10**9),
    "permutations": (19, 10**6),  # Fewer could never reject at 0.05.
    "pretraining_epochs": (1, 10**6),
    "stages": (2, FOLDS),
    "steps": (1, 10**6),
    "width": (1, 4096),
}


def check_settings(settings: object, *, max_rate: float = 1, **ranges: tuple[int, int]) -> None:
    """Refuse every setting that is out of range. ``ranges`` override the usual ones."""
    ranges, problems = _RANGES | ranges, []
    for name, value in vars(settings).items():
        positive = isinstance(value, Real) and 0 < float(value) < math.inf
        left_out = value is None and getattr(type(settings), name, 0) is None
        if name in ranges:
            low, high = ranges[name]
            if not (isinstance(value, Integral) and low <= int(value) <= high):
                problems.append(f"{name} is {value!r}; use a whole number from {low} to {high}")
        elif name == "bandwidth" and not (positive or left_out):
            problems.append(f"{name} is {value!r}; use a positive number, or leave it out")
        elif name == "learning_rate" and not (left_out or (positive and value <= max_rate)):
            problems.append(f"{name} is {value!r}; use a number above 0 and at most {max_rate}")
    if problems:
        raise InputError("; ".join(problems))


def check_rows(name: str, design: Design, *, max_rows: int) -> None:
    """Refuse at once what a quadratic test would spend hours on."""
    if len(design.rows) > max_rows:
        raise InputError(
            f"{name} compares every two rows and takes at most {max_rows:,}, not "
            f"{len(design.rows):,}; use ctt or aggregated_ctt, or fewer rows"
        )
